// Failures, in OpenAI's shape.
import { type ErrorCode, TallystickError } from "../contract/errors.ts";

export class HttpError extends Error {
  readonly status: number;
  readonly code: string;
  readonly param?: string;

  constructor(status: number, code: string, message: string, param?: string) {
    super(message);
    this.status = status;
    this.code = code;
    this.param = param;
  }

  get body(): object {
    const type = TYPES[this.status] ?? (this.status < 500 ? "invalid_request_error" : "server_error");
    return { error: { message: this.message, type, param: this.param ?? null, code: this.code } };
  }

  /** OpenAI's clients try a 5xx again unless they are told not to. */
  get headers(): Record<string, string> {
    if (this.status === 401) return { "www-authenticate": "Bearer" };
    if (this.status === 429 || this.status === 503) return { "retry-after": "1" };
    return this.status === 507 ? { "x-should-retry": "false" } : {};
  }
}

const TYPES: Record<number, string> = { 401: "authentication_error", 403: "permission_error", 429: "rate_limit_error" };

const CLIENT_FAULTS: ErrorCode[] = ["bad-input", "limit", "local-limit"];

/** The cause of a failure here may name a local path, so it goes to the operator and not to the client. */
export function toHttpError(error: unknown, notify: (message: string) => void): HttpError {
  if (error instanceof HttpError) return error;
  const known = error instanceof TallystickError ? error : undefined;
  if (known && CLIENT_FAULTS.includes(known.code) && !known.cause)
    return new HttpError(400, known.code, known.message, known.field);
  notify(`A request failed: ${known?.message ?? error}`);
  if (known?.code === "storage")
    return new HttpError(507, known.code, "the server cannot use its ledger or its key, so nothing was signed");
  if (known?.code === "seal-broken") return new HttpError(500, known.code, `${known.message}; nothing was signed`);
  if (known?.code === "out-of-memory")
    return new HttpError(503, known.code, "the server ran out of memory; nothing was signed");
  return new HttpError(500, "internal", "the server failed; its log has the cause");
}
