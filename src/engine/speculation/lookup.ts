import { LIMITS } from "../../contract/limits.ts";
import { type Budget, Odds } from "./budget.ts";

/** The chance that a repeat goes on, by the bits in its length so far. */
const PRIORS = [0, 0, 0.3, 0.6, 0.8, 0.92];
const LONGEST = 2 ** (PRIORS.length - 2);
/** Of the earlier places with the same last two tokens, only so many are compared. */
const MOST_PLACES = 16;

interface Match {
  /** Where the earlier copy goes on. */
  next: number;
  length: number;
}

function kindOf(length: number): number {
  return 32 - Math.clz32(Math.min(length, LONGEST));
}

/** Guesses that a sequence goes on as it did where its last few tokens came before. */
export class Lookup {
  readonly #tokens: number[];
  /** For each pair of tokens, the position after its last place; and for each position, the one before with its pair. */
  readonly #last = new Map<number, number>();
  readonly #earlier: (number | undefined)[] = [undefined, undefined];
  readonly #odds = new Odds(PRIORS);
  /** The last match, and how many tokens there were then. */
  #made?: Match & { at: number };

  /** `tokens` may grow. */
  constructor(tokens: number[]) {
    this.#tokens = tokens;
  }

  guess(budget: Budget): void {
    const tokens = this.#tokens;
    const match = this.#find(this.#learn());
    this.#made = match && { ...match, at: tokens.length };
    for (let count = 0; match; count++) {
      // A short repeat runs on into its own guesses.
      const from = match.next + count;
      const token = tokens[from] ?? budget.guesses[from - tokens.length];
      if (!budget.offer(token, this.#odds.chance(kindOf(match.length + count)))) return;
    }
  }

  /** A match shows how good it was even if nothing was guessed from it. Gives where it goes on, if it held. */
  #learn(): number | undefined {
    if (!this.#made) return undefined;
    const [tokens, { next, length, at }] = [this.#tokens, this.#made];
    for (let count = 0; at + count < tokens.length; count++) {
      const isRight = tokens[next + count] === tokens[at + count];
      this.#odds.record(kindOf(length + count), isRight);
      if (!isRight) return undefined;
    }
    return next + tokens.length - at;
  }

  /** The longest match, if any has two tokens. Of equals, the one that is being followed wins, and then the latest. */
  #find(followed?: number): Match | undefined {
    const tokens = this.#tokens;
    for (let end = this.#earlier.length; end <= tokens.length; end++) {
      const pair = tokens[end - 2] * LIMITS.vocabulary + tokens[end - 1];
      this.#earlier.push(this.#last.get(pair));
      this.#last.set(pair, end);
    }
    const places = followed === undefined ? [] : [followed];
    for (let next = this.#earlier[tokens.length]; next && places.length < MOST_PLACES; next = this.#earlier[next])
      places.push(next);
    let best: Match | undefined;
    for (const next of places) {
      let length = 0;
      while (length < Math.min(next, LONGEST) && tokens[next - 1 - length] === tokens[tokens.length - 1 - length])
        length++;
      if (length > (best?.length ?? 1)) best = { next, length };
    }
    return best;
  }
}
