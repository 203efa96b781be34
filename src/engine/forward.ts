import { pieceDigestBytes, pieceDigests, positionDigest } from "../contract/digest.ts";
import type { Program } from "../contract/program.ts";
import type { BatchLimits, Machine } from "./backend.ts";
import { batchOf, type Row } from "./pages.ts";
import { bestToken } from "./weights.ts";

export const USUAL_BATCH: BatchLimits = {
  /** A multiple of every kernel's tile, and enough to hide the reading of the weights. */
  rows: 240,
  /** A step's logits are held twice over, so they limit its rows when the vocabulary is large. */
  logits: 2.5e6,
};

/** One row's logits, which stay on the machine until they are asked for. They are good until the next pass. */
export interface Logits {
  /** The list is reused for the next row that is read. */
  values(): Int32Array;
  /** The token with the highest; the lowest such id. */
  best(): number;
  digest(): Uint8Array;
}

/** Takes batches of rows through the whole model. */
export class Forward {
  readonly vocabulary: number;
  readonly #machine: Machine;
  readonly #logitsSlot: number;
  /** Instructions from here on leave nothing in a cache, so only rows whose logits are wanted need them. */
  readonly #tail: number;
  readonly #end: number;
  /** Reused, since fresh memory costs more than the copy into it. */
  readonly #values: Int32Array;

  constructor({ instructions, slotWidths }: Program, machine: Machine) {
    this.#machine = machine;
    this.#end = instructions.length;
    this.#logitsSlot = instructions[this.#end - 1].output;
    this.vocabulary = slotWidths[this.#logitsSlot];
    this.#values = new Int32Array(this.vocabulary);
    this.#tail = instructions.findLastIndex(({ op }) => op === "store") + 1;
  }

  /** Gives the logits of the rows that are `wanted`. The others only fill the caches. */
  async pass(wanted: Row[], others: Row[]): Promise<Logits[]> {
    if (others.length > 0) await this.#machine.run(0, this.#tail, batchOf([...wanted, ...others]));
    if (wanted.length === 0) return [];
    await this.#machine.run(others.length > 0 ? this.#tail : 0, this.#end, batchOf(wanted));
    return this.#logitsOf(wanted.length);
  }

  #logitsOf(rows: number): Logits[] {
    const [machine, slot, pieceBytes] = [this.#machine, this.#logitsSlot, pieceDigestBytes(this.vocabulary)];
    let held: number | undefined;
    let best: Int32Array | undefined;
    let pieces: Uint8Array | undefined;
    const values = (row: number): Int32Array => {
      if (held !== row) machine.readRow(slot, row, this.#values);
      held = row;
      return this.#values;
    };
    return Array.from({ length: rows }, (_, row) => ({
      values: () => values(row),
      best: () => {
        best ??= machine.bestTokens?.(slot, rows);
        return best?.[row] ?? bestToken(values(row));
      },
      digest: () => {
        pieces ??= machine.digestPieces?.(slot, rows);
        return positionDigest(pieces?.subarray(row * pieceBytes, (row + 1) * pieceBytes) ?? pieceDigests(values(row)));
      },
    }));
  }
}
