// Keeps an audit's replays until it ends, so that one which is cut off can resume.
import { createCipheriv, createDecipheriv, hash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import type { Replayed } from "../audit/verify/findings.ts";
import type { Receipt, Replayer } from "../audit/verify/verifier.ts";
import { sha256 } from "../contract/digest.ts";
import { messageOf } from "../contract/errors.ts";
import { receiptIdOf } from "../evidence/statement.ts";
import { OpenFile } from "./open-file.ts";
import { Tape, TapeTable } from "./scratch.ts";

/** An audit that ends sooner leaves no trace in the home. */
const QUIET_MS = 1000;
const SEED_KEY = new Uint8Array(32);
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

export interface JournalOptions {
  home: string;
  /** What tells this audit from others. */
  identity: unknown;
  resume?: boolean;
  notify(message: string): void;
}

/** Only replays that verified are kept. Every other check is made again, so a key revoked meanwhile counts. */
export class Journal implements Replayer {
  /** Draws the sample, so that a resumed audit has the same one. */
  readonly seed: Uint8Array;
  readonly #replayer: Replayer;
  readonly #path: string;
  readonly #tape: Tape;
  readonly #table: TapeTable;
  readonly #notify: JournalOptions["notify"];
  readonly #dueMs: number;
  #isBroken = false;

  constructor(replayer: Replayer, { home, identity, resume, notify }: JournalOptions) {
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
    this.#notify = notify;
    this.#dueMs = resume ? 0 : performance.now() + QUIET_MS;
  }

  async replay(receipt: Receipt): Promise<Replayed> {
    const id = receiptIdOf(receipt.envelope.payload);
    // Under the transcript's salt, so that an erased answer cannot be read here either.
    const secret = sha256(receipt.transcript.salt, id);
    const kept = this.#table.get(id);
    const earlier = kept && unseal(kept, secret);
    if (earlier) return { ...earlier, replayMs: 0, resumed: true };
    const replayed = await this.#replayer.replay(receipt);
    this.#keep(id, replayed, secret);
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

  #keep(id: Uint8Array, replayed: Replayed, secret: Uint8Array): void {
    if (this.#isBroken) return;
    try {
      this.#table.set(id, seal(replayed, secret));
      if (performance.now() >= this.#dueMs) this.#tape.flush();
    } catch (error) {
      this.#isBroken = true;
      this.#notify(`This audit goes on, but cannot be resumed: ${messageOf(error)}`);
    }
  }
}

function seal(replayed: Replayed, secret: Uint8Array): Uint8Array {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv("aes-256-gcm", secret, nonce);
  const text = JSON.stringify({ ...replayed, logitsDigest: bytesToHex(replayed.logitsDigest) });
  return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
}

/** Undefined if it is damaged. */
function unseal(sealed: Uint8Array, secret: Uint8Array): Replayed | undefined {
  try {
    const cipher = createDecipheriv("aes-256-gcm", secret, sealed.subarray(0, NONCE_BYTES)).setAuthTag(
      sealed.subarray(-TAG_BYTES),
    );
    const plain = JSON.parse(
      Buffer.concat([cipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]).toString(),
    );
    return { ...plain, logitsDigest: hexToBytes(plain.logitsDigest) };
  } catch {
    return undefined;
  }
}
