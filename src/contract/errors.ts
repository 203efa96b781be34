/** Why something could not be done. Scripts may rely on these names; messages are for people. */
export type ErrorCode =
  | "bad-input" // a call, file or request that cannot be used
  | "bad-model" // a checkpoint or model file that is damaged or breaks the contract
  | "unsupported" // a sound checkpoint that no importer handles
  | "newer-format" // made by a later release
  | "limit" // past a limit of the format
  | "local-limit" // past a limit of this installation; says nothing against the input
  | "model-unavailable"
  | "backend-unavailable"
  | "backend-fault" // a kernel failed its known-answer test
  | "out-of-memory"
  | "storage"
  | "aborted"
  | "seal-broken";

/** An expected failure, whose message names the cause. Any other exception is a bug of ours. */
export class TallystickError extends Error {
  override readonly name = "TallystickError";
  readonly code: ErrorCode;
  /** The field of a request that is at fault. */
  readonly field?: string;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions & { field?: string }) {
    super(message, options);
    this.field = options?.field;
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Refuses `seen` above `limit`, naming both. */
export function checkLimit(what: string, seen: number, limit: number, code: ErrorCode = "limit"): void {
  if (seen > limit) throw new TallystickError(code, `${what}: ${seen} is past the limit of ${limit}`);
}
