import { type Batch, PAGE_POSITIONS } from "../../src/engine/backend.ts";
import type { Row } from "../oracle/plan.ts";
import { type Random, times } from "./random.ts";

/** Stands in the tables for pages that are behind the window, which a back end must not read. */
const MEANINGLESS = [-1, 0, 2 ** 31 - 1];

const pageOf = (position: number): number => Math.floor(Math.max(position, 0) / PAGE_POSITIONS);

/** Hands out page numbers in no order, and reuses each as soon as it may, so that pages hold stale positions. */
class Pool {
  readonly #window: number;
  readonly #random: Random;
  readonly #held = new Map<number, Map<number, number>>();
  #free: number[] = [];
  #count = 0;

  constructor(window: number, random: Random) {
    this.#window = window;
    this.#random = random;
  }

  table(sequence: number, positions: number[]): number[] {
    this.release(sequence, pageOf(Math.min(...positions) - this.#window + 1));
    const held = this.#held.get(sequence) ?? new Map<number, number>();
    this.#held.set(sequence, held);
    for (const index of positions.map(pageOf)) held.set(index, held.get(index) ?? this.#take());
    const meaningless = this.#random.pick(MEANINGLESS);
    return times(pageOf(Math.max(...positions)) + 1, (index) => held.get(index) ?? meaningless);
  }

  release(sequence: number, before: number): void {
    const held = this.#held.get(sequence);
    for (const [index, page] of held ?? []) {
      if (index < before && held?.delete(index)) this.#free.push(page);
    }
  }

  #take(): number {
    if (this.#free.length === 0) this.#free = this.#random.shuffled(times(4, () => this.#count++));
    return this.#free.pop() as number;
  }
}

/** The batches for successive lists of rows. A sequence gives up its pages after the last list that has it. */
export function paginate(lists: Row[][], poolWindows: number[], random: Random): Batch[] {
  const pools = poolWindows.map((window) => new Pool(window, random));
  return lists.map((rows, index) => {
    const sequences = [...new Set(rows.map(({ sequence }) => sequence))];
    const starts = new Map<number, number[]>();
    let pages: number[] = [];
    for (const sequence of sequences) {
      const positions = rows.filter((row) => row.sequence === sequence).map(({ position }) => position);
      starts.set(sequence, []);
      for (const pool of pools) {
        starts.get(sequence)?.push(pages.length);
        pages = pages.concat(pool.table(sequence, positions));
      }
    }
    const later = new Set(lists.slice(index + 1).flatMap((list) => list.map(({ sequence }) => sequence)));
    for (const sequence of sequences.filter((sequence) => !later.has(sequence))) {
      for (const pool of pools) pool.release(sequence, Number.POSITIVE_INFINITY);
    }
    return {
      tokens: Int32Array.from(rows, ({ token }) => token),
      positions: Int32Array.from(rows, ({ position }) => position),
      tables: Int32Array.from(rows.flatMap(({ sequence }) => starts.get(sequence) ?? [])),
      pages: Int32Array.from(pages),
    };
  });
}
