// The checks on ledgers: excerpts, the checkpoints that the verifier holds, and indices that were used twice.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, concatBytes, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../../contract/digest.ts";
import { isConsistent, type TreeHead } from "../../contract/merkle.ts";
import type { Checkpoint, LedgerHead, SavedCheckpoint } from "../../evidence/checkpoint.ts";
import type { Envelope } from "../../evidence/envelope.ts";
import { decodeExcerpt, ExcerptReader, endOf } from "../../evidence/excerpt.ts";
import { formatKey, type PublicKey } from "../../evidence/keys.ts";
import { type Refusal, Refuted, toRefusal, Undecided } from "../../evidence/refusal.ts";
import type { Statement } from "../../evidence/statement.ts";
import type { Trust } from "../../evidence/trust.ts";
import type { Finding, LedgerFacts, ReceiptFinding } from "./findings.ts";
import type { Table } from "./table.ts";

/** A checkpoint that the verifier got earlier. One that was `demanded` must be shown to fit some evidence. */
export interface Held extends SavedCheckpoint {
  path: string;
  isDemanded: boolean;
}

const FORK_CAUSE = "a home restored from a backup, or cloned, is a possible cause";

function ledgerFinding(path: string, checkpoint: Checkpoint | undefined, check: () => LedgerFacts): Finding {
  const finding = {
    kind: "ledger",
    path,
    receiptId: null,
    subject: checkpoint && (() => utf8ToBytes(checkpoint.text)),
  } as const;
  try {
    return { ...finding, proved: check() };
  } catch (error) {
    return { ...finding, refusal: toRefusal(error) };
  }
}

function rewritten({ ledger, size }: LedgerHead, later: number): Refuted {
  const fault = `ledger ${bytesToHex(ledger)} at size ${later} does not begin as the checkpoint of size ${size} says`;
  return new Refuted("ledger", "signer", `${fault}: its history was rewritten; ${FORK_CAUSE}`);
}

/** One excerpt, from its head to its last receipt. After a fault it vouches for nothing more. */
export class ExcerptCheck {
  readonly #path: string;
  readonly #trust: Trust;
  #reader?: ExcerptReader;
  #key?: PublicKey;
  #refusal?: Refusal;
  #held: Held[] = [];
  /** Those of the held checkpoints and of revocations. */
  #heads: LedgerHead[] = [];
  readonly #roots = new Map<number, Uint8Array>();

  /** It takes the checkpoints of its ledger out of `unused`. */
  constructor(path: string, head: Envelope, trust: Trust, held: Held[], unused: Set<Held>) {
    this.#path = path;
    this.#trust = trust;
    this.#attempt(() => {
      const excerpt = decodeExcerpt(head);
      const { checkpoint } = excerpt;
      const isOwn = ({ ledger }: LedgerHead): boolean => equalBytes(ledger, checkpoint.ledger);
      this.#held = held.filter((other) => isOwn(other.checkpoint));
      for (const other of this.#held) unused.delete(other);
      this.#heads = [
        ...this.#held.map((other) => other.checkpoint),
        ...trust.revocations.flatMap(({ after }) => after ?? []),
      ].filter(isOwn);
      this.#note(checkpoint);
      this.#reader = new ExcerptReader(excerpt, (behind) => this.#note(behind));
      this.#key = trust.checkCheckpoint(checkpoint);
    });
  }

  /** Whether the receipts that follow still belong to it. */
  get isOpen(): boolean {
    return this.#refusal !== undefined || !this.#reader?.isWhole;
  }

  get isExport(): boolean {
    return this.#reader?.excerpt.single === false;
  }

  takePath(path: Envelope): void {
    this.#reader?.takePath(path);
  }

  /** Gives the trusted checkpoint that holds this receipt, if it does. */
  takeReceipt(receipt: Envelope): Checkpoint | undefined {
    this.#attempt(() => this.#reader?.takeReceipt(receipt));
    return this.#refusal ? undefined : this.#reader?.excerpt.checkpoint;
  }

  checkPlace(statement: Statement): void {
    this.#attempt(() => this.#reader?.checkPlace(statement));
  }

  finish(): Finding {
    return ledgerFinding(this.#path, this.#reader?.excerpt.checkpoint, () => {
      if (this.#refusal) throw this.#refusal;
      const reader = this.#reader as ExcerptReader;
      reader.checkWhole();
      const { checkpoint, first, single } = reader.excerpt;
      for (const other of this.#held) this.#trust.checkCheckpoint(other.checkpoint);
      for (const head of this.#heads) {
        if (!equalBytes(this.#roots.get(head.size) ?? head.root, head.root)) throw rewritten(head, checkpoint.size);
      }
      const extended = this.#held.map((other) => other.checkpoint.size).filter((size) => this.#roots.has(size));
      this.#checkGaps(reader, extended);
      return {
        key: this.#key as PublicKey,
        checkpoint,
        entries: [first, endOf(reader.excerpt)],
        isComplete: !single,
        extended,
      };
    });
  }

  #checkGaps({ excerpt: { checkpoint, first, single } }: ExcerptReader, extended: number[]): void {
    for (const {
      checkpoint: { size },
      path,
      isDemanded,
    } of this.#held) {
      if (size > checkpoint.size && (isDemanded || !single)) {
        throw new Undecided(
          "ledger-gap",
          `it reaches size ${checkpoint.size}, and the checkpoint in ${path} has size ${size}; ask for a later one`,
        );
      }
      if (isDemanded && !extended.includes(size)) {
        const remedy = single ? "ledger show --checkpoint" : "ledger export --since";
        throw new Undecided(
          "ledger-gap",
          `it does not pass size ${size}, which the checkpoint in ${path} has; ask for "${remedy}" with that one`,
        );
      }
    }
    if (single || first === 0 || extended.length > 0) return;
    throw new Undecided(
      "ledger-gap",
      `it leaves out the first ${first} receipts; pass the checkpoint that covers those with --checkpoint`,
    );
  }

  #note(tree: TreeHead): void {
    if (this.#heads.some(({ size }) => size === tree.size)) this.#roots.set(tree.size, tree.root);
  }

  #attempt(step: () => void): void {
    try {
      if (!this.#refusal) step();
    } catch (error) {
      this.#refusal = toRefusal(error);
    }
  }
}

/** Checks the held checkpoints against each other, once all successions are known. */
export function* checkHeld(held: Held[], unused: Set<Held>, trust: Trust): Generator<Finding> {
  for (const [at, later] of held.entries()) {
    const { checkpoint, since } = later;
    const sameLedger = (other: Held): boolean =>
      other !== later && equalBytes(other.checkpoint.ledger, checkpoint.ledger);
    const twin = held
      .slice(0, at)
      .find(
        (other) =>
          sameLedger(other) &&
          other.checkpoint.size === checkpoint.size &&
          !equalBytes(other.checkpoint.root, checkpoint.root),
      );
    const earlier = twin ?? held.find((other) => sameLedger(other) && other.checkpoint.size === since?.size);
    if (!earlier) continue;
    unused.delete(later);
    unused.delete(earlier);
    yield ledgerFinding(later.path, checkpoint, () => {
      const key = trust.checkCheckpoint(checkpoint);
      const { size } = earlier.checkpoint;
      trust.checkCheckpoint(earlier.checkpoint);
      if (twin) throw rewritten(twin.checkpoint, size);
      if (isConsistent(earlier.checkpoint, checkpoint, since?.path ?? [])) {
        return { key, checkpoint, entries: [size, size], isComplete: false, extended: [size] };
      }
      throw new Refuted(
        "ledger",
        "file",
        `the proof does not show that size ${checkpoint.size} extends the checkpoint in ${earlier.path}`,
      );
    });
  }
  for (const { path, checkpoint, since, isDemanded } of unused) {
    if (!isDemanded && !since) continue;
    yield ledgerFinding(path, checkpoint, () => {
      trust.checkCheckpoint(checkpoint);
      const lacking =
        since && !isDemanded
          ? `its checkpoint of size ${since.size}, with --checkpoint`
          : "an export of it, or a receipt with its inclusion proof";
      throw new Undecided(
        "ledger-gap",
        `nothing here can be compared with ledger ${bytesToHex(checkpoint.ledger)}; give ${lacking}`,
      );
    });
  }
}

/** Two signed statements for one index show that the ledger was forked. */
export function findFork({ path, receiptId, signed }: ReceiptFinding, places: Table): Finding | undefined {
  if (!signed || !receiptId) return undefined;
  const { ledger, index } = signed.statement;
  const place = sha256(concatBytes(ledger, utf8ToBytes(String(index))));
  const earlier = places.get(place);
  if (!earlier) return void places.set(place, concatBytes(hexToBytes(receiptId), signed.key.bytes));
  const [otherId, otherKey] = [bytesToHex(earlier.subarray(0, 32)), earlier.subarray(32)];
  if (otherId === receiptId) return undefined;
  const keys = new Set([otherKey, signed.key.bytes].map((bytes) => formatKey({ role: "receipts", bytes })));
  const fault = `index ${index} of ledger ${bytesToHex(ledger)} was signed twice, in receipts ${otherId} and ${receiptId}, by ${[...keys].join(" and ")}`;
  return {
    kind: "ledger",
    path,
    receiptId: null,
    refusal: new Refuted("ledger-fork", "signer", `${fault}; ${FORK_CAUSE}`, { index }),
  };
}
