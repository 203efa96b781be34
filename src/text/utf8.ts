import { TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { TallystickError } from "../contract/errors.ts";

const encoder = new TextEncoder();

/** Refuses half a surrogate pair, which TextEncoder would silently replace. */
export function toUtf8(text: string, what: string): Uint8Array {
  if (!text.isWellFormed()) throw new TallystickError("bad-input", `${what} holds half of a surrogate pair`);
  return encoder.encode(text);
}

/** Replaces bad sequences as the Encoding Standard says, on every host, and keeps a leading U+FEFF. */
export function utf8Decoder(): InstanceType<typeof TextDecoder> {
  return new TextDecoder("utf-8", { ignoreBOM: true });
}
