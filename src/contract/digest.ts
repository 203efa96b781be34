import { sha256 as portableSha256 } from "@noble/hashes/sha2.js";
import { concatBytes, utf8ToBytes } from "@noble/hashes/utils.js";

// Node's SHA-256 and Ed25519 are ten times faster and more, which audits need. A browser gets the portable ones.
export const nodeCrypto = globalThis.process?.getBuiltinModule("node:crypto");

export function sha256(...parts: Uint8Array[]): Uint8Array {
  if (nodeCrypto && parts.length === 1) return nodeCrypto.hash("sha256", parts[0], "buffer");
  const hash = nodeCrypto?.createHash("sha256") ?? portableSha256.create();
  for (const part of parts) hash.update(part);
  return hash.digest();
}

/** On another thread, if the host has WebCrypto, which a page without TLS has not. It is done with `bytes` at once. */
export async function sha256Aside(bytes: Uint8Array<ArrayBuffer>): Promise<Uint8Array> {
  return crypto.subtle ? new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)) : sha256(bytes);
}

export type Domain =
  | "model"
  | "position"
  | "logits"
  | "draw"
  | "inputs"
  | "output"
  | "salted-logits"
  | "receipt"
  | "signature"
  | "work"
  | "detail"
  | "seed"
  | "result"
  | "results";

/** No tag is a prefix of another, since each ends at its only zero byte. */
export function tag(domain: Domain): Uint8Array {
  return utf8ToBytes(`tallystick/${domain}\0`);
}

export function digest(domain: Domain, ...parts: Uint8Array[]): Uint8Array {
  return sha256(tag(domain), ...parts);
}

/** The bytes of a typed array, without a copy. Every host that runs WebAssembly SIMD is little-endian. */
export function bytesOf(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

const LOGITS_PER_PIECE = 1024;

/** The length of what `pieceDigests` gives. */
export function pieceDigestBytes(vocabulary: number): number {
  return 32 * Math.ceil(vocabulary / LOGITS_PER_PIECE);
}

/** End to end. The pieces are independent, so that a GPU can hash them in parallel. */
export function pieceDigests(logits: Int32Array): Uint8Array {
  const pieces: Uint8Array[] = [];
  for (let start = 0; start < logits.length; start += LOGITS_PER_PIECE) {
    pieces.push(sha256(bytesOf(logits.subarray(start, start + LOGITS_PER_PIECE))));
  }
  return concatBytes(...pieces);
}

/** The digest of one position's logits, from the digests of their pieces. */
export function positionDigest(pieces: Uint8Array): Uint8Array {
  return digest("position", pieces);
}

/** The digest of a turn's logits, from the digests of its positions. */
export function logitsDigest(positions: Uint8Array[]): Uint8Array {
  return digest("logits", joinBytes(positions));
}

/** For any number of parts, which a spread into `concatBytes` would not take. */
export function joinBytes(parts: Uint8Array[]): Uint8Array {
  const joined = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.set(part, offset);
    offset += part.length;
  }
  return joined;
}
