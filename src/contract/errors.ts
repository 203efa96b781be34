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
    super(shortened(message), options);
    this.field = options?.field;
    this.code = code;
  }
}

const KEPT_CHARACTERS = 1500;

/** A message may quote a name or a value from a file, which may have megabytes. The cause is at one end of it. */
function shortened(message: string): string {
  if (message.length <= 2 * KEPT_CHARACTERS) return message;
  return `${message.slice(0, KEPT_CHARACTERS)} ... ${message.slice(-KEPT_CHARACTERS)}`.toWellFormed();
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function pastLimit(what: string, seen: number, limit: number): string {
  return `${what}: ${seen} is past the limit of ${limit}`;
}

/** Refuses `seen` above `limit`, naming both. */
export function checkLimit(what: string, seen: number, limit: number, code: ErrorCode = "limit"): void {
  if (seen > limit) throw new TallystickError(code, pastLimit(what, seen, limit));
}
