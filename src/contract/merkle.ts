import { sha256 } from "./digest.ts";

const LEAF = Uint8Array.of(0);
const NODE = Uint8Array.of(1);

export function leafHash(leaf: Uint8Array): Uint8Array {
  return sha256(LEAF, leaf);
}

/** RFC 9162's tree hash, over one or more leaf hashes. */
export function merkleRoot(leaves: Uint8Array[], start = 0, end = leaves.length): Uint8Array {
  if (end - start === 1) return leaves[start];
  const split = start + 2 ** (31 - Math.clz32(end - start - 1));
  return sha256(NODE, merkleRoot(leaves, start, split), merkleRoot(leaves, split, end));
}
