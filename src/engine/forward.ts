import { pieceDigestBytes, pieceDigests, positionDigest } from "../contract/digest.ts";
import type { Program } from "../contract/program.ts";
import type { BatchLimits, Machine } from "./backend.ts";
import { batchOf, type Row } from "./pages.ts";

export const USUAL_BATCH: BatchLimits = {
  /** A multiple of every kernel's tile, and enough to hide the reading of the weights. */
  rows: 240,
  /** A step's logits are held three times over, so they limit its rows when the vocabulary is large. */
  logits: 2.5e6,
};

/** One row's logits, and a way to their digest. Both are good until the next pass. */
export type Computed = [logits: Int32Array, digest: () => Uint8Array];

/** Takes batches of rows through the whole model. */
export class Forward {
  readonly vocabulary: number;
  readonly #machine: Machine;
  readonly #logitsSlot: number;
  /** Instructions from here on leave nothing in a cache, so only rows whose logits are wanted need them. */
  readonly #tail: number;
  readonly #end: number;
  /** Reused, since fresh memory costs more than the copy into it. */
  #logits = new Int32Array();

  constructor({ instructions, slotWidths }: Program, machine: Machine) {
    this.#machine = machine;
    this.#end = instructions.length;
    this.#logitsSlot = instructions[this.#end - 1].output;
    this.vocabulary = slotWidths[this.#logitsSlot];
    this.#tail = instructions.findLastIndex(({ op }) => op === "store") + 1;
  }

  /** Gives the logits of the rows that are `wanted`. The others only fill the caches. */
  async pass(wanted: Row[], others: Row[]): Promise<Computed[]> {
    const { vocabulary } = this;
    if (others.length > 0) await this.#machine.run(0, this.#tail, batchOf([...wanted, ...others]));
    if (wanted.length === 0) return [];
    await this.#machine.run(others.length > 0 ? this.#tail : 0, this.#end, batchOf(wanted));

    const length = wanted.length * vocabulary;
    if (this.#logits.length < length) this.#logits = new Int32Array(length);
    const { digits } = this.#machine.read(this.#logitsSlot, wanted.length, this.#logits.subarray(0, length));
    const pieceBytes = pieceDigestBytes(vocabulary);
    let pieces: Uint8Array | undefined;
    return wanted.map((_, index) => {
      const logits = digits.subarray(index * vocabulary, (index + 1) * vocabulary);
      const digest = (): Uint8Array => {
        pieces ??= this.#machine.digestPieces?.(this.#logitsSlot, wanted.length);
        return positionDigest(pieces?.subarray(index * pieceBytes, (index + 1) * pieceBytes) ?? pieceDigests(logits));
      };
      return [logits, digest];
    });
  }
}
