// Turns findings, and the checks on the way to them, into cards.
import type { Model } from "../../audit/model.ts";
import { describeStop, promptRows, rowsOf, titleOf } from "../../audit/verify/describe.ts";
import {
  type Certified,
  CHECKS,
  type Check,
  coversReceipts,
  type Finding,
  outcomeOf,
  type ReceiptFinding,
  type Watcher,
} from "../../audit/verify/findings.ts";
import { type Refusal, Refuted } from "../../evidence/refusal.ts";
import type { Transcript } from "../../evidence/transcript.ts";
import type { Card, Order, Post } from "../protocol.ts";

/** The first receipts of an export get a card, and then so many findings of each outcome, but for verified receipts. */
const MOST_WATCHED = 20;
const MOST_OF_AN_OUTCOME = 100;

const CHECK_OF_CODE: Partial<Record<Refusal["code"], Check>> = {
  ...Object.fromEntries(CHECKS.map((check) => [check, check])),
  "wrong-model": "model",
  origin: "model",
  "not-this-request": "exchange",
  "not-this-response": "exchange",
};

export class Cards {
  readonly counts = { verified: 0, refuted: 0, undecided: 0 };
  unlisted = 0;
  readonly #order: Order;
  readonly #post: Post;
  readonly #watched = new Map<unknown, LiveCard>();
  readonly #listed = { verified: 0, refuted: 0, undecided: 0 };
  #cards = 0;

  constructor(order: Order, post: Post) {
    this.#order = order;
    this.#post = post;
  }

  watch(finding: ReceiptFinding): Watcher | undefined {
    if (this.#watched.size === MOST_WATCHED) return undefined;
    const card = this.#add(finding);
    card.reach(CHECKS[0]);
    this.#watched.set(finding.subject, card);
    return card;
  }

  settle(finding: Finding): void {
    const outcome = outcomeOf(finding);
    if (!coversReceipts(finding)) this.counts[outcome]++;
    const isReceipt = finding.kind === "receipt";
    const isListed = (finding.refusal || !isReceipt) && this.#listed[outcome]++ < MOST_OF_AN_OUTCOME;
    const card = (isReceipt && this.#watched.get(finding.subject)) || (isListed && this.#add(finding));
    if (card) card.settle(finding, this.#order);
    else this.unlisted++;
  }

  #add(finding: Finding): LiveCard {
    const index = this.#cards++;
    const change = (card: Partial<Card>): void => this.#post({ index, card });
    change({ kind: finding.kind, title: titleOf(finding) });
    return new LiveCard(change);
  }
}

class LiveCard implements Watcher {
  readonly #change: (card: Partial<Card>) => void;
  #transcript?: Transcript;
  #model?: Model;
  /** The text of the last pick, if it was not the token claimed. */
  #picked?: string;

  constructor(change: (card: Partial<Card>) => void) {
    this.#change = change;
  }

  reach(check: Check): void {
    this.#change({ reached: check });
  }

  open(claim: Pick<Certified, "prompt" | "system" | "transcript">): void {
    this.#transcript = claim.transcript;
    this.#change({ prompt: promptRows(claim) });
  }

  replay(model: Model): void {
    const decoder = model.text.decoder([]);
    const tokens = this.#transcript?.output.tokens.map((token) => decoder.push(token));
    this.#change({ tokens, replayed: 0, isConfirming: this.#model !== undefined });
    this.#model = model;
  }

  pick(index: number, token: number): void {
    const isClaimed = token === this.#transcript?.output.tokens[index];
    this.#picked = isClaimed ? undefined : new TextDecoder().decode(this.#model?.text.tokenBytes(token));
    this.#change({ replayed: index });
  }

  settle(finding: Finding, order: Order): void {
    const { refusal } = finding;
    const proved = finding.kind === "receipt" && finding.proved && certifiedParts(finding.proved, order);
    const parts = refusal ? this.#refusedParts(refusal) : { facts: rowsOf(finding), ...proved };
    this.#change({ outcome: outcomeOf(finding), ...parts });
  }

  #refusedParts(refusal: Refusal): Partial<Card> {
    const { code } = refusal;
    if (!(refusal instanceof Refuted)) return { refusal: { code, reason: refusal.reason } };
    const { blame, message: reason, position } = refusal;
    const promptLength = this.#transcript?.inputs.prompt.length;
    const divergence =
      position === undefined || promptLength === undefined
        ? undefined
        : { index: position - promptLength, picked: this.#picked };
    return { refusal: { code, reason, blame }, divergence, failed: CHECK_OF_CODE[code] };
  }
}

function certifiedParts(certified: Certified, { request, response }: Order): Partial<Card> {
  const { statement, transcript, origin, text, chain, completions } = certified;
  const { output } = transcript;
  const isCompared = request !== undefined || response !== undefined || completions.length > 0;
  return {
    origin: { isConfirmed: origin === "confirmed", name: statement.origin.repository },
    idle: [...(isCompared ? [] : ["exchange" as const]), ...(chain === "linked" ? [] : ["chain" as const])],
    replayed: output.tokens.length,
    answer: { text, stop: describeStop(output), isCutShort: output.stop === "cancelled" },
  };
}
