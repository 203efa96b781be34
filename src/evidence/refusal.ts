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
  | "chain";

export type UndecidedCode =
  | "newer-format"
  | "untrusted-key"
  | "wrong-role"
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

  constructor(code: RefutedCode, blame: Blame, message: string, position?: number) {
    super(message);
    this.code = code;
    this.blame = blame;
    this.position = position;
  }
}

/** This verifier cannot tell. It says nothing against the evidence. */
export class Undecided extends Error {
  readonly code: UndecidedCode;

  constructor(code: UndecidedCode, message: string) {
    super(message);
    this.code = code;
  }
}
