import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { TallystickError } from "./errors.ts";

/** A saved file's text: UTF-8, or UTF-16 with a byte order mark. The mark is dropped and nothing else changes. */
export function decodeFile(bytes: Uint8Array, what: string): string {
  return decode(bytes, encodingOf(bytes), false, what);
}

/** How a file would begin if it were text. Only for telling kinds of file apart: bad bytes are replaced. */
export function peekFile(head: Uint8Array): string {
  return new TextDecoder(encodingOf(head)).decode(head);
}

/** Text inside a format: UTF-8 only, and a leading U+FEFF is part of it. */
export function decodeText(bytes: Uint8Array, what: string): string {
  return decode(bytes, "utf-8", true, what);
}

function encodingOf(bytes: Uint8Array): string {
  return getBOMEncoding(bytes) ?? "utf-8";
}

function decode(bytes: Uint8Array, encoding: string, ignoreBOM: boolean, what: string): string {
  try {
    return new TextDecoder(encoding, { fatal: true, ignoreBOM }).decode(bytes);
  } catch {
    throw new TallystickError("bad-input", `${what} is not valid ${encoding.toUpperCase()}; save it as UTF-8`);
  }
}
