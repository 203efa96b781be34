// What verification can find.

import type { JsonObject } from "../../contract/json.ts";
import type { Checkpoint } from "../../evidence/checkpoint.ts";
import type { PublicKey } from "../../evidence/keys.ts";
import { type Refusal, Refuted } from "../../evidence/refusal.ts";
import type { Message, Prompt } from "../../evidence/request.ts";
import type { Statement } from "../../evidence/statement.ts";
import type { Transcript } from "../../evidence/transcript.ts";
import type { Verdict } from "../../evidence/verdict.ts";
import type { Model } from "../model.ts";
import type { Logprob } from "../response.ts";
import type { Fault } from "../trace/judge.ts";

/** A receipt's checklist, in the order in which it is gone through. */
export const CHECKS = [
  "signature",
  "format",
  "trust",
  "transcript",
  "model",
  "settings",
  "prompt",
  "logits",
  "sampling",
  "stop",
  "exchange",
  "chain",
] as const;
export type Check = (typeof CHECKS)[number];

/** Follows the checks of one receipt, for a front end that shows them as they go. It decides nothing. */
export interface Watcher {
  /** Every check before this one has passed. */
  reach(check: Check): void;
  /** What the receipt claims that the model was given. */
  open(claim: Pick<Certified, "prompt" | "system" | "transcript">): void;
  /** A replay begins. A second one is the reference's, to confirm a divergence. */
  replay(model: Model): void;
  /** The replay has picked the output token with this index. */
  pick(index: number, token: number): void;
}

/** What the checks that need the model establish, wherever they ran. */
export interface Replayed {
  text: string;
  logitsDigest: Uint8Array;
  logprobs?: Logprob[];
  origin: "confirmed" | "claimed";
  backend: string;
  replayMs: number;
  /** The key of the worker whose verdict says so, if it was not this process. */
  worker?: string;
  /** An earlier run of this audit did the replay. */
  resumed?: boolean;
}

/** What a verified receipt proves. */
export interface Certified extends Replayed {
  key: PublicKey;
  statement: Statement;
  transcript: Transcript;
  /** The operator's system prompt, if one was declared and applied. */
  system: Message[];
  prompt: Prompt;
  /** The completions that the user holds, in which one choice is this turn. */
  completions: JsonObject[];
  parent: string | null;
  chain: "none" | "linked" | "parent-absent";
}

/** What is proved of a ledger. */
export interface LedgerFacts {
  key: PublicKey;
  checkpoint: Checkpoint;
  /** The receipts that were shown to be in it, with none missing between. */
  entries: [first: number, end: number];
  /** Whether those, with the checkpoints that were held, account for all of it. */
  isComplete: boolean;
  /** The sizes of the held checkpoints that it extends. */
  extended: number[];
}

/** Has either `proved` or `refusal`. */
interface Found<Kind, Proved> {
  kind: Kind;
  path: string;
  /** Null if it is no receipt, or if not even its envelope could be read. */
  receiptId: string | null;
  /** The exact bytes that were checked, if there were any to speak of. */
  subject?: () => Uint8Array;
  proved?: Proved;
  refusal?: Refusal;
}

export interface ReceiptFinding extends Found<"receipt", Certified> {
  /** Once its signature holds and its key is trusted. */
  signed?: { key: PublicKey; statement: Statement };
  /** The checkpoint that it was shown to be under. */
  checkpoint?: Checkpoint;
  isExported?: boolean;
}

export type Finding =
  | ReceiptFinding
  | Found<"verdict", { key: PublicKey; verdict: Verdict }>
  | Found<"proof", Fault & { isTrusted: boolean }>
  | Found<"ledger", LedgerFacts>;

export type Outcome = Verdict["outcome"];

export function outcomeOf({ refusal }: Finding): Outcome {
  if (!refusal) return "verified";
  return refusal instanceof Refuted ? "refuted" : "undecided";
}

/** A sound excerpt is told by its receipts' lines, and needs none of its own. */
export function coversReceipts(finding: Finding): boolean {
  return (
    finding.kind === "ledger" && finding.proved !== undefined && finding.proved.entries[0] < finding.proved.entries[1]
  );
}

/** Only whether each is there counts. */
type Question = Partial<Record<"request" | "response" | "modelId" | "sample" | "complete" | "since", unknown>>;

/** Whether a finding says anything to what was asked. A question about receipts needs a receipt. */
export function answers({
  request,
  response,
  modelId,
  sample,
  complete,
  since,
}: Question): (finding: Finding) => boolean {
  const isAsked = (...demands: unknown[]): boolean =>
    demands.some((demand) => demand !== undefined && demand !== false);
  // An export with nothing new is a fair answer to `since`.
  const needsReceipt = isAsked(request, response) || (!since && isAsked(modelId, sample, complete));
  return (finding) => {
    if (finding.refusal) return finding.refusal.code !== "not-sampled";
    return (
      finding.kind === "receipt" ||
      (!needsReceipt && (finding.kind !== "ledger" || Boolean(finding.proved?.checkpoint.size)))
    );
  };
}
