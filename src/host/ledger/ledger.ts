import { join } from "node:path";
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import { messageOf } from "../../contract/errors.ts";
import { consistencyRanges, Frontier, pathRanges, type Range } from "../../contract/merkle.ts";
import type { LedgerHead } from "../../evidence/checkpoint.ts";
import {
  type Envelope,
  encodeEnvelope,
  expectEnvelope,
  HEADER_BYTES,
  isSigned,
  KIND,
  MAGIC,
  readFrame,
  startsWithMagic,
} from "../../evidence/envelope.ts";
import { type Log, leafOf, placeFault } from "../../evidence/excerpt.ts";
import { tagOf } from "../../evidence/handle.ts";
import { isRefusal, Refuted } from "../../evidence/refusal.ts";
import { decodeStatement, receiptIdOf } from "../../evidence/statement.ts";
import { matchTranscript, SALT_BYTES } from "../../evidence/transcript.ts";
import { OpenFile } from "../open-file.ts";
import { damagedAt, Entries, KEYS, prefixOf } from "./entries.ts";

const ERASED = new Uint8Array(SALT_BYTES);

/**
 * One Merkle log. The file `receipts` has them back to back, and an erased transcript is zeros. A receipt is on the
 * disk before its entry is written, so any crash leaves only a tail to complete or drop. Writers hold the home's lock.
 */
export class Ledger implements Log {
  readonly id: Uint8Array;
  readonly #folder: string;
  readonly #receipts: OpenFile;
  readonly #entries: Entries;

  constructor(parent: string, id: Uint8Array, mode: "read" | "write") {
    this.id = id;
    this.#folder = join(parent, bytesToHex(id));
    this.#entries = new Entries(this.#folder, mode);
    this.#receipts = new OpenFile(join(this.#folder, "receipts"), mode);
  }

  get size(): number {
    return this.#entries.size;
  }

  rootOf(range: Range): Uint8Array {
    return this.#entries.rootOf(range);
  }

  head(size = this.size): LedgerHead {
    return { ledger: this.id, size, root: this.rootOf([0, size]) };
  }

  /** Whether this ledger once stood so. */
  extends({ ledger, size, root }: LedgerHead): boolean {
    return equalBytes(ledger, this.id) && size <= this.size && equalBytes(this.rootOf([0, size]), root);
  }

  holds(receipt: Envelope, index: number): boolean {
    return index < this.size && equalBytes(this.#entries.get(index).hashes[0], leafOf(receipt));
  }

  /** The very receipt that was stored, less its transcript if that is erased. */
  receipt(index: number): Envelope {
    const read = (): Envelope => this.#stored(index, (bytes) => this.#open(bytes, index));
    try {
      return read();
    } catch {
      // Another process may have been erasing it just then.
      return read();
    }
  }

  /** The receipts whose ids begin with these 8 or more hex digits, the latest first. */
  find(digits: string): Envelope[] {
    const candidates = this.#withPrefix(hexToBytes(digits.slice(0, 8)), KEYS.id);
    return candidates.filter(({ payload }) => bytesToHex(receiptIdOf(payload)).startsWith(digits));
  }

  /** The receipts whose handles have this tag, the latest first. */
  findTagged(tag: Uint8Array): Envelope[] {
    const candidates = this.#withPrefix(tag, KEYS.handle);
    return candidates.filter(({ payload }) => equalBytes(tagOf(decodeStatement(payload)) ?? new Uint8Array(), tag));
  }

  /** These two are the roots of RFC 9162's proofs. */
  inclusionProof(index: number, size: number): Uint8Array[] {
    return pathRanges([0, size], [index]).map((range) => this.rootOf(range));
  }

  consistencyProof(oldSize: number, size: number): Uint8Array[] {
    return consistencyRanges(oldSize, size).map((range) => this.rootOf(range));
  }

  /** Returns once they are on the disk. If they cannot be written, none is left there. */
  append(receipts: Envelope[]): void {
    const tree = this.#entries.frontier();
    const encoded = receipts.map(encodeEnvelope);
    let start = this.#end();
    try {
      this.#receipts.write(start, Buffer.concat(encoded));
      this.#receipts.sync();
      for (const [at, receipt] of receipts.entries()) start = this.#addEntry(tree, receipt, start, encoded[at].length);
    } catch (error) {
      this.#receipts.truncate(this.#end());
      throw error;
    }
    this.#entries.sync();
  }

  /** Gives entries to the whole receipts that have none, and drops a last one that was never finished. */
  recover(): void {
    this.#entries.recover();
    let start = this.#end();
    const fileBytes = this.#receipts.size;
    if (start > fileBytes)
      throw damagedAt(this.#folder, this.#firstPast(fileBytes), `the file "receipts" is cut short`);
    if (start === fileBytes) return;
    this.#receipts.sync();
    const tree = this.#entries.frontier();
    for (let found = this.#wholeAt(start, tree.size); found; found = this.#wholeAt(start, tree.size)) {
      start = this.#addEntry(tree, found.receipt, start, found.length);
    }
    if (!this.#isUnfinished(start, fileBytes)) {
      const remedy = `if power failed while it was written, nobody got it, and "receipts" may be cut to ${start} bytes`;
      throw damagedAt(this.#folder, tree.size, `the receipt cannot be read; ${remedy}`);
    }
    this.#receipts.truncate(start);
    this.sync();
  }

  /** Overwrites a transcript, from its salt on, unless its time is `beforeMs` or later. True if it did. Call `sync` next. */
  erase(index: number, beforeMs = Number.POSITIVE_INFINITY): boolean {
    // The transcript itself may be damaged, and must go all the same.
    const { attachment, payload } = this.#stored(index, (bytes) => expectEnvelope(bytes, KIND.receipt));
    if (attachment.every((byte) => byte === 0) || decodeStatement(payload).timeMs >= beforeMs) return false;
    this.#receipts.write(this.#end(index + 1) - attachment.length, new Uint8Array(attachment.length));
    return true;
  }

  /** Reads the first `size` receipts, and works out every hash again. Yields each index. */
  *check(size: number): Generator<number> {
    const tree = new Frontier();
    for (let index = 0; index < size; index++) {
      const receipt = this.receipt(index);
      if (!isSigned(receipt)) throw damagedAt(this.#folder, index, "its signature does not hold");
      const { hashes } = this.#entries.get(index);
      if (!tree.push(hashes[0]).every((hash, height) => equalBytes(hash, hashes[height]))) {
        throw damagedAt(this.#folder, index, "the tree does not follow from the receipts");
      }
      yield index;
    }
    this.#entries.checkIds(size);
  }

  sync(): void {
    this.#receipts.sync();
    this.#entries.sync();
  }

  close(): void {
    this.#receipts.close();
    this.#entries.close();
  }

  #stored(index: number, decode: (bytes: Uint8Array) => Envelope): Envelope {
    const { start, length } = this.#entries.get(index);
    const receipt = this.#guarded(index, () => decode(this.#receipts.read(start, length)));
    if (this.holds(receipt, index)) return receipt;
    throw damagedAt(this.#folder, index, "the receipt does not have its hash");
  }

  #withPrefix(name: Uint8Array, key: number): Envelope[] {
    return [...this.#entries.find(prefixOf(name), key)].map((index) => this.receipt(index));
  }

  #end(size = this.size): number {
    if (size === 0) return 0;
    const { start, length } = this.#entries.get(size - 1);
    return start + length;
  }

  #firstPast(fileBytes: number): number {
    let index = this.size - 1;
    while (this.#end(index) > fileBytes) index--;
    return index;
  }

  /** Returns where the next receipt starts. */
  #addEntry(tree: Frontier, receipt: Envelope, start: number, length: number): number {
    const id = receiptIdOf(receipt.payload);
    const prefixes = [id, tagOf(decodeStatement(receipt.payload)) ?? id].map(prefixOf);
    this.#entries.add(tree, leafOf(receipt), { start, length, prefixes });
    return start + length;
  }

  /** Only what is plainly the beginning of one receipt may be dropped. Anything else may have been handed out. */
  #isUnfinished(start: number, end: number): boolean {
    const header = this.#receipts.read(start, HEADER_BYTES);
    if (header.length < HEADER_BYTES) return header.length === 0 || startsWithMagic(header);
    const { kind, bytes } = this.#guarded(this.size, () => readFrame(header, 0));
    return (
      kind === KIND.receipt &&
      bytes > end - start &&
      !this.#receipts.read(start, end - start).includes(Buffer.from(MAGIC), 1)
    );
  }

  #wholeAt(start: number, index: number): { receipt: Envelope; length: number } | undefined {
    try {
      const { bytes: length } = readFrame(this.#receipts.read(start, HEADER_BYTES), start);
      const receipt = this.#open(this.#receipts.read(start, length), index);
      return isSigned(receipt) ? { receipt, length } : undefined;
    } catch (error) {
      if (isRefusal(error) && error.code !== "newer-format") return undefined;
      throw damagedAt(this.#folder, index, messageOf(error));
    }
  }

  #open(bytes: Uint8Array, index: number): Envelope {
    const receipt = expectEnvelope(bytes, KIND.receipt);
    const statement = decodeStatement(receipt.payload);
    const fault = placeFault(statement, this.id, index);
    if (fault) throw new Refuted("ledger", "file", `it ${fault}`);
    const { attachment } = receipt;
    if (attachment.length === 0 || equalBytes(attachment.subarray(0, SALT_BYTES), ERASED)) {
      return { ...receipt, attachment: new Uint8Array() };
    }
    matchTranscript(attachment, statement, 0);
    return receipt;
  }

  #guarded<Result>(index: number, read: () => Result): Result {
    try {
      return read();
    } catch (error) {
      throw isRefusal(error) ? damagedAt(this.#folder, index, error.message.replace(" at byte 0", "")) : error;
    }
  }
}
