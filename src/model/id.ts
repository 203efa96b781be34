import { digest } from "../contract/digest.ts";
import { leafHash, merkleRoot, type Range } from "../contract/merkle.ts";
import { type Tensor, tensorBytes } from "../contract/tensor.ts";

export const PIECE_BYTES = 64 * 1024;

export function modelIdOf(root: Uint8Array): Uint8Array {
  return digest("model", root);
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

/** Takes the tensors' bytes in order, in runs of any size, and gives the model id. */
export class ModelHasher {
  /** The hash of each piece so far. */
  readonly leaves: Uint8Array[] = [];
  /** The start of a piece whose end has not come yet. It is a copy, since the caller may reuse its buffer. */
  readonly #partial = new Uint8Array(PIECE_BYTES);
  #partialBytes = 0;

  update(bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length; ) {
      const part = bytes.subarray(start, start + PIECE_BYTES - this.#partialBytes);
      if (part.length === PIECE_BYTES) this.leaves.push(leafHash(part));
      else this.#keep(part);
      start += part.length;
    }
  }

  /** No piece spans two tensors. */
  endTensor(): void {
    if (this.#partialBytes > 0) this.#closePiece();
  }

  id(manifest: Uint8Array): Uint8Array {
    return modelIdOf(merkleRoot([leafHash(manifest), ...this.leaves]));
  }

  #keep(part: Uint8Array): void {
    this.#partial.set(part, this.#partialBytes);
    this.#partialBytes += part.length;
    if (this.#partialBytes === PIECE_BYTES) this.#closePiece();
  }

  #closePiece(): void {
    this.leaves.push(leafHash(this.#partial.subarray(0, this.#partialBytes)));
    this.#partialBytes = 0;
  }
}
