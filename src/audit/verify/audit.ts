// Checks a stream of evidence of every kind, in one pass and in bounded memory.
import type { Backend } from "../../engine/backend.ts";
import type { LedgerHead } from "../../evidence/checkpoint.ts";
import type { Received } from "../../evidence/containers.ts";
import { checkSignature, type Envelope, encodeEnvelope, KIND } from "../../evidence/envelope.ts";
import { decodeProof } from "../../evidence/proof.ts";
import { isRefusal, type Refusal, Refuted, toRefusal, Undecided } from "../../evidence/refusal.ts";
import { checkProof } from "../trace/judge.ts";
import { linkChains } from "./chain.ts";
import { checkHeld, type Held } from "./checkpoints.ts";
import { coverCompletions } from "./completions.ts";
import { ExcerptCheck } from "./excerpts.ts";
import type { Finding } from "./findings.ts";
import { findFork } from "./forks.ts";
import { inOrder, type Pending } from "./pacing.ts";
import type { Table } from "./table.ts";
import { openVerdict } from "./verdicts.ts";
import { type VerifierOptions, verifyReceipt } from "./verifier.ts";

export interface AuditOptions extends VerifierOptions {
  /** The reference that judges fault proofs. */
  judge(): Promise<Backend>;
  histories: Table;
  places: Table;
  held?: Held[];
  /** Asked once for each receipt, in order. By default all are replayed. */
  isDrawn?(receipt: Envelope): boolean;
  /** Every receipt must come in an export. */
  complete?: boolean;
  /** Whether a ledger that the verifier has itself held this receipt when it stood at this head. */
  isLogged?(receipt: Envelope, head: LedgerHead): boolean;
}

export interface Source {
  path: string;
  items: AsyncIterable<Received | Refusal>;
}

/** A finding for each receipt, verdict, proof and excerpt, in the order given. */
export function audit(sources: Iterable<Source>, options: AuditOptions): AsyncGenerator<Finding> {
  return linkChains(coverCompletions(inOrder(new Audit(options).start(sources))), options.histories);
}

function settled(finding: Finding): Pending<Finding> {
  return { result: Promise.resolve(finding), bytes: 0 };
}

class Audit {
  readonly #options: AuditOptions;
  readonly #held: Held[];
  readonly #unused: Set<Held>;
  #excerpt?: ExcerptCheck;
  #hasLoose = false;

  constructor(options: AuditOptions) {
    this.#options = options;
    this.#held = options.held ?? [];
    this.#unused = new Set(this.#held);
  }

  async *start(sources: Iterable<Source>): AsyncGenerator<Pending<Finding>> {
    for (const { path, items } of sources) {
      for await (const item of items) {
        if (isRefusal(item)) yield settled({ kind: "receipt", path, receiptId: null, refusal: item });
        else if (item.envelope.kind === KIND.proof) yield settled(await this.#proof(path, item.envelope));
        else yield* this.#take(path, item);
      }
      yield* this.#endExcerpt();
    }
    for (const finding of checkHeld(this.#held, this.#unused, this.#options.trust)) yield settled(finding);
  }

  *#take(path: string, received: Received): Generator<Pending<Finding>> {
    const { envelope, offset } = received;
    const { trust } = this.#options;
    if (envelope.kind === KIND.excerpt || this.#excerpt?.isOpen === false) yield* this.#endExcerpt();
    if (envelope.kind === KIND.receipt) return yield* this.#receipt(path, received);
    if (envelope.kind === KIND.verdict) return yield settled(this.#verdict(path, received));
    try {
      if (envelope.kind === KIND.succession) {
        trust.learn(envelope, offset);
      } else if (envelope.kind === KIND.excerpt) {
        this.#excerpt = new ExcerptCheck(path, envelope, trust, this.#held, this.#unused);
      } else if (envelope.kind === KIND.trace) {
        // A trace says nothing alone, but a receipt must not escape by posing as one.
        checkSignature(envelope, offset);
      } else if (this.#excerpt) {
        this.#excerpt.takePath(envelope);
      } else {
        throw new Refuted(
          "ledger",
          "file",
          `the hashes at byte ${offset} belong to no export: its head is missing, or receipts were added`,
        );
      }
    } catch (error) {
      yield settled({ kind: "ledger", path, receiptId: null, refusal: toRefusal(error) });
    }
  }

  *#receipt(path: string, received: Received): Generator<Pending<Finding>> {
    const { envelope } = received;
    const { isDrawn, isLogged, places, complete } = this.#options;
    const checkpoint = this.#excerpt?.takeReceipt(envelope);
    const logged = {
      isVouchedFor: checkpoint !== undefined,
      isIn: (head: LedgerHead) => isLogged?.(envelope, head) ?? false,
    };
    const started = verifyReceipt(received, { path, logged, isSampled: isDrawn?.(envelope) ?? true }, this.#options);
    const { signed } = started.finding;
    if (signed) this.#excerpt?.checkTaken(envelope, signed.statement);
    const isExported = this.#excerpt?.isExport;
    yield {
      result: started.settled.then((finding) => ({ ...finding, checkpoint, isExported })),
      bytes: envelope.attachment.length,
    };
    if (complete && !isExported && !this.#hasLoose) {
      this.#hasLoose = true;
      const refusal = new Undecided(
        "ledger-gap",
        "it has a receipt outside any export, so nothing shows that none is missing",
      );
      yield settled({ kind: "ledger", path, receiptId: null, refusal });
    }
    const fork = findFork(started.finding, places);
    if (fork) yield settled(fork);
  }

  #verdict(path: string, { envelope, offset }: Received): Finding {
    const finding = { kind: "verdict", path, receiptId: null, subject: () => encodeEnvelope(envelope) } as const;
    try {
      return { ...finding, proved: openVerdict(envelope, offset, this.#options.trust) };
    } catch (error) {
      return { ...finding, refusal: toRefusal(error) };
    }
  }

  /** A verifier who trusts anybody must trust the key at fault, or a stranger's proof would pass for a provider's receipt. */
  async #proof(path: string, envelope: Envelope): Promise<Finding> {
    const finding = { kind: "proof", path, receiptId: null, subject: () => encodeEnvelope(envelope) } as const;
    try {
      const fault = await checkProof(decodeProof(envelope), this.#options.judge);
      const { trust } = this.#options;
      const isTrusted = trust.chosen.length > 0;
      if (isTrusted) trust.check({ role: "receipts", bytes: fault.key });
      return { ...finding, proved: { ...fault, isTrusted } };
    } catch (error) {
      return { ...finding, refusal: toRefusal(error) };
    }
  }

  *#endExcerpt(): Generator<Pending<Finding>> {
    if (this.#excerpt) yield settled(this.#excerpt.finish());
    this.#excerpt = undefined;
  }
}
