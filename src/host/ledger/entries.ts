// A ledger's index: for each receipt, where it lies and the Merkle hashes that it completes. All follows from the receipts.
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { bytesOf } from "../../contract/digest.ts";
import { TallystickError } from "../../contract/errors.ts";
import { Frontier, HASH_BYTES, pathRanges, type Range, rootFrom, splitHashes } from "../../contract/merkle.ts";
import { OpenFile } from "../open-file.ts";

const HEADER = Buffer.from("tallystick/entries/1\n");
/** An entry is found by the first four bytes of its receipt's id, or of its handle. */
export const KEYS = { id: 0, handle: 1 } as const;
/** A record: start (6) and length (4); for each key, its prefix (4) and `previous` plus one (6); the hashes; a CRC-32. */
const FIELD_BYTES = 30;
const CRC_BYTES = 4;
/** For each key, entries whose prefixes begin with the same two bytes form a list. `ids` has the latest of each, plus one. */
const LISTS = 2 * 2 ** 16;

export interface Entry {
  start: number;
  length: number;
  prefixes: number[];
  /** For each key, the entry before this one in its list, or -1. */
  previous: number[];
  /** Its leaf, and then each full subtree that ends with it. */
  hashes: Uint8Array[];
}

function listOf(prefix: number, key: number): number {
  return 2 * (prefix >>> 16) + key;
}

/** The first n leaves complete 2n - (the set bits of n) hashes. */
function offsetOf(index: number): number {
  let hashes = 2 * index;
  for (let rest = index; rest > 0; rest = Math.floor(rest / 2)) hashes -= rest % 2;
  return HEADER.length + (FIELD_BYTES + CRC_BYTES) * index + HASH_BYTES * hashes;
}

export function prefixOf(id: Uint8Array): number {
  return new DataView(id.buffer, id.byteOffset).getUint32(0);
}

export function damagedAt(folder: string, index: number, fault: string): TallystickError {
  return new TallystickError("storage", `the ledger in ${folder} is damaged at index ${index}: ${fault}`);
}

export class Entries {
  readonly #folder: string;
  readonly #records: OpenFile;
  readonly #ids: OpenFile;

  constructor(folder: string, mode: "read" | "write") {
    this.#folder = folder;
    this.#records = new OpenFile(join(folder, "entries"), mode);
    const header = this.#records.read(0, HEADER.length);
    if (!header.equals(HEADER.subarray(0, header.length))) {
      this.#records.close();
      throw damagedAt(folder, 0, `the file "entries" has another header; a later release may have written it`);
    }
    this.#ids = new OpenFile(join(folder, "ids"), mode);
  }

  /** The number of whole records. */
  get size(): number {
    const bytes = this.#records.size;
    let size = Math.max(0, Math.floor((bytes - HEADER.length) / (FIELD_BYTES + CRC_BYTES + 2 * HASH_BYTES)));
    while (offsetOf(size + 1) <= bytes) size++;
    return size;
  }

  get(index: number): Entry {
    const [start, end] = [offsetOf(index), offsetOf(index + 1)];
    const record = this.#records.read(start, end - start);
    const body = record.subarray(0, -CRC_BYTES);
    if (record.length < end - start || crc32(body, index % 2 ** 32) !== record.readUInt32LE(body.length)) {
      throw damagedAt(this.#folder, index, `its record is wrong; move the file "entries" away to have it rebuilt`);
    }
    return {
      start: body.readUIntLE(0, 6),
      length: body.readUInt32LE(6),
      prefixes: [10, 20].map((at) => body.readUInt32BE(at)),
      previous: [14, 24].map((at) => body.readUIntLE(at, 6) - 1),
      hashes: splitHashes(body.subarray(FIELD_BYTES)),
    };
  }

  rootOf(range: Range): Uint8Array {
    return rootFrom(range, ([start, end]) => {
      const height = Math.round(Math.log2(end - start));
      return 2 ** height === end - start ? this.get(end - 1).hashes[height] : undefined;
    });
  }

  /** The tree as it stands, ready to grow. */
  frontier(): Frontier {
    const { size } = this;
    const frontier = new Frontier();
    for (const range of pathRanges([0, size + 1], [size]).reverse())
      frontier.push(this.rootOf(range), range[1] - range[0]);
    return frontier;
  }

  /** The entries that have this prefix for this key, the latest first. */
  *find(prefix: number, key: number): Generator<number> {
    let index = this.#latest(listOf(prefix, key));
    while (index >= 0) {
      const { prefixes, previous } = this.get(index);
      if (prefixes[key] === prefix) yield index;
      index = previous[key];
    }
  }

  /** Adds the record after those of `tree`, which grows with it. */
  add(tree: Frontier, leaf: Uint8Array, { start, length, prefixes }: Omit<Entry, "previous" | "hashes">): void {
    const index = tree.size;
    const lists = prefixes.map(listOf);
    if (lists.some((list) => this.#latest(list) >= index)) this.#rebuildIds();
    const fields = Buffer.alloc(FIELD_BYTES);
    fields.writeUIntLE(start, 0, 6);
    fields.writeUInt32LE(length, 6);
    for (const [key, list] of lists.entries()) {
      fields.writeUInt32BE(prefixes[key], 10 + 10 * key);
      fields.writeUIntLE(this.#latest(list) + 1, 14 + 10 * key, 6);
    }
    const body = Buffer.concat([fields, ...tree.push(leaf)]);
    this.#records.write(offsetOf(index), Buffer.concat([body, bytesOf(Uint32Array.of(crc32(body, index % 2 ** 32)))]));
    for (const list of lists) this.#setLatest(list, index);
  }

  /** Completes what a writer that died may have left undone. */
  recover(): void {
    const { size } = this;
    if (this.#records.size < HEADER.length) this.#records.write(0, HEADER);
    if (this.#ids.size !== 8 * LISTS) this.#rebuildIds();
    for (const list of size === 0 ? [] : this.get(size - 1).prefixes.map(listOf)) {
      if (this.#latest(list) < size - 1) this.#setLatest(list, size - 1);
    }
  }

  /** Whether the lists are those that the first `size` records make, or go on from there. */
  checkIds(size: number): void {
    const expected = this.#scanIds(size, (index) => {
      throw damagedAt(this.#folder, index, `its link is wrong; move the file "entries" away to have it rebuilt`);
    });
    const stored = new Float64Array(Uint8Array.from(this.#ids.read(0, 8 * LISTS)).buffer);
    for (const [list, after] of expected.entries()) {
      let index = stored[list] - 1;
      while (index >= size && index < this.size) index = this.get(index).previous[list % 2];
      if (index === after - 1) continue;
      throw damagedAt(this.#folder, Math.max(0, after - 1), `the file "ids" is wrong; move it away to have it rebuilt`);
    }
  }

  sync(): void {
    this.#records.sync();
    this.#ids.sync();
  }

  close(): void {
    this.#records.close();
    this.#ids.close();
  }

  #latest(list: number): number {
    const bytes = this.#ids.read(8 * list, 8);
    return bytes.length < 8 ? -1 : bytes.readDoubleLE() - 1;
  }

  #setLatest(list: number, index: number): void {
    this.#ids.write(8 * list, bytesOf(Float64Array.of(index + 1)));
  }

  #scanIds(size: number, onWrongLink?: (index: number) => void): Float64Array {
    const lists = new Float64Array(LISTS);
    for (let index = 0; index < size; index++) {
      const { prefixes, previous } = this.get(index);
      for (const [key, list] of prefixes.map(listOf).entries()) {
        if (previous[key] !== lists[list] - 1) onWrongLink?.(index);
        lists[list] = index + 1;
      }
    }
    return lists;
  }

  /** The file is short until it is whole, so a rebuild that is cut off is done again. */
  #rebuildIds(): void {
    const lists = this.#scanIds(this.size);
    this.#ids.truncate(0);
    this.#ids.write(0, bytesOf(lists));
  }
}
