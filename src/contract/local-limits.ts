// Limits of this installation. They can only turn a result into an error, never into another result.
import { pastLimit, TallystickError } from "./errors.ts";
import { LIMITS } from "./limits.ts";

const MiB = 2 ** 20;

/** One byte of a file can become hundreds in memory, so its parts are counted too. */
export const LOCAL_LIMITS = {
  /** Text is read whole. This holds the largest receipt as base64. */
  textBytes: 400 * MiB,
  /** For one prompt, or for keys. It has room for the largest request in UTF-16, with indentation. */
  smallFileBytes: 4 * LIMITS.requestBytes,
  /** Over a hundred thousand keys. */
  policyCharacters: 16 * MiB,
  folderDepth: 64,
  jsonValues: 2 ** 24,
  jsonContainers: 2 ** 22,
  /** Room for the longest prompt with a bias on every token. */
  packValues: 5 * 2 ** 20,
  packContainers: 2 ** 20 + 2 ** 18,

  safetensorsHeaderBytes: 100_000_000,
  shards: 4096,
  /** A long context may have more. */
  promptCharacters: 2 ** 21,
  templateSteps: 10 ** 8,
  /** In the engine's frames: a loop takes one, a macro call about six. */
  templateDepth: 128,
  templateOutputBytes: 64 * MiB,

  proofBytes: 2 ** 30,
  /** Anyone can make a proof, so the work that one may ask for is bounded: 2^17 positions of 2^13 digits. */
  proofDigits: 2 ** 30,
  lockWaitMs: 30_000,

  connections: 4096,
  /** From a request's first byte to the end of its headers, and to the end of its body. */
  headersMs: 60_000,
  bodyMs: 300_000,
  /** Of all the requests in hand. */
  bodyBytes: 256 * MiB,
  /** Parsing holds up every other turn. There is room for the longest prompt, and for the most messages in parts. */
  bodyValues: 2 ** 21 + 2 ** 16,
  bodyContainers: 4 * LIMITS.messages,
  /** A client that leaves more unread, or reads nothing for this long, is cut off. */
  unreadBytes: 4 * MiB,
  unreadMs: 120_000,
};

export type LocalLimit = keyof typeof LOCAL_LIMITS;

/** The longest string of V8, and the template engine's own bound. Timers and WebAssembly count the others in 32 bits. */
const CEILINGS: Partial<typeof LOCAL_LIMITS> = {
  textBytes: 2 ** 29 - 24,
  smallFileBytes: 2 ** 29 - 24,
  templateDepth: 500,
  templateSteps: Number.MAX_SAFE_INTEGER,
  proofDigits: Number.MAX_SAFE_INTEGER,
  bodyBytes: Number.MAX_SAFE_INTEGER,
};

/** For the whole process. If any is refused, none is set. */
export function setLimits(changes: Partial<Record<LocalLimit, number>>): void {
  for (const [name, value] of Object.entries(changes)) {
    if (!Object.hasOwn(LOCAL_LIMITS, name)) {
      const names = Object.keys(LOCAL_LIMITS).join(", ");
      throw new TallystickError("bad-input", `there is no limit ${JSON.stringify(name)}; there are ${names}`);
    }
    const ceiling = CEILINGS[name as LocalLimit] ?? 2 ** 31 - 1;
    if (!Number.isInteger(value) || value < 1 || value > ceiling)
      throw new TallystickError("bad-input", `the limit ${name} must be a whole number from 1 to ${ceiling}`);
  }
  Object.assign(LOCAL_LIMITS, changes);
}

/** Ends a message about a limit. */
export function howToRaise(name: LocalLimit): string {
  return `--local-limit ${name}=N raises it`;
}

/** Refuses `seen` above the limit, naming both. */
export function checkLocal(what: string, seen: number, name: LocalLimit, limit: number = LOCAL_LIMITS[name]): void {
  if (seen > limit) throw new TallystickError("local-limit", `${pastLimit(what, seen, limit)}; ${howToRaise(name)}`);
}
