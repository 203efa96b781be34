import { constants } from "node:os";
import { resolve } from "node:path";
import { equalBytes } from "@noble/curves/utils.js";
import { hexToBytes } from "@noble/hashes/utils.js";
import { type AuditOptions, audit } from "../audit/verify/audit.ts";
import type { Finding, Replayed } from "../audit/verify/findings.ts";
import type { Shelf } from "../audit/verify/models.ts";
import { eligibility, Sample } from "../audit/verify/sample.ts";
import { verdictOn } from "../audit/verify/verdicts.ts";
import type { Replayer } from "../audit/verify/verifier.ts";
import { TallystickError } from "../contract/errors.ts";
import type { Backend } from "../engine/backend.ts";
import { encodeHead } from "../evidence/envelope.ts";
import type { Signer } from "../evidence/keys.ts";
import { parsePolicy } from "../evidence/policy.ts";
import { decodeStatement } from "../evidence/statement.ts";
import type { Trust } from "../evidence/trust.ts";
import { checkChoice, startJudge } from "../host/backends.ts";
import { writePieces } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { Journal } from "../host/journal.ts";
import { TapeTable } from "../host/scratch.ts";
import { checkTarget } from "../host/target.ts";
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
  since?: string[];
  complete?: boolean;
  verdict?: string;
  report?: string;
  sample?: number;
  resume?: boolean;
  queue?: string;
  queueWait: number;
}

export async function verify(paths: string[], options: VerifyOptions): Promise<Exit> {
  const tally = new Tally(options.json);
  const sources = await Sources.find(paths, (message) => tally.fail(message));
  await checkTargets(sources, options);
  await checkChoice(options.backend, options);
  // A worker in this home will sign with this key, which must exist before trust is read.
  const needsKey = options.verdict !== undefined || (options.queue !== undefined && !options.trust);
  const signer = needsKey
    ? await (await import("../host/keys.ts")).openSigner(defaultHome(), "verdicts", notify)
    : undefined;
  const trust = await openTrust(options);
  const { shelf, id } = await openShelf(options, sources.pathsOf("model"));
  const demands = await readDemands(sources, id, options);
  const { total, population } = await count(sources, options);

  const replayer = await openReplayer(paths, shelf, trust, options);
  const sample = options.sample === undefined ? undefined : new Sample(population, options.sample, replayer.seed);
  const isEligible = eligibility(new TapeTable());
  const report = options.report === undefined ? undefined : new Report(paths, trust);
  let judging: Promise<Backend> | undefined;
  const findings = audit(sources.read(), {
    ...demands,
    trust,
    replayer,
    judge: () => (judging ??= startJudge()),
    histories: new TapeTable(),
    places: new TapeTable(),
    isDrawn: sample && ((receipt) => isEligible(receipt) && sample.drawsNext()),
    isLogged: await ownLedgers(trust),
  });
  const shown = tally.show(findings, total, sample, (finding) => report?.add(finding));
  try {
    if (options.verdict !== undefined) await writePieces(options.verdict, verdicts(shown, signer as Signer));
    else for await (const _ of shown);
  } finally {
    await replayer.close();
  }

  const { request, response, modelId } = demands;
  const exit = tally.finish(
    paths,
    [request, response, modelId, sample, options.complete].some((demand) => demand !== undefined) && !options.since,
  );
  if (report) await writePieces(options.report as string, [report.render(tally)]);
  // Receipts that a queue left undone are worth resuming.
  if (!tally.codes.has("queue-unavailable")) replayer.discard();
  return exit;
}

type Demands = Pick<AuditOptions, "held" | "request" | "response" | "modelId" | "complete">;

async function readDemands(
  sources: Sources,
  modelId: Uint8Array | undefined,
  options: VerifyOptions,
): Promise<Demands> {
  return {
    held: await sources.checkpoints({ demanded: options.checkpoint, audited: options.since }),
    request: options.request === undefined ? undefined : await readJsonInput(options.request),
    response: options.response === undefined ? undefined : await readInput(options.response),
    modelId: demandedId(modelId, options.modelId),
    complete: options.complete || options.since !== undefined,
  };
}

/** All the receipts, unless they come through a pipe; and those that a sample is drawn from. */
async function count(sources: Sources, { sample }: VerifyOptions): Promise<{ total?: number; population: number }> {
  const isEligible = eligibility(new TapeTable());
  let population = 0;
  const total = await sources.countReceipts((receipt) => {
    if (sample !== undefined && isEligible(receipt)) population++;
  });
  if (total !== undefined || sample === undefined) return { total, population };
  throw new TallystickError("bad-input", "--sample must count the receipts first, so it takes files and not a pipe");
}

async function checkTargets(sources: Sources, options: VerifyOptions): Promise<void> {
  const { verdict, report, request, response, model, checkpoint = [], since = [], trust = [] } = options;
  const named = [request, response, model, ...checkpoint, ...since, ...trust].filter((path) => path !== undefined);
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

async function openReplayer(paths: string[], shelf: Shelf, trust: Trust, options: VerifyOptions): Promise<Journal> {
  const { queue, sample, resume } = options;
  const replayer = queue === undefined ? localReplayer(shelf, options) : await openQueue(queue, trust, options);
  const identity = [paths.map((path) => resolve(path)), sample, VERSION];
  const isCredible = ({ worker }: Replayed): boolean =>
    !worker || trust.accepts(parsePolicy(worker, "the journal").keys[0]);
  return new Journal(replayer, { home: defaultHome(), identity, resume, isCredible, notify });
}

async function openQueue(url: string, trust: Trust, { queueWait }: VerifyOptions): Promise<Replayer> {
  const address = (await import("../host/queue/connection.ts")).addressOf(url);
  const replayer = new (await import("../host/queue/client.ts")).QueueReplayer(address, trust, 1000 * queueWait);
  // Jobs hold conversations, so they are taken back before this process ends.
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    process.on(signal, () => replayer.withdraw().then(() => process.exit(128 + constants.signals[signal])));
  }
  return replayer;
}

/** A home needs no export to see what its own ledgers held when a key was revoked. */
async function ownLedgers({ revocations }: Trust): Promise<AuditOptions["isLogged"]> {
  if (!revocations.some(({ after }) => after)) return undefined;
  const ledgers = new (await import("../host/ledger/ledgers.ts")).Ledgers(defaultHome());
  return (receipt, head) =>
    ledgers.has(head.ledger) &&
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
