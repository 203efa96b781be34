import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { TallystickError } from "./errors.ts";
import { checkLocal } from "./local-limits.ts";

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

export type TextLimit = "textBytes" | "smallFileBytes";

export function checkTextBytes(what: string, bytes: number, limit: TextLimit = "textBytes"): void {
  checkLocal(`the bytes of text in ${what}`, bytes, limit);
}

function encodingOf(bytes: Uint8Array): string {
  return getBOMEncoding(bytes) ?? "utf-8";
}

function decode(bytes: Uint8Array, encoding: string, ignoreBOM: boolean, what: string): string {
  checkTextBytes(what, bytes.length);
  try {
    return new TextDecoder(encoding, { fatal: true, ignoreBOM }).decode(bytes);
  } catch {
    throw new TallystickError("bad-input", `${what} is not valid ${encoding.toUpperCase()}; save it as UTF-8`);
  }
}

export const LINE_END = /\r\n?|\n/g;

/** As `split` does, but a piece at a time: an array of a large file's lines can end the process. */
export function* splitText(text: string, separator: RegExp): Generator<string> {
  let start = 0;
  for (const { index, 0: found } of text.matchAll(separator)) {
    yield text.slice(start, index);
    start = index + found.length;
  }
  yield text.slice(start);
}
