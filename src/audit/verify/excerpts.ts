// The check `ledger`: one excerpt, from its head to its last receipt, beside the checkpoints that the verifier holds.
import { equalBytes } from "@noble/curves/utils.js";
import type { TreeHead } from "../../contract/merkle.ts";
import type { Checkpoint, LedgerHead } from "../../evidence/checkpoint.ts";
import type { Envelope } from "../../evidence/envelope.ts";
import { decodeExcerpt, type Excerpt, ExcerptReader, endOf } from "../../evidence/excerpt.ts";
import type { PublicKey } from "../../evidence/keys.ts";
import { type Refusal, toRefusal, Undecided } from "../../evidence/refusal.ts";
import type { Statement } from "../../evidence/statement.ts";
import type { Trust } from "../../evidence/trust.ts";
import { type Held, ledgerFinding, rewritten, signerOf } from "./checkpoints.ts";
import type { Finding } from "./findings.ts";

/** After a fault it vouches for nothing more. */
export class ExcerptCheck {
  readonly #path: string;
  readonly #trust: Trust;
  #reader?: ExcerptReader;
  #key?: PublicKey;
  #refusal?: Refusal;
  #held: Held[] = [];
  /** The checkpoints that keys were revoked after. */
  #bounds: LedgerHead[] = [];
  /** By size, where it is that of one of those two. */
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
      this.#bounds = trust.revocations.flatMap(({ after }) => after ?? []).filter(isOwn);
      const sizes = new Set([...this.#held.map((other) => other.checkpoint), ...this.#bounds].map(({ size }) => size));
      const note = (tree: TreeHead): unknown => sizes.has(tree.size) && this.#roots.set(tree.size, tree.root);
      note(checkpoint);
      this.#reader = new ExcerptReader(excerpt, note);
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
    this.#attempt(() => this.#reader?.takePath(path));
  }

  /** Gives the trusted checkpoint that holds this receipt, if it does. */
  takeReceipt(receipt: Envelope): Checkpoint | undefined {
    this.#attempt(() => this.#reader?.takeReceipt(receipt));
    return this.#refusal ? undefined : this.#reader?.excerpt.checkpoint;
  }

  checkTaken(receipt: Envelope, statement: Statement): void {
    this.#attempt(() => this.#reader?.checkTaken(receipt, statement));
  }

  finish(): Finding {
    return ledgerFinding(this.#path, this.#reader?.excerpt.checkpoint, () => {
      if (this.#refusal) throw this.#refusal;
      const [reader, key] = [this.#reader as ExcerptReader, this.#key as PublicKey];
      const { checkpoint, first, single } = reader.excerpt;
      reader.checkWhole();
      const differs = ({ size, root }: TreeHead): boolean => !equalBytes(this.#roots.get(size) ?? root, root);
      const other = this.#held.find((held) => differs(held.checkpoint));
      if (other) throw rewritten(other.checkpoint, checkpoint.size, [signerOf(other, this.#trust), key]);
      const bound = this.#bounds.find(differs);
      if (bound) throw rewritten(bound, checkpoint.size, [key]);
      this.#checkGaps(reader.excerpt);
      const extended = this.#held.map((held) => held.checkpoint.size).filter((size) => this.#roots.has(size));
      return { key, checkpoint, entries: [first, endOf(reader.excerpt)], isComplete: !single, extended };
    });
  }

  #checkGaps({ checkpoint, first, single }: Excerpt): void {
    const gap = (fault: string): Error => new Undecided("ledger-gap", fault);
    for (const held of this.#held) {
      const {
        checkpoint: { size },
        path,
        standing,
      } = held;
      const isShort = size > checkpoint.size;
      if (this.#roots.has(size) || (standing === "found" && (single || !isShort))) continue;
      signerOf(held, this.#trust);
      if (isShort)
        throw gap(
          `it reaches size ${checkpoint.size}, and the checkpoint in ${path} has size ${size}; ask for a later one`,
        );
      const remedy = single ? "ledger show --checkpoint" : "ledger export --since";
      throw gap(
        `it does not pass size ${size}, which the checkpoint in ${path} has; ask for "${remedy}" with that one`,
      );
    }
    // Anyone can drop an export's first receipts, so only the verifier can say that they are not needed.
    if (single || first === 0 || this.#held.some(({ standing }) => standing === "audited")) return;
    throw gap(
      `it leaves out the first ${first} receipts; if you have audited those, pass their checkpoint with --since`,
    );
  }

  #attempt(step: () => void): void {
    try {
      if (!this.#refusal) step();
    } catch (error) {
      this.#refusal = toRefusal(error);
    }
  }
}
