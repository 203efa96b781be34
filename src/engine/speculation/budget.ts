// Speculation computes guessed tokens along with the known one, since a step of a few rows costs little more than a
// step of one. A row's logits do not depend on its batch, so a guess changes only how soon a token comes.
// This file decides how many guesses pay.

/** How much of a new measurement goes into an average. */
const LEARNING = 0.2;

/** What steps cost on this machine, learnt from the steps themselves. */
export class Pace {
  /** For one row. */
  stepMs?: number;
  /** What each further row adds, as a share of that. */
  rowCost = 0.15;

  /** A step may be held up by anything, so no one measurement can move these far. */
  record(rows: number, durationMs: number): void {
    const { stepMs = durationMs, rowCost } = this;
    const toward = (average: number, seen: number): number =>
      average + LEARNING * (Math.min(Math.max(seen, average / 2), 2 * average) - average);
    if (rows === 1) this.stepMs = Math.min(toward(stepMs, durationMs), 1.5 * durationMs);
    else if (this.stepMs)
      this.rowCost = Math.min(Math.max(toward(rowCost, (durationMs / stepMs - 1) / (rows - 1)), 0.02), 0.7);
  }
}

/** One step's guesses for one sequence. Each is taken if it raises the tokens expected for the time spent. */
export class Budget {
  readonly guesses: number[] = [];
  /** The most guesses that there is room for. */
  room: number;
  readonly #pace: Pace;
  /** The chance that all the guesses so far are right. */
  #reach = 1;
  #tokens = 1;
  #steps = 1;

  constructor(room: number, pace: Pace) {
    this.room = room;
    this.#pace = pace;
  }

  /** Whether one more guess would pay, if it has this chance and takes this long to make. */
  affords(chance: number, makingMs = 0): boolean {
    const cost = this.#pace.rowCost + this.#stepsIn(makingMs);
    return this.guesses.length < this.room && this.#reach * chance * this.#steps > cost * this.#tokens;
  }

  /** Takes the guess if it pays. */
  offer(token: number, chance: number, madeInMs = 0): boolean {
    this.#steps += this.#stepsIn(madeInMs);
    if (!this.affords(chance)) return false;
    this.guesses.push(token);
    this.#reach *= chance;
    this.#tokens += this.#reach;
    this.#steps += this.#pace.rowCost;
    return true;
  }

  clear(): void {
    this.guesses.length = 0;
    this.#reach = this.#tokens = this.#steps = 1;
  }

  #stepsIn(durationMs: number): number {
    return durationMs / (this.#pace.stepMs ?? Number.POSITIVE_INFINITY);
  }
}

/** A prior counts as this many guesses. */
const PRIOR_WEIGHT = 8;

/** How often each kind of guess has been right. */
export class Odds {
  readonly #chances: number[];
  readonly #counts: number[];

  constructor(priors: number[]) {
    this.#chances = [...priors];
    this.#counts = priors.map(() => PRIOR_WEIGHT);
  }

  chance(kind: number): number {
    return this.#chances[kind];
  }

  /** Old guesses fade, since an answer may quote for a while and then stop. */
  record(kind: number, isRight: boolean): void {
    this.#counts[kind] = Math.min(this.#counts[kind] + 1, 4 * PRIOR_WEIGHT);
    this.#chances[kind] += (Number(isRight) - this.#chances[kind]) / this.#counts[kind];
  }
}
