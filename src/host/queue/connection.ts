// What both ends of the queue agree on. The queue itself is not trusted: only signatures count.
import { Redis } from "ioredis";
import { TallystickError } from "../../contract/errors.ts";

export const QUEUE_NAME = "tallystick-verify-1";
export const TRIES = 3;
const RETRY_MS = 500;

/** In base64: a receipt after the successions that lead to its key. The answer is a verdict, likewise, but encrypted. */
export interface JobData {
  evidence: string;
}

export interface Address {
  /** For messages: it has no password. */
  name: string;
  /** It tries again and again, until `signal` cuts it and all its duplicates off. */
  connect(signal: AbortSignal): Redis;
}

export function addressOf(text: string): Address {
  const url = URL.parse(text);
  if (!url || !/^rediss?:$/.test(url.protocol) || url.hostname === "" || !/^\/?\d*$/.test(url.pathname) || url.search) {
    throw new TallystickError(
      "bad-input",
      "--queue must have the form redis[s]://[[user]:password@]host[:port][/database]",
    );
  }
  const name = `${url.protocol}//${url.host}${url.pathname}`;
  const options = {
    // From a URL with only a user, ioredis would take an empty password and prefer it to this one.
    username: decodeCredential(url.username),
    password: decodeCredential(url.password) || process.env.TALLYSTICK_QUEUE_PASSWORD,
    retryStrategy: () => RETRY_MS,
    disconnectTimeout: RETRY_MS,
    maxRetriesPerRequest: null,
  };
  return { name, connect: (signal) => cutOffBy(signal, new Redis(name, options)) };
}

function decodeCredential(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new TallystickError("bad-input", "in the user and the password of --queue, a % must be written as %25");
  }
}

/** BullMQ's own `close` waits for answers, which a queue that hangs never gives. */
function cutOffBy(signal: AbortSignal, client: Redis): Redis {
  const duplicate = client.duplicate.bind(client);
  client.duplicate = (options) => cutOffBy(signal, duplicate(options));
  signal.addEventListener("abort", () => client.disconnect());
  // Whoever uses it reports its errors. Without a listener, ioredis would print them too.
  return client.on("error", () => {});
}

/** A refused connection to a name with several addresses has a code and no message. */
export function causeOf(error: Error): string {
  return error.message || String((error as NodeJS.ErrnoException).code);
}
