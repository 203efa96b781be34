import { digest } from "../contract/digest.ts";
import { leafHash, merkleRoot } from "../contract/merkle.ts";

export const PIECE_BYTES = 64 * 1024;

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
    return digest("model", merkleRoot([leafHash(manifest), ...this.leaves]));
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
