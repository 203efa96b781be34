import { resolve } from "node:path";
import { equalBytes } from "@noble/curves/utils.js";
import { hexToBytes } from "@noble/hashes/utils.js";
import { audit } from "../audit/verify/audit.ts";
import type { Finding } from "../audit/verify/findings.ts";
import type { Shelf } from "../audit/verify/models.ts";
import { Sample } from "../audit/verify/sample.ts";
import { verdictOn } from "../audit/verify/verdicts.ts";
import type { Replayer } from "../audit/verify/verifier.ts";
import { TallystickError } from "../contract/errors.ts";
import type { Backend } from "../engine/backend.ts";
import type { LedgerHead } from "../evidence/checkpoint.ts";
import { type Envelope, encodeHead } from "../evidence/envelope.ts";
import type { Signer } from "../evidence/keys.ts";
import { decodeStatement } from "../evidence/statement.ts";
import type { Trust } from "../evidence/trust.ts";
import { checkChoice, startJudge } from "../host/backends.ts";
import { checkTarget, writePieces } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { Journal } from "../host/journal.ts";
import { TapeTable } from "../host/scratch.ts";
import { type AuditingOptions, localReplayer, openShelf, openTrust } from "./auditing.ts";
import { readInput, readJsonInput } from "./common.ts";
import { Report } from "./report.ts";
import { Sources } from "./sources.ts";
import { Tally } from "./tally.ts";
import { type Exit, notify } from "./terminal.ts";
import { VERSION } from "./version.ts";

interface VerifyOptions extends AuditingOptions {
  modelId?: string;
  request?: string;
  response?: string;
  checkpoint?: string[];
  verdict?: string;
  report?: string;
  sample?: number;
  resume?: boolean;
  queue?: string;
  queueWait: number;
}

export async function verify(paths: string[], options: VerifyOptions): Promise<Exit> {
  const home = defaultHome();
  const tally = new Tally(options.json);
  const sources = await Sources.find(paths, (message) => tally.fail(message));
  await checkTargets(sources, options);
  await checkChoice(options.backend, options);
  // A worker in this home will sign with this key, which must exist before trust is read.
  const needsKey = options.verdict !== undefined || (options.queue !== undefined && !options.trust);
  const signer = needsKey ? await (await import("../host/keys.ts")).openSigner(home, "verdicts", notify) : undefined;
  const trust = await openTrust(options);
  const held = await sources.checkpoints(options.checkpoint);
  const request = options.request === undefined ? undefined : await readJsonInput(options.request);
  const response = options.response === undefined ? undefined : await readInput(options.response);
  const { shelf, id } = await openShelf(options, sources.pathsOf("model"));
  const modelId = demandedId(id, options.modelId);
  const isLogged = await ownLedgers(home, trust);
  const count = await sources.countReceipts();
  if (count === undefined && options.sample !== undefined) {
    throw new TallystickError("bad-input", "--sample must count the receipts first, so it takes files and not a pipe");
  }

  const identity = [paths.map((path) => resolve(path)), options.sample, VERSION];
  const replayer = new Journal(await openReplayer(shelf, trust, options), {
    home,
    identity,
    resume: options.resume,
    notify,
  });
  const sample = options.sample === undefined ? undefined : new Sample(count ?? 0, options.sample, replayer.seed);
  const report = options.report === undefined ? undefined : new Report(paths, trust);
  let judging: Promise<Backend> | undefined;
  const judge = (): Promise<Backend> => (judging ??= startJudge());
  const [histories, places] = [new TapeTable(), new TapeTable()];
  const findings = audit(sources.read(), {
    trust,
    replayer,
    modelId,
    request,
    response,
    held,
    sample,
    judge,
    histories,
    places,
    isLogged,
  });
  const shown = tally.show(findings, count, sample, (finding) => report?.add(finding));
  try {
    if (options.verdict !== undefined) await writePieces(options.verdict, verdicts(shown, signer as Signer));
    else for await (const _ of shown);
  } finally {
    await replayer.close();
  }

  const exit = tally.finish(paths);
  if (report) await writePieces(options.report as string, [report.render(tally)]);
  // Receipts that a queue left undone are worth resuming.
  if (!tally.codes.has("queue-unavailable")) replayer.discard();
  return exit;
}

async function checkTargets(sources: Sources, options: VerifyOptions): Promise<void> {
  const { verdict, report, request, response, model, checkpoint = [], trust = [] } = options;
  const named = [request, response, model, ...checkpoint, ...trust].filter((path) => path !== undefined);
  const inputs = [...named, ...sources.pathsOf("model", "checkpoint", "data"), "/dev/stdin"];
  for (const target of [verdict, report]) if (target !== undefined) await checkTarget(target, inputs);
  if (verdict !== undefined && report !== undefined && resolve(verdict) === resolve(report)) {
    throw new TallystickError("bad-input", `--verdict and --report both name ${verdict}`);
  }
}

function demandedId(ofModel?: Uint8Array, text?: string): Uint8Array | undefined {
  if (text === undefined) return ofModel;
  if (!/^[0-9a-f]{64}$/i.test(text))
    throw new TallystickError("bad-input", `--model-id must be 64 hex digits, not "${text}"`);
  if (!ofModel || equalBytes(ofModel, hexToBytes(text))) return hexToBytes(text);
  throw new TallystickError("bad-input", "--model and --model-id name different models");
}

async function openReplayer(shelf: Shelf, trust: Trust, options: VerifyOptions): Promise<Replayer> {
  if (options.queue === undefined) return localReplayer(shelf, options);
  const address = (await import("../host/queue/connection.ts")).addressOf(options.queue);
  return new (await import("../host/queue/client.ts")).QueueReplayer(address, trust, 1000 * options.queueWait);
}

/** A home needs no export to see what its own ledgers held when a key was revoked. */
async function ownLedgers(
  home: string,
  { revocations }: Trust,
): Promise<((receipt: Envelope, head: LedgerHead) => boolean) | undefined> {
  if (!revocations.some(({ after }) => after)) return undefined;
  const ledgers = new (await import("../host/ledger/ledgers.ts")).Ledgers(home);
  return (receipt, head) =>
    ledgers.ids.some((id) => equalBytes(id, head.ledger)) &&
    ledgers.read(
      head.ledger,
      (ledger) => ledger.extends(head) && ledger.holds(receipt, decodeStatement(receipt.payload).index),
    );
}

/** Their details are withheld, so the file tells nothing of any conversation. */
async function* verdicts(findings: AsyncIterable<Finding>, signer: Signer): AsyncGenerator<Uint8Array> {
  yield* signer.lineage;
  for await (const finding of findings) {
    const verdict = verdictOn(finding, signer);
    if (verdict) yield encodeHead(verdict);
  }
}
