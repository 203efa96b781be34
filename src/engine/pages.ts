import type { Program } from "../contract/program.ts";
import { remember } from "../contract/remember.ts";
import { type Batch, type Machine, PAGE_POSITIONS, storedWidth } from "./backend.ts";

/** Hands out the numbers of one pool's KV pages. A freed number is reused first, so memory follows the peak need. */
export class PagePool {
  readonly window: number;
  readonly #free: number[] = [];
  /** For each page, how many hold it. */
  readonly #holders: number[] = [];

  constructor(window: number) {
    this.window = window;
  }

  get inUse(): number {
    return this.#holders.length - this.#free.length;
  }

  take(): number {
    const page = this.#free.pop() ?? this.#holders.length;
    this.#holders[page] = 1;
    return page;
  }

  share(page: number): number {
    this.#holders[page]++;
    return page;
  }

  release(page: number): void {
    if (--this.#holders[page] === 0) this.#free.push(page);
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

  /** Takes a full page that another sequence stored as its next. */
  adopt(page: number): void {
    this.pages.push(this.#pool.share(page));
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

/** What a cache keeps for these rows of a batch. */
export function readStored(
  machine: Machine,
  program: Program,
  cache: number,
  batch: Batch,
  rows: Iterable<number>,
): Int32Array[] {
  const shape = program.caches[cache];
  const width = storedWidth(shape);
  const pages = new Map<number, Int32Array>();
  return Array.from(rows, (row) => {
    const position = batch.positions[row];
    const table = batch.tables[row * program.poolWindows.length + shape.pool];
    const page = batch.pages[table + Math.floor(position / PAGE_POSITIONS)];
    const start = (position % PAGE_POSITIONS) * width;
    return remember(pages, page, () => machine.readPage(cache, page)).subarray(start, start + width);
  });
}

/** A window can straddle this many more pages than it fills, while a batch moves through it. */
const WINDOW_SLACK = 9;

/** About the most memory that a sequence of this length holds in KV pages. */
export function cacheBytes({ caches, poolWindows }: Program, positions: number): number {
  const pagesIn = (pool: number): number =>
    Math.min(Math.ceil(positions / PAGE_POSITIONS), Math.ceil(poolWindows[pool] / PAGE_POSITIONS) + WINDOW_SLACK);
  return caches.reduce((sum, cache) => sum + 2 * PAGE_POSITIONS * storedWidth(cache) * pagesIn(cache.pool), 0);
}
