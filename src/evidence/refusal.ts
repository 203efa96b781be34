import { messageOf, TallystickError } from "../contract/errors.ts";

/** `signer`: the signed content is wrong. `file`: anyone could have changed these bytes. */
export type Blame = "signer" | "file";

export type RefutedCode =
  | "format"
  | "signature"
  | "transcript"
  | "wrong-model"
  | "origin"
  | "settings"
  | "prompt"
  | "logits"
  | "sampling"
  | "stop"
  | "not-this-request"
  | "not-this-response"
  | "chain"
  | "ledger"
  | "ledger-fork"
  | "bad-proof"
  | "no-fault";

export type UndecidedCode =
  | "newer-format"
  | "untrusted-key"
  | "wrong-role"
  | "revoked-key"
  | "not-sampled"
  | "ledger-gap"
  | "queue-unavailable"
  | "transcript-withheld"
  | "model-unavailable"
  | "local-limit"
  | "verifier-fault";

/** The evidence is shown to be wrong. */
export class Refuted extends Error {
  readonly code: RefutedCode;
  readonly blame: Blame;
  /** Where in the sequence replay diverged: the prompt's length plus the index of the output token. */
  readonly position?: number;
  /** The first bad index of a ledger. */
  readonly index?: number;

  constructor(code: RefutedCode, blame: Blame, message: string, where: { position?: number; index?: number } = {}) {
    super(message);
    this.code = code;
    this.blame = blame;
    this.position = where.position;
    this.index = where.index;
  }
}

/** This verifier cannot tell. It says nothing against the evidence. */
export class Undecided extends Error {
  readonly code: UndecidedCode;
  /** The message, less any remedy, which speaks of the command line. */
  readonly reason: string;

  constructor(code: UndecidedCode, reason: string, remedy?: string) {
    super(remedy ? `${reason}; ${remedy}` : reason);
    this.reason = reason;
    this.code = code;
  }
}

export type Refusal = Refuted | Undecided;

export function isRefusal(error: unknown): error is Refusal {
  return error instanceof Refuted || error instanceof Undecided;
}

/** A failure here says nothing against the evidence, so it leaves it undecided. */
export function toRefusal(error: unknown): Refusal {
  if (isRefusal(error)) return error;
  const code = error instanceof TallystickError ? error.code : undefined;
  const keepsCode = code === "newer-format" || code === "model-unavailable" || code === "local-limit";
  return new Undecided(keepsCode ? code : "verifier-fault", messageOf(error));
}
