import { type Batch, PAGE_POSITIONS } from "./backend.ts";

/** Hands out the numbers of one pool's KV pages. A freed number is reused first, so memory follows the peak need. */
export class PagePool {
  readonly window: number;
  readonly #free: number[] = [];
  #created = 0;

  constructor(window: number) {
    this.window = window;
  }

  get inUse(): number {
    return this.#created - this.#free.length;
  }

  take(): number {
    return this.#free.pop() ?? this.#created++;
  }

  release(page: number): void {
    this.#free.push(page);
  }
}

/** One sequence's pages in one pool. */
export class PageTable {
  readonly pages: number[] = [];
  readonly #pool: PagePool;
  #released = 0;

  constructor(pool: PagePool) {
    this.#pool = pool;
  }

  /** Holds pages for positions `start` up to `end` and for all that they can see, and lets go of those behind. */
  cover(start: number, end: number): void {
    this.#releaseBefore(Math.floor((start - this.#pool.window + 1) / PAGE_POSITIONS));
    while (this.pages.length * PAGE_POSITIONS < end) this.pages.push(this.#pool.take());
  }

  release(): void {
    this.#releaseBefore(this.pages.length);
  }

  #releaseBefore(block: number): void {
    while (this.#released < block) this.#pool.release(this.pages[this.#released++]);
  }
}

export interface Row {
  token: number;
  position: number;
  /** The sequence's table in each pool. */
  tables: PageTable[];
}

export function batchOf(rows: Row[]): Batch {
  const offsets = new Map<PageTable, number>();
  let length = 0;
  const tables = rows.flatMap((row) => row.tables);
  for (const table of new Set(tables)) {
    offsets.set(table, length);
    length += table.pages.length;
  }
  const pages = new Int32Array(length);
  for (const [table, offset] of offsets) pages.set(table.pages, offset);
  return {
    tokens: Int32Array.from(rows, (row) => row.token),
    positions: Int32Array.from(rows, (row) => row.position),
    tables: Int32Array.from(tables, (table) => offsets.get(table) as number),
    pages,
  };
}
