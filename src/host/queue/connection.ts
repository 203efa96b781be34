// What both ends of the queue agree on. The queue itself is not trusted: only signatures count.
import type { RedisOptions } from "bullmq";
import { TallystickError } from "../../contract/errors.ts";

export const QUEUE_NAME = "tallystick-verify-1";
export const TRIES = 3;
const RETRY_MS = 500;

/** In base64: a receipt after the successions that lead to its key. The answer is a verdict, likewise. */
export interface JobData {
  evidence: string;
}

export interface Address {
  /** For messages: it has no password. */
  name: string;
  options(goesOn: () => boolean): RedisOptions;
}

export function addressOf(text: string): Address {
  const url = URL.parse(text);
  if (!url || !/^rediss?:$/.test(url.protocol) || url.hostname === "" || !/^\/?\d*$/.test(url.pathname) || url.search) {
    throw new TallystickError(
      "bad-input",
      "--queue must have the form redis[s]://[[user]:password@]host[:port][/database]",
    );
  }
  const password = process.env.TALLYSTICK_QUEUE_PASSWORD || undefined;
  return {
    name: `${url.protocol}//${url.host}${url.pathname}`,
    options: (goesOn) => ({ url: url.href, password, retryStrategy: () => (goesOn() ? RETRY_MS : null) }),
  };
}

/** A refused connection to a name with several addresses has a code and no message. */
export function causeOf(error: Error): string {
  return error.message || String((error as NodeJS.ErrnoException).code);
}
