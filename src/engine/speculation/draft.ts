// Guesses by a smaller model with the same tokenizer. Nothing that it computes is signed, so it has no seal.
import type { Program } from "../../contract/program.ts";
import type { Machine } from "../backend.ts";
import { Forward, USUAL_BATCH } from "../forward.ts";
import { PagePool, PageTable } from "../pages.ts";
import type { Sampler } from "../sampler.ts";
import { logProbability } from "../weights.ts";
import { type Budget, Odds } from "./budget.ts";

/** The chance that a guess is right, by the fifth in which the draft's own probability for it falls. */
const PRIORS = [0.35, 0.5, 0.68, 0.82, 0.95];
/** That of a guess that has not been made yet. */
const USUAL_CHANCE = 0.7;
const LOWEST_LOGIT = -(2 ** 31) + 1;

/** A loaded draft model. One engine's steps use it, so never two sequences at once. */
export class Drafter {
  readonly forward: Forward;
  readonly pools: PagePool[];
  readonly context: number;
  /** As wide as the main model's, which may be padded otherwise. */
  readonly logits: Int32Array;
  readonly close: () => void;

  constructor(program: Program, machine: Machine, context: number, vocabulary: number) {
    this.forward = new Forward(program, machine);
    this.pools = program.poolWindows.map((window) => new PagePool(window));
    this.context = context;
    this.logits = new Int32Array(vocabulary).fill(LOWEST_LOGIT);
    this.close = () => machine.close();
  }
}

/** The draft model's side of one sequence. */
export class Draft {
  readonly #drafter: Drafter;
  readonly #tokens: number[];
  readonly #tables: PageTable[];
  readonly #odds = new Odds(PRIORS);
  /** The positions whose KV is of the sequence's own tokens. */
  #computed = 0;
  #made: { position: number; token: number; kind: number; isComputed: boolean }[] = [];

  /** `tokens` may grow. */
  constructor(drafter: Drafter, tokens: number[]) {
    this.#drafter = drafter;
    this.#tokens = tokens;
    this.#tables = drafter.pools.map((pool) => new PageTable(pool));
  }

  /** `sampler` is a copy of the turn's, so it draws the same random numbers. */
  async guess(budget: Budget, sampler: Sampler): Promise<void> {
    const { context, logits } = this.#drafter;
    const { length } = this.#tokens;
    this.#learn();
    budget.room = Math.min(budget.room, context - length);
    if (!budget.affords(USUAL_CHANCE)) return;
    // A long prompt goes a batch at a step, so that other sequences are not held up.
    const start = this.#computed;
    this.#computed = Math.min(length, start + USUAL_BATCH.rows);
    for (const table of this.#tables) table.cover(start, this.#computed + budget.room);
    let pending = this.#tokens.slice(start, this.#computed);
    if (this.#computed < length) return void (await this.#pass(pending, start, false));

    for (let position = length; ; position++) {
      const startedMs = performance.now();
      await this.#pass(pending, position - pending.length, true);
      const token = sampler.next(logits);
      const kind = Math.min(
        Math.floor(PRIORS.length * Math.exp(logProbability(logits, token) / 65536)),
        PRIORS.length - 1,
      );
      // Catching up is no measure of what a guess costs.
      const madeInMs = pending.length > 2 ? 0 : performance.now() - startedMs;
      const goesOn = budget.offer(token, this.#odds.chance(kind), madeInMs) && budget.affords(USUAL_CHANCE, madeInMs);
      this.#made.push({ position, token, kind, isComputed: goesOn });
      if (!goesOn) return;
      pending = [token];
    }
  }

  close(): void {
    for (const table of this.#tables) table.release();
  }

  /** The sequence's last token is always computed again, for its logits. */
  #learn(): void {
    for (const { position, token, kind, isComputed } of this.#made.splice(0)) {
      if (position >= this.#tokens.length) return;
      this.#odds.record(kind, this.#tokens[position] === token);
      if (this.#tokens[position] !== token) return;
      if (isComputed && position + 1 < this.#tokens.length) this.#computed = position + 1;
    }
  }

  async #pass(tokens: number[], start: number, wantsLogits: boolean): Promise<void> {
    const { forward, logits } = this.#drafter;
    const rows = tokens.map((token, index) => ({
      token: Math.min(token, forward.vocabulary - 1),
      position: start + index,
      tables: this.#tables,
    }));
    const [computed] = await forward.pass(rows.splice(wantsLogits ? -1 : rows.length), rows);
    if (computed) logits.set(computed.values().subarray(0, logits.length));
  }
}
