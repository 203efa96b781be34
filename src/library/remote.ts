// Asks a server for its trace of some work.
import { bytesToHex } from "@noble/hashes/utils.js";
import type { Task } from "../audit/trace/cross-check.ts";
import { checkLimit, messageOf, TallystickError } from "../contract/errors.ts";
import { pack } from "../contract/pack.ts";
import type { Tape } from "../host/scratch.ts";
import type { Setup } from "./setup.ts";

const MOST_BYTES = 2 ** 32 + 2 ** 20;
const MOST_ERROR_BYTES = 2 ** 16;

export function isServer(name: string): boolean {
  return /^https?:\/\//i.test(name);
}

/** `base` may end in /v1, as an OpenAI client's does. The answer goes onto `tape`. */
export async function fetchTrace(
  base: string,
  { model, work }: Task,
  tape: Tape,
  setup: Setup,
  apiKey?: string,
): Promise<void> {
  const url = URL.parse(base);
  if (!url || url.username || url.password) {
    throw new TallystickError(
      "bad-input",
      "a server's URL must be valid and hold no password; put its key in TALLYSTICK_API_KEY",
    );
  }
  const failed = (reason: string): Error =>
    new TallystickError("bad-input", `cannot get a trace from ${base}: ${reason}`);
  if (setup.offline) throw failed("--offline makes no network call");
  url.pathname = url.pathname.replace(/(\/v1)?\/?$/, `/v1/traces/${bytesToHex(model)}`);
  const headers = { "content-type": "application/octet-stream", ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
  try {
    const response = await fetch(url, {
      method: "POST",
      headers,
      body: new Uint8Array(pack(work)),
      redirect: "error",
      signal: setup.signal,
    });
    for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
      checkLimit("the bytes in its answer", tape.size + chunk.length, response.ok ? MOST_BYTES : MOST_ERROR_BYTES);
      tape.append(chunk);
    }
    if (!response.ok) throw new Error(`${response.status} ${tape.read(0, 500)}`);
  } catch (error) {
    throw failed(messageOf((error as Error).cause ?? error));
  }
}
