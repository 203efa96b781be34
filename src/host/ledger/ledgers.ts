import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { bytesToHex, hexToBytes, randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import type { Place } from "../../audit/turn.ts";
import { TallystickError } from "../../contract/errors.ts";
import type { Range } from "../../contract/merkle.ts";
import { type Checkpoint, type LedgerHead, type SavedCheckpoint, signCheckpoint } from "../../evidence/checkpoint.ts";
import type { Envelope } from "../../evidence/envelope.ts";
import { type Excerpt, endOf, writeExcerpt } from "../../evidence/excerpt.ts";
import type { Signer } from "../../evidence/keys.ts";
import { decodeStatement, LEDGER_ID_BYTES } from "../../evidence/statement.ts";
import { syncFolder, writePieces } from "../files.ts";
import { privateFolder } from "../home.ts";
import { withLock } from "../lock.ts";
import { Ledger } from "./ledger.ts";

/** The lock is let go after this many, so that turns go on during a long erase. */
const ERASE_BATCH = 1024;
const ID = /^[0-9a-f]{32}$/;

/** A home's ledgers, a folder each. The file `current` names the one that takes new turns; a restore starts another. */
export class Ledgers {
  readonly #home: string;
  readonly #folder: string;

  constructor(home: string) {
    this.#home = home;
    this.#folder = join(home, "ledger");
  }

  get ids(): Uint8Array[] {
    const names = existsSync(this.#folder) ? readdirSync(this.#folder) : [];
    return names
      .filter((name) => ID.test(name) && this.has(hexToBytes(name)))
      .sort()
      .map(hexToBytes);
  }

  get currentId(): Uint8Array | undefined {
    const path = join(this.#folder, "current");
    if (!existsSync(path)) return undefined;
    const name = readFileSync(path, "latin1").trim();
    if (ID.test(name) && this.has(hexToBytes(name))) return hexToBytes(name);
    const remedy = "restore its folder, or move that file away to start a new ledger";
    throw new TallystickError(
      "storage",
      `the ledger is damaged at index 0: ${path} names none that is here; ${remedy}`,
    );
  }

  has(id: Uint8Array): boolean {
    return existsSync(join(this.#folder, bytesToHex(id), "receipts"));
  }

  /** The ledger whose id begins with these digits, or else the current one. */
  choose(digits?: string): Uint8Array {
    const matches =
      digits === undefined
        ? [this.currentId]
        : this.ids.filter((id) => bytesToHex(id).startsWith(digits.toLowerCase()));
    if (matches.length === 1 && matches[0]) return matches[0];
    if (digits === undefined)
      throw new TallystickError("bad-input", `there is no ledger yet: no turn has been run in ${this.#home}`);
    const known = this.ids.map(bytesToHex).join(", ") || "none";
    throw new TallystickError("bad-input", `--ledger must begin exactly one of the ids here: ${known}`);
  }

  /** It takes no lock and writes nothing. The caller closes it. */
  open(id: Uint8Array): Ledger {
    return new Ledger(this.#folder, id, "read");
  }

  read<Result>(id: Uint8Array, use: (ledger: Ledger) => Result): Result {
    const ledger = this.open(id);
    try {
      return use(ledger);
    } finally {
      ledger.close();
    }
  }

  /** `name` is `last`, an index, or 8 or more digits of a receipt's id. An id is looked for in every ledger. */
  locate<Result>(name: string, use: (found: { ledger: Ledger; index: number }) => Result, digits?: string): Result {
    const { ledger: id, index } = name === "last" ? this.#last(digits) : this.#named(name, digits);
    return this.read(id, (ledger) => use({ ledger, index }));
  }

  /** Its size and root, once all of it is surely on the disk. */
  head(id: Uint8Array): Promise<LedgerHead> {
    return this.write((ledger) => {
      ledger.sync();
      return ledger.head();
    }, id);
  }

  async checkpoint(id: Uint8Array, signer: Signer): Promise<Checkpoint> {
    return signCheckpoint(await this.head(id), signer);
  }

  /** With `oldSize`, the checkpoint gets the proof that it extends its ledger as it was then. */
  withConsistency(checkpoint: Checkpoint, oldSize?: number): SavedCheckpoint {
    if (oldSize === undefined) return { checkpoint };
    const path = this.read(checkpoint.ledger, (ledger) => ledger.consistencyProof(oldSize, checkpoint.size));
    return { checkpoint, since: { size: oldSize, path } };
  }

  /** Excerpts as they are handed out, after the signer's successions. `report` counts the receipts of each. */
  *export(
    { lineage }: Signer,
    excerpts: Excerpt[],
    report?: (done: number, total: number) => void,
  ): Generator<Uint8Array> {
    yield* lineage;
    for (const excerpt of excerpts) {
      const ledger = this.open(excerpt.checkpoint.ledger);
      const receipt = (index: number): Envelope => {
        report?.(index + 1 - excerpt.first, endOf(excerpt) - excerpt.first);
        return ledger.receipt(index);
      };
      try {
        yield* writeExcerpt({ receipt, rootOf: (range) => ledger.rootOf(range) }, excerpt);
      } finally {
        ledger.close();
      }
    }
  }

  /** Lends a ledger, recovered and under the lock. It is the current one unless named, and is created if need be. */
  async write<Result>(use: (ledger: Ledger) => Result, id?: Uint8Array): Promise<Result> {
    return this.#locked(async () => {
      if (id && !this.has(id)) await this.#create(id);
      const ledger = new Ledger(this.#folder, id ?? this.currentId ?? (await this.#start()), "write");
      try {
        ledger.recover();
        return use(ledger);
      } finally {
        ledger.close();
      }
    });
  }

  /** Has the receipt signed for the next free place, and resolves once it is durable there. */
  append(sign: (place: Place) => Envelope): Promise<Envelope> {
    return this.write((ledger) => {
      const receipt = sign({ ledger: ledger.id, index: ledger.size });
      ledger.append([receipt]);
      return receipt;
    });
  }

  /** Erases these receipts' transcripts, unless their time is `beforeMs` or later. Yields the count after each batch. */
  async *erase(
    id: Uint8Array,
    [first, end]: Range,
    beforeMs?: number,
  ): AsyncGenerator<{ erased: number; reached: number }> {
    for (let start = first; start < end; start += ERASE_BATCH) {
      const reached = Math.min(end, start + ERASE_BATCH);
      yield this.write((ledger) => {
        let erased = 0;
        for (let index = start; index < reached; index++) erased += Number(ledger.erase(index, beforeMs));
        ledger.sync();
        return { erased, reached };
      }, id);
    }
  }

  /** The receipts that `search` finds, by default in any ledger. */
  find(search: (ledger: Ledger) => Envelope[], ids = this.ids): Envelope[] {
    return ids.flatMap((id) => this.read(id, search));
  }

  /** New turns go to a new ledger from now on. */
  startAfresh(): Promise<Uint8Array> {
    return this.#locked(() => this.#start());
  }

  #last(digits?: string): Place {
    const ledger = digits === undefined ? this.currentId : this.choose(digits);
    const size = ledger ? this.#sizeOf(ledger) : 0;
    if (ledger && size > 0) return { ledger, index: size - 1 };
    throw new TallystickError("bad-input", `there is no last receipt: the current ledger of ${this.#home} has no turn`);
  }

  /** Eight or more decimal digits can be an index and an id at once. */
  #named(name: string, digits?: string): Place {
    const refuse = (fault: string): never => {
      throw new TallystickError("bad-input", fault);
    };
    const [isId, isIndex] = [/^[0-9a-f]{8,64}$/i.test(name), /^\d{1,15}$/.test(name)];
    if (!isId && !isIndex) refuse(`"${name}" is not "last", an index, or 8 or more digits of a receipt's id`);
    const places = [
      ...(isId ? this.#withId(name.toLowerCase(), digits) : []),
      ...(isIndex ? this.#atIndex(Number(name), digits) : []),
    ];
    if (places.length > 1) refuse(`${name} could mean several receipts; give more digits of the id`);
    return places[0] ?? refuse(`there is no receipt ${name} in ${this.#folder}`);
  }

  #withId(id: string, digits?: string): Place[] {
    const searched = digits === undefined ? this.ids : [this.choose(digits)];
    return this.find((ledger) => ledger.find(id), searched).map(({ payload }) => decodeStatement(payload));
  }

  #atIndex(index: number, digits?: string): Place[] {
    const ledger = this.choose(digits);
    return index < this.#sizeOf(ledger) ? [{ ledger, index }] : [];
  }

  #sizeOf(id: Uint8Array): number {
    return this.read(id, ({ size }) => size);
  }

  async #locked<Result>(action: () => Promise<Result>): Promise<Result> {
    return withLock(join(await privateFolder(this.#home, "ledger"), "lock"), action);
  }

  async #start(): Promise<Uint8Array> {
    const id = randomBytes(LEDGER_ID_BYTES);
    await this.#create(id);
    await writePieces(join(this.#folder, "current"), [utf8ToBytes(`${bytesToHex(id)}\n`)]);
    return id;
  }

  async #create(id: Uint8Array): Promise<void> {
    const folder = await privateFolder(this.#folder, bytesToHex(id));
    new Ledger(this.#folder, id, "write").close();
    for (const created of [folder, this.#folder, this.#home]) await syncFolder(created);
  }
}
