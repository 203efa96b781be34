// Sets up an audit of files, folders or bytes, on this machine or through a queue.

import { resolve } from "node:path";
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { type AuditOptions, audit } from "../audit/verify/audit.ts";
import { answers, type Finding, type Replayed } from "../audit/verify/findings.ts";
import { eligibility, Sample } from "../audit/verify/sample.ts";
import type { Replayer } from "../audit/verify/verifier.ts";
import { sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { parseJson, stringifyJson, toJson } from "../contract/json.ts";
import type { Backend } from "../engine/backend.ts";
import { parsePolicy } from "../evidence/policy.ts";
import { decodeStatement } from "../evidence/statement.ts";
import type { Trust } from "../evidence/trust.ts";
import { checkChoice } from "../host/backends.ts";
import { Journal } from "../host/journal.ts";
import type { QueueReplayer } from "../host/queue/client.ts";
import { TapeTable } from "../host/scratch.ts";
import { wasm } from "../host/wasm.ts";
import { parseModelId } from "../model/id.ts";
import { type AuditingOptions, localReplayer, openShelf, openTrust } from "./auditing.ts";
import type { Setup } from "./setup.ts";
import type { Sources } from "./sources.ts";
import { VERSION } from "./version.ts";

/** A file, a folder, base64, "last", or the bytes of any evidence. */
export type Evidence = string | Uint8Array;

/** Each is as the flag of `tallystick verify` that has its name. */
export interface VerifyOptions extends AuditingOptions {
  modelId?: string;
  /** What you sent and what you got, as objects or as their JSON. A response may also be the bare text. */
  request?: object | string;
  response?: object | string;
  checkpoint?: string[];
  since?: string[];
  complete?: boolean;
  sample?: number;
  resume?: boolean;
  queue?: string;
  queueWait?: number;
}

export interface Audit {
  trust: Trust;
  sample?: Sample;
  /** The sources fail at its end if nothing was checked, so that no caller takes silence for success. */
  findings: AsyncGenerator<Finding>;
  /** Takes back what a queue holds. For a process that is about to end. */
  withdraw?(): Promise<void>;
}

export async function openAudit(
  given: Evidence[],
  sources: Sources,
  setup: Setup,
  options: VerifyOptions,
): Promise<Audit> {
  await checkChoice(setup.backend, setup);
  // A worker in this home will sign with this key, which must exist before trust is read.
  if (options.queue !== undefined && !options.trust)
    await (await import("../host/keys.ts")).openSigner(setup.home, "verdicts", setup.notify);
  const trust = await openTrust(setup, options);
  const { shelf, id, confirmId } = await openShelf(setup, options, sources.pathsOf("model"));
  const demands = await readDemands(sources, id, options);
  const isLogged = await ownLedgers(setup, trust);
  const { total, population } = await count(sources, options);

  const queue = options.queue === undefined ? undefined : await openQueue(options.queue, trust, options);
  const replayer = openJournal(given, queue ?? localReplayer(shelf, setup), trust, setup, options);
  const sample = options.sample === undefined ? undefined : new Sample(population, options.sample, replayer.seed);
  const [seen, histories, places] = [new TapeTable(), new TapeTable(), new TapeTable()];
  const isEligible = eligibility(seen);
  let judging: Promise<Backend> | undefined;
  const found = audit(sources.read(), {
    ...demands,
    confirmModelId: confirmId,
    trust,
    replayer,
    judge: () => (judging ??= wasm.startJudge()),
    histories,
    places,
    isDrawn: sample && ((receipt) => isEligible(receipt) && sample.drawsNext()),
    isLogged,
  });

  const isAnswer = answers({ ...options, ...demands });
  async function* findings(): AsyncGenerator<Finding> {
    let [receipts, isAnswered, isUndone] = [0, false, false];
    try {
      for await (const finding of found) {
        setup.signal?.throwIfAborted();
        isAnswered ||= isAnswer(finding);
        isUndone ||= finding.refusal?.code === "queue-unavailable";
        yield finding;
        if (finding.receiptId && total !== undefined) setup.progress("verifying", ++receipts, total);
      }
    } finally {
      await replayer.close();
      for (const table of [seen, histories, places]) table.close();
    }
    // Receipts that a queue left undone are worth resuming.
    if (!isUndone) replayer.discard();
    if (!isAnswered) sources.failEmpty();
  }
  return { trust, sample, findings: findings(), withdraw: queue && (() => queue.withdraw()) };
}

type Demands = Pick<AuditOptions, "held" | "request" | "response" | "modelId" | "complete">;

async function readDemands(
  sources: Sources,
  modelId: Uint8Array | undefined,
  options: VerifyOptions,
): Promise<Demands> {
  const [request, response] = [options.request, options.response].map((held) =>
    typeof held === "object" ? stringifyJson(toJson(held)) : held,
  );
  return {
    held: await sources.checkpoints({ demanded: options.checkpoint, audited: options.since }),
    request: request === undefined ? undefined : parseJson(request, "the request"),
    response,
    modelId: demandedId(modelId, options.modelId),
    complete: options.complete || options.since !== undefined,
  };
}

/** All the receipts, unless they come through a pipe; and those that a sample is drawn from. */
async function count(sources: Sources, { sample }: VerifyOptions): Promise<{ total?: number; population: number }> {
  if (sample !== undefined && !(sample > 0 && sample <= 100))
    throw new TallystickError("bad-input", `a sample is above 0 and up to 100 percent, not ${sample}`);
  const seen = new TapeTable();
  const isEligible = eligibility(seen);
  let population = 0;
  const total = await sources.countReceipts((receipt) => {
    if (sample !== undefined && isEligible(receipt)) population++;
  });
  seen.close();
  if (total !== undefined || sample === undefined) return { total, population };
  throw new TallystickError("bad-input", "--sample must count the receipts first, so it takes files and not a pipe");
}

function demandedId(ofModel?: Uint8Array, text?: string): Uint8Array | undefined {
  if (text === undefined) return ofModel;
  const id = parseModelId(text, "--model-id");
  if (!ofModel || equalBytes(ofModel, id)) return id;
  throw new TallystickError("bad-input", "--model and --model-id name different models");
}

function openJournal(
  given: Evidence[],
  replayer: Replayer,
  trust: Trust,
  { home, notify }: Setup,
  { sample, resume }: VerifyOptions,
): Journal {
  const identity = [
    given.map((each) => (typeof each === "string" ? resolve(each) : bytesToHex(sha256(each)))),
    sample,
    VERSION,
  ];
  const isCredible = ({ worker }: Replayed): boolean =>
    !worker || trust.accepts(parsePolicy(worker, "the journal").keys[0]);
  return new Journal(replayer, { home, identity, resume, isCredible, notify });
}

async function openQueue(url: string, trust: Trust, { queueWait = 60 }: VerifyOptions): Promise<QueueReplayer> {
  const address = (await import("../host/queue/connection.ts")).addressOf(url);
  return new (await import("../host/queue/client.ts")).QueueReplayer(address, trust, 1000 * queueWait);
}

/** A home needs no export to see what its own ledgers held when a key was revoked. */
async function ownLedgers({ home }: Setup, { revocations }: Trust): Promise<AuditOptions["isLogged"]> {
  if (!revocations.some(({ after }) => after)) return undefined;
  const ledgers = new (await import("../host/ledger/ledgers.ts")).Ledgers(home);
  return (receipt, head) =>
    ledgers.has(head.ledger) &&
    ledgers.read(
      head.ledger,
      (ledger) => ledger.extends(head) && ledger.holds(receipt, decodeStatement(receipt.payload).index),
    );
}
