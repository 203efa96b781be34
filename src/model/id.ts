import { hexToBytes } from "@noble/hashes/utils.js";
import { digest, sha256Aside } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { leafHash, merkleRoot, type Range } from "../contract/merkle.ts";
import { type Tensor, tensorBytes } from "../contract/tensor.ts";

export const PIECE_BYTES = 64 * 1024;

export function modelIdOf(root: Uint8Array): Uint8Array {
  return digest("model", root);
}

export function parseModelId(text: string, what: string): Uint8Array {
  if (/^[0-9a-f]{64}$/i.test(text)) return hexToBytes(text);
  throw new TallystickError("bad-input", `${what} must be 64 hex digits, not "${text}"`);
}

/** For each tensor, the index of its first leaf; and then the number of leaves. Leaf 0 is the manifest. */
export function firstLeaves(tensors: Tensor[]): number[] {
  const firsts = [1];
  for (const [index, tensor] of tensors.entries())
    firsts.push(firsts[index] + Math.ceil(tensorBytes(tensor) / PIECE_BYTES));
  return firsts;
}

/** The bytes of the whole pieces that hold these bytes of a tensor. */
export function wholePieces(tensor: Tensor, [start, end]: Range): Range {
  return [start - (start % PIECE_BYTES), Math.min(Math.ceil(end / PIECE_BYTES) * PIECE_BYTES, tensorBytes(tensor))];
}

/** These bytes of a tensor, out of the whole pieces that hold them. */
export function cutFromPieces(pieces: Uint8Array, [start, end]: Range): Uint8Array {
  return pieces.subarray(start % PIECE_BYTES, (start % PIECE_BYTES) + end - start);
}

/** For whole pieces. */
export function pieceLeaves(bytes: Uint8Array): Uint8Array[] {
  const count = Math.ceil(bytes.length / PIECE_BYTES);
  return Array.from({ length: count }, (_, index) =>
    leafHash(bytes.subarray(index * PIECE_BYTES, (index + 1) * PIECE_BYTES)),
  );
}

/** Pieces that wait to be hashed are copies, so only so many may. */
const MOST_WAITING = 64;

/** Takes the tensors' bytes in order, in runs of any size, and gives the model id. Other threads do the hashing. */
export class ModelHasher {
  readonly #leaves: Promise<Uint8Array>[] = [];
  /** A leaf's zero byte, and then the piece so far. */
  readonly #leaf = new Uint8Array(1 + PIECE_BYTES);
  #length = 1;

  /** It is done with `bytes` at once. To wait for it is to keep memory bounded. */
  async update(bytes: Uint8Array): Promise<void> {
    for (let start = 0; start < bytes.length; ) {
      const part = bytes.subarray(start, start + this.#leaf.length - this.#length);
      this.#leaf.set(part, this.#length);
      this.#length += part.length;
      start += part.length;
      if (this.#length === this.#leaf.length) this.endTensor();
    }
    await this.#leaves.at(-MOST_WAITING);
  }

  /** No piece spans two tensors. */
  endTensor(): void {
    if (this.#length > 1) this.#leaves.push(sha256Aside(this.#leaf.subarray(0, this.#length)));
    this.#length = 1;
  }

  /** `leaves` are those of the id's tree. */
  async finish(manifest: Uint8Array): Promise<{ id: Uint8Array; leaves: Uint8Array[] }> {
    const leaves = [leafHash(manifest), ...(await Promise.all(this.#leaves))];
    return { id: modelIdOf(merkleRoot(leaves)), leaves };
  }
}
