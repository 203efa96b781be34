import { constants } from "node:os";
import { resolve } from "node:path";
import type { Finding } from "../audit/verify/findings.ts";
import { verdictOn } from "../audit/verify/verdicts.ts";
import { TallystickError } from "../contract/errors.ts";
import { stringifyJson } from "../contract/json.ts";
import { encodeHead } from "../evidence/envelope.ts";
import type { Signer } from "../evidence/keys.ts";
import { writePieces } from "../host/files.ts";
import { checkTarget } from "../host/target.ts";
import { openAudit, type VerifyOptions } from "../library/audit.ts";
import { setUp } from "../library/setup.ts";
import { Sources } from "../library/sources.ts";
import { type CommonOptions, readInput, readJsonInput } from "./common.ts";
import { Report } from "./report.ts";
import { Tally } from "./tally.ts";
import { type Exit, notify } from "./terminal.ts";

/** Here the request and the response are files. */
type Flags = CommonOptions & VerifyOptions & Partial<Record<"request" | "response" | "verdict" | "report", string>>;

export async function verify(paths: string[], options: Flags): Promise<Exit> {
  const setup = setUp(options);
  const tally = new Tally(options.json);
  const sources = await Sources.find(paths, setup, (message) => tally.fail(message));
  await checkTargets(sources, options);
  const signer =
    options.verdict === undefined
      ? undefined
      : await (await import("../host/keys.ts")).openSigner(setup.home, "verdicts", notify);
  const request = options.request === undefined ? undefined : stringifyJson(await readJsonInput(options.request));
  const response = options.response === undefined ? undefined : await readInput(options.response);
  const { trust, sample, findings, withdraw } = await openAudit(paths, sources, setup, {
    ...options,
    request,
    response,
  });
  // Jobs in a queue hold conversations, so they are taken back before this process ends.
  for (const signal of withdraw ? (["SIGINT", "SIGTERM"] as const) : []) {
    process.on(signal, () => withdraw?.().then(() => process.exit(128 + constants.signals[signal])));
  }

  const report = options.report === undefined ? undefined : new Report(paths, trust);
  const shown = tally.show(findings, sample, (finding) => report?.add(finding));
  if (signer) await writePieces(options.verdict as string, verdicts(shown, signer));
  else for await (const _ of shown);
  tally.finish();
  if (report) await writePieces(options.report as string, [report.render(tally)]);
  return tally.exit;
}

async function checkTargets(sources: Sources, options: Flags): Promise<void> {
  const { verdict, report, request, response, model, checkpoint = [], since = [], trust = [] } = options;
  const named = [request, response, model, ...checkpoint, ...since, ...trust].filter((path) => path !== undefined);
  const inputs = [...named, ...sources.pathsOf("model", "checkpoint", "data"), "/dev/stdin"];
  for (const target of [verdict, report]) if (target !== undefined) await checkTarget(target, inputs);
  if (verdict !== undefined && report !== undefined && resolve(verdict) === resolve(report)) {
    throw new TallystickError("bad-input", `--verdict and --report both name ${verdict}`);
  }
}

/** Their details are withheld, so the file tells nothing of any conversation. */
async function* verdicts(findings: AsyncIterable<Finding>, signer: Signer): AsyncGenerator<Uint8Array> {
  yield* signer.lineage;
  for await (const finding of findings) {
    const verdict = verdictOn(finding, signer);
    if (verdict) yield encodeHead(verdict);
  }
}
