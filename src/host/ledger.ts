import { closeSync, constants, fdatasyncSync, openSync, readSync, writeSync } from "node:fs";
import { join } from "node:path";
import { randomBytes } from "@noble/hashes/utils.js";
import { type Database, open, type RootDatabase } from "lmdb";
import type { Place } from "../audit/turn.ts";
import { messageOf, TallystickError } from "../contract/errors.ts";
import { decodeEnvelope, type Envelope, encodeEnvelope } from "../evidence/envelope.ts";
import { LEDGER_ID_BYTES, receiptIdOf } from "../evidence/statement.ts";
import { statOf, syncFolder } from "./files.ts";
import { privateFolder } from "./home.ts";

const FORMAT_VERSION = 1;

interface Entry {
  /** The receipt without its transcript. */
  signed: Uint8Array;
  /** Where the transcript lies in the file of transcripts. */
  start: number;
  length: number;
}

/**
 * Every turn's receipt, in order. LMDB holds the statements, and its write lock orders the processes that share a
 * home. Transcripts lie in a plain file, since they must be erasable and LMDB leaves deleted bytes in place.
 */
export class Ledger {
  readonly #folder: string;
  readonly #root: RootDatabase;
  readonly #about: Database<unknown, string>;
  readonly #entries: Database<Entry, number>;
  readonly #indices: Database<number, Uint8Array>;
  readonly #transcripts: number;

  static async open(home: string): Promise<Ledger> {
    const folder = await privateFolder(home, "ledger");
    const ledger = guarded(folder, () => new Ledger(folder));
    await syncFolder(folder);
    return ledger;
  }

  /** The latest receipt. It creates nothing. */
  static async last(home: string): Promise<Uint8Array | undefined> {
    if (!(await statOf(join(home, "ledger")))) return undefined;
    const ledger = await Ledger.open(home);
    try {
      return ledger.get(ledger.size - 1);
    } finally {
      await ledger.close();
    }
  }

  private constructor(folder: string) {
    this.#folder = folder;
    this.#transcripts = openSync(join(folder, "transcripts"), constants.O_RDWR | constants.O_CREAT, 0o600);
    // Without overlapping, a commit returns only once it is on the disk.
    this.#root = open({ path: join(folder, "statements.mdb"), overlappingSync: false });
    this.#about = this.#root.openDB({ name: "about" });
    this.#entries = this.#root.openDB({ name: "entries" });
    this.#indices = this.#root.openDB({ name: "indices", keyEncoding: "binary" });
    const version = this.#about.get("version") ?? FORMAT_VERSION;
    if (version !== FORMAT_VERSION) {
      throw new Error(`it has version ${version}, and this release reads version ${FORMAT_VERSION}`);
    }
  }

  get size(): number {
    const [last = -1] = this.#entries.getKeys({ reverse: true, limit: 1 });
    return last + 1;
  }

  append(sign: (place: Place) => Envelope): Envelope {
    return guarded(this.#folder, () => this.#root.transactionSync(() => this.#append(sign)));
  }

  /** The whole receipt. */
  get(index: number): Uint8Array | undefined {
    return guarded(this.#folder, () => {
      const entry = this.#entries.get(index);
      if (!entry) return undefined;
      const attachment = new Uint8Array(entry.length);
      if (readSync(this.#transcripts, attachment, 0, entry.length, entry.start) < entry.length) {
        throw new Error(`the transcript of receipt ${index} is cut short`);
      }
      return encodeEnvelope({ ...decodeEnvelope(entry.signed), attachment });
    });
  }

  indexOf(receiptId: Uint8Array): number | undefined {
    return this.#indices.get(receiptId);
  }

  async close(): Promise<void> {
    closeSync(this.#transcripts);
    await this.#root.close();
  }

  #append(sign: (place: Place) => Envelope): Envelope {
    const index = this.size;
    if (index === 0) {
      this.#about.putSync("version", FORMAT_VERSION);
      this.#about.putSync("id", randomBytes(LEDGER_ID_BYTES));
    }
    const envelope = sign({ ledger: this.#about.get("id") as Uint8Array, index });
    const { attachment, payload } = envelope;
    // Starting where the last entry ends overwrites what an append that died may have left.
    const previous = this.#entries.get(index - 1);
    const start = previous ? previous.start + previous.length : 0;
    for (let done = 0; done < attachment.length; ) {
      done += writeSync(this.#transcripts, attachment, done, attachment.length - done, start + done);
    }
    fdatasyncSync(this.#transcripts);
    const signed = encodeEnvelope({ ...envelope, attachment: new Uint8Array() });
    this.#entries.putSync(index, { signed, start, length: attachment.length });
    this.#indices.putSync(receiptIdOf(payload), index);
    return envelope;
  }
}

function guarded<Result>(folder: string, action: () => Result): Result {
  try {
    return action();
  } catch (cause) {
    if (cause instanceof TallystickError) throw cause;
    throw new TallystickError("storage", `cannot use the ledger in ${folder}: ${messageOf(cause)}`, { cause });
  }
}
