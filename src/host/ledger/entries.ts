// A ledger's index: for each receipt, where it lies and the Merkle hashes that it completes. All follows from the receipts.
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { bytesOf } from "../../contract/digest.ts";
import { TallystickError } from "../../contract/errors.ts";
import { Frontier, HASH_BYTES, pathRanges, type Range, rootFrom, splitHashes } from "../../contract/merkle.ts";
import { OpenFile } from "../open-file.ts";

const HEADER = Buffer.from("tallystick/entries/1\n");
/** A record: start (6), previous (6), length (4), the id's first bytes (4), the hashes, and a CRC-32 of all that (4). */
const FIELD_BYTES = 20;
const CRC_BYTES = 4;
/** Entries whose ids begin with the same two bytes form a list. The file `ids` has the latest of each, plus one. */
const LISTS = 2 ** 16;

export interface Entry {
  start: number;
  length: number;
  idPrefix: number;
  /** The entry before this one in its list, or -1. */
  previous: number;
  /** Its leaf, and then each full subtree that ends with it. */
  hashes: Uint8Array[];
}

/** The first n leaves complete 2n - (the set bits of n) hashes. */
function offsetOf(index: number): number {
  let hashes = 2 * index;
  for (let rest = index; rest > 0; rest = Math.floor(rest / 2)) hashes -= rest % 2;
  return HEADER.length + (FIELD_BYTES + CRC_BYTES) * index + HASH_BYTES * hashes;
}

export function idPrefixOf(id: Uint8Array): number {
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
      previous: body.readUIntLE(6, 6) - 1,
      length: body.readUInt32LE(12),
      idPrefix: body.readUInt32BE(16),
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

  /** The entries whose ids begin with these four bytes, the latest first. */
  *find(idPrefix: number): Generator<number> {
    let index = this.#latest(idPrefix);
    while (index >= 0) {
      const entry = this.get(index);
      if (entry.idPrefix === idPrefix) yield index;
      index = entry.previous;
    }
  }

  /** Adds the record after those of `tree`, which grows with it. */
  add(tree: Frontier, leaf: Uint8Array, { start, length, idPrefix }: Omit<Entry, "previous" | "hashes">): void {
    const index = tree.size;
    if (this.#latest(idPrefix) >= index) this.#rebuildIds();
    const fields = Buffer.alloc(FIELD_BYTES);
    fields.writeUIntLE(start, 0, 6);
    fields.writeUIntLE(this.#latest(idPrefix) + 1, 6, 6);
    fields.writeUInt32LE(length, 12);
    fields.writeUInt32BE(idPrefix, 16);
    const body = Buffer.concat([fields, ...tree.push(leaf)]);
    this.#records.write(offsetOf(index), Buffer.concat([body, bytesOf(Uint32Array.of(crc32(body, index % 2 ** 32)))]));
    this.#setLatest(idPrefix, index);
  }

  /** Completes what a writer that died may have left undone. */
  recover(): void {
    const { size } = this;
    if (this.#records.size < HEADER.length) this.#records.write(0, HEADER);
    if (this.#ids.size !== 8 * LISTS) this.#rebuildIds();
    if (size === 0) return;
    const { idPrefix } = this.get(size - 1);
    if (this.#latest(idPrefix) < size - 1) this.#setLatest(idPrefix, size - 1);
  }

  /** Whether the lists are those that the first `size` records make, or go on from there. */
  checkIds(size: number): void {
    const expected = this.#scanIds(size, (index, previous, entry) => {
      if (entry.previous !== previous)
        throw damagedAt(this.#folder, index, `its link is wrong; move the file "entries" away to have it rebuilt`);
    });
    for (const [list, after] of expected.entries()) {
      let index = this.#latest(list * LISTS);
      while (index >= size && index < this.size) index = this.get(index).previous;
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

  #latest(idPrefix: number): number {
    const bytes = this.#ids.read(8 * (idPrefix >>> 16), 8);
    return bytes.length < 8 ? -1 : bytes.readDoubleLE() - 1;
  }

  #setLatest(idPrefix: number, index: number): void {
    this.#ids.write(8 * (idPrefix >>> 16), bytesOf(Float64Array.of(index + 1)));
  }

  #scanIds(size: number, visit?: (index: number, previous: number, entry: Entry) => void): Float64Array {
    const lists = new Float64Array(LISTS);
    for (let index = 0; index < size; index++) {
      const entry = this.get(index);
      visit?.(index, lists[entry.idPrefix >>> 16] - 1, entry);
      lists[entry.idPrefix >>> 16] = index + 1;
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
