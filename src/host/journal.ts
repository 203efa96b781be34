// Keeps an audit's replays until it ends, so that one which is cut off can resume.
import { hash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import type { Replayed } from "../audit/verify/findings.ts";
import type { Receipt, Replayer } from "../audit/verify/verifier.ts";
import { messageOf } from "../contract/errors.ts";
import { receiptIdOf } from "../evidence/statement.ts";
import { OpenFile } from "./open-file.ts";
import { decryptFor, encryptFor } from "./salted.ts";
import { Tape, TapeTable } from "./scratch.ts";

/** An audit that ends sooner leaves no trace in the home. */
const QUIET_MS = 1000;
const SEED_KEY = new Uint8Array(32);

export interface JournalOptions {
  home: string;
  /** What tells this audit from others. */
  identity: unknown;
  resume?: boolean;
  /** Whether a kept result still counts, since its worker may have been revoked. */
  isCredible(earlier: Replayed): boolean;
  notify(message: string): void;
}

/** Only replays that verified are kept. Every other check is made again, so a signer revoked meanwhile counts. */
export class Journal implements Replayer {
  /** Draws the sample, so that a resumed audit has the same one. */
  readonly seed: Uint8Array;
  readonly #replayer: Replayer;
  readonly #path: string;
  readonly #tape: Tape;
  readonly #table: TapeTable;
  readonly #isCredible: JournalOptions["isCredible"];
  readonly #notify: JournalOptions["notify"];
  readonly #dueMs: number;
  #isBroken = false;

  constructor(replayer: Replayer, { home, identity, resume, isCredible, notify }: JournalOptions) {
    const path = join(home, "audits", hash("sha256", JSON.stringify(identity)));
    const create = (): OpenFile => {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      rmSync(path, { force: true });
      return new OpenFile(path, "write");
    };
    this.#tape = new Tape(create, resume && existsSync(path) ? new OpenFile(path, "write") : undefined);
    this.#table = new TapeTable(this.#tape);
    this.seed = this.#table.get(SEED_KEY) ?? randomBytes(32);
    this.#table.set(SEED_KEY, this.seed);
    this.#replayer = replayer;
    this.#path = path;
    this.#isCredible = isCredible;
    this.#notify = notify;
    this.#dueMs = resume ? 0 : performance.now() + QUIET_MS;
  }

  async replay(receipt: Receipt): Promise<Replayed> {
    const { envelope } = receipt;
    const id = receiptIdOf(envelope.payload);
    // They are too large to keep.
    if (receipt.needsLogprobs) return this.#replayer.replay(receipt);
    const kept = this.#table.get(id);
    const earlier = JSON.parse(String((kept && decryptFor(envelope, kept)) ?? null));
    if (earlier && this.#isCredible(earlier))
      return { ...earlier, logitsDigest: hexToBytes(earlier.logitsDigest), replayMs: 0, resumed: true };
    const replayed = await this.#replayer.replay(receipt);
    const text = JSON.stringify({ ...replayed, logitsDigest: bytesToHex(replayed.logitsDigest) });
    this.#keep(id, encryptFor(envelope, Buffer.from(text)));
    return replayed;
  }

  /** The audit has ended, so the next one starts afresh, with another sample. */
  discard(): void {
    if (!this.#isBroken && existsSync(this.#path)) rmSync(this.#path, { force: true });
  }

  close(): Promise<void> {
    this.#tape.close();
    return this.#replayer.close();
  }

  #keep(id: Uint8Array, record: Uint8Array): void {
    if (this.#isBroken) return;
    try {
      this.#table.set(id, record);
      if (performance.now() >= this.#dueMs) this.#tape.flush();
    } catch (error) {
      this.#isBroken = true;
      this.#notify(`This audit goes on, but cannot be resumed: ${messageOf(error)}`);
    }
  }
}
