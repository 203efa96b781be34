import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { TallystickError } from "./errors.ts";

/** A saved file's text: UTF-8, or UTF-16 with a byte order mark. The mark is dropped and nothing else changes. */
export function decodeFile(bytes: Uint8Array, what: string): string {
  return decode(bytes, getBOMEncoding(bytes) ?? "utf-8", false, what);
}

/** Text inside a format: UTF-8 only, and a leading U+FEFF is part of it. */
export function decodeText(bytes: Uint8Array, what: string): string {
  return decode(bytes, "utf-8", true, what);
}

function decode(bytes: Uint8Array, encoding: string, ignoreBOM: boolean, what: string): string {
  try {
    return new TextDecoder(encoding, { fatal: true, ignoreBOM }).decode(bytes);
  } catch {
    throw new TallystickError("bad-input", `${what} is not valid ${encoding.toUpperCase()}; save it as UTF-8`);
  }
}
