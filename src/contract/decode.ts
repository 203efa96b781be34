import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { TallystickError } from "./errors.ts";

/** A saved file's text: UTF-8, or UTF-16 with a byte order mark. The mark is dropped and nothing else changes. */
export function decodeFile(bytes: Uint8Array, what: string): string {
  const encoding = getBOMEncoding(bytes) ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new TallystickError("bad-input", `${what} is not valid ${encoding.toUpperCase()}; save it as UTF-8`);
  }
}
