import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../contract/digest.ts";
import type { Program } from "../contract/program.ts";
import { totalBytes } from "../contract/tensor.ts";
import { PAGE_POSITIONS } from "./backend.ts";
import { cacheBytes, type PagePool, type PageTable } from "./pages.ts";

const MiB = 2 ** 20;

/** A sequence, as far as the cache needs to know it. */
export interface Prefix {
  readonly scope: string;
  readonly tokens: number[];
  readonly tables: PageTable[];
  /** For each whole page so far, a digest of the scope and of every token up to its end. */
  readonly keys: string[];
}

/** Keeps the KV pages of recent sequences for others that begin alike. Sums are exact, so that changes no byte. */
export class PrefixCache {
  readonly #pools: PagePool[];
  readonly #capacity: number;
  /** A page of each pool, by key; the least recently used first. */
  readonly #pages = new Map<string, number[]>();

  /** By default it takes half as much memory as the weights, within 128 MiB and 1 GiB: some thousands of positions. */
  constructor(program: Program, pools: PagePool[], mostBytes?: number) {
    const pageBytes = cacheBytes(program, 1);
    const bytes = mostBytes ?? Math.min(Math.max(totalBytes(program.tensors) / 2, 128 * MiB), 1024 * MiB);
    this.#pools = pools;
    this.#capacity = pageBytes === 0 ? 0 : Math.floor(bytes / pageBytes);
  }

  /** Gives a sequence the kept pages that follow position `start` and end by `end`. Returns where they end. */
  lend(prefix: Prefix, start: number, end: number): number {
    let reached = start;
    for (; reached % PAGE_POSITIONS === 0 && reached + PAGE_POSITIONS <= end; reached += PAGE_POSITIONS) {
      const key = keyOf(prefix, reached / PAGE_POSITIONS);
      if (!this.#touch(key)) break;
      for (const [pool, page] of (this.#pages.get(key) as number[]).entries()) prefix.tables[pool].adopt(page);
    }
    return reached;
  }

  /** Keeps the pages that positions `start` up to `end` complete. Later rows of the same batch may already read them. */
  keep(prefix: Prefix, start: number, end: number): void {
    const last = Math.min(Math.floor(end / PAGE_POSITIONS), this.#capacity);
    for (let block = Math.floor(start / PAGE_POSITIONS); block < last; block++) {
      const key = keyOf(prefix, block);
      if (this.#touch(key)) continue;
      this.#shrinkTo(this.#capacity - 1);
      this.#pages.set(
        key,
        prefix.tables.map(({ pages }, pool) => this.#pools[pool].share(pages[block])),
      );
    }
  }

  /** A page is of no use without those before it, so a sequence's last pages are the first to go. */
  retire({ keys }: Prefix): void {
    for (const key of keys.toReversed()) this.#touch(key);
  }

  clear(): void {
    this.#shrinkTo(0);
  }

  #touch(key: string): boolean {
    const pages = this.#pages.get(key);
    this.#pages.delete(key);
    if (pages) this.#pages.set(key, pages);
    return pages !== undefined;
  }

  #shrinkTo(size: number): void {
    for (const [key, pages] of this.#pages) {
      if (this.#pages.size <= size) return;
      for (const [pool, page] of pages.entries()) this.#pools[pool].release(page);
      this.#pages.delete(key);
    }
  }
}

function keyOf({ scope, tokens, keys }: Prefix, block: number): string {
  for (let next = keys.length; next <= block; next++) {
    const page = tokens.slice(next * PAGE_POSITIONS, (next + 1) * PAGE_POSITIONS);
    keys.push(bytesToHex(sha256(utf8ToBytes(JSON.stringify([scope, keys[next - 1], page])))));
  }
  return keys[block];
}
