import { bytesOf, digest } from "../contract/digest.ts";
import { divideRounding, type Knobs, ONE } from "../contract/sampling.ts";
import { bestToken, depthOf, depthRate, TOP_WEIGHT, weightAt, ZERO_DEPTH } from "./weights.ts";

export interface SamplerSettings extends Knobs {
  /** Pairs of a token and its bias, in millionths. */
  logitBias: [number, number][];
}

export interface Draws {
  seed: bigint;
  choice: number;
}

const MILLION = BigInt(ONE);
const LARGEST_LOGIT = 2 ** 31 - 1;
/** Tokens are ranked by sorting only the one band of depths in which a cut falls. */
const BAND_BITS = 6;
const BANDS = (ZERO_DEPTH >> BAND_BITS) + 1;

/** Picks a turn's tokens, one position after another. */
export class Sampler {
  readonly #settings: SamplerSettings;
  readonly #draws: Draws;
  readonly #biases: [number, number][];
  readonly #seen: Set<number>;
  readonly #counts = new Map<number, number>();
  #position: number;
  #candidates?: Candidates;

  constructor(settings: SamplerSettings, draws: Draws, prompt: number[]) {
    this.#settings = settings;
    this.#draws = draws;
    this.#biases = settings.logitBias.map(([token, bias]) => [token, toLogit(bias)]);
    this.#seen = new Set(prompt);
    this.#position = prompt.length;
  }

  next(modelLogits: Int32Array): number {
    const token = this.pick(modelLogits);
    this.accept(token);
    return token;
  }

  pick(modelLogits: Int32Array): number {
    const logits = this.#adjust(modelLogits);
    return this.#settings.temperature === 0 ? bestToken(logits) : this.#draw(logits);
  }

  /** Goes on with this token as the output, whichever was picked. */
  accept(token: number): void {
    this.#seen.add(token);
    this.#counts.set(token, (this.#counts.get(token) ?? 0) + 1);
    this.#position++;
  }

  #adjust(modelLogits: Int32Array): Int32Array {
    const { repetitionPenalty, frequencyPenalty, presencePenalty } = this.#settings;
    const repeats = repetitionPenalty === ONE ? [] : this.#seen;
    const counts = frequencyPenalty === 0 && presencePenalty === 0 ? [] : this.#counts;
    let logits = modelLogits;
    const set = (token: number, logit: number): void => {
      if (logits === modelLogits) logits = modelLogits.slice();
      logits[token] = Math.max(-LARGEST_LOGIT, Math.min(logit, LARGEST_LOGIT));
    };
    for (const [token, bias] of this.#biases) set(token, logits[token] + bias);
    const penalty = BigInt(repetitionPenalty);
    for (const token of repeats) {
      const logit = BigInt(logits[token]);
      set(
        token,
        Number(logit > 0 ? divideRounding(logit * MILLION, penalty) : divideRounding(logit * penalty, MILLION)),
      );
    }
    for (const [token, count] of counts)
      set(token, logits[token] - toLogit(count * frequencyPenalty + presencePenalty));
    return logits;
  }

  #draw(logits: Int32Array): number {
    const { temperature, topK, topP, minP } = this.#settings;
    this.#candidates ??= new Candidates(logits.length);
    const candidates = this.#candidates;
    candidates.weigh(logits, temperature);
    if (topK > 0) candidates.keepBest(logits, topK, "count");
    if (topP < ONE) candidates.keepBest(logits, Math.max(1, shareOf(candidates.total, topP)), "weight");
    if (minP > 0) candidates.keepFrom(shareOf(TOP_WEIGHT, minP));
    return candidates.pick(Number((this.#random() * BigInt(candidates.total)) >> 64n));
  }

  #random(): bigint {
    const { seed, choice } = this.#draws;
    const hash = digest("draw", bytesOf(BigUint64Array.of(seed)), bytesOf(Uint32Array.of(choice, this.#position)));
    return new DataView(hash.buffer, hash.byteOffset).getBigUint64(0, true);
  }
}

function toLogit(millionths: number): number {
  return Number(divideRounding(BigInt(millionths) * 65536n, MILLION));
}

/** The least integer that is at least this share of the whole. */
function shareOf(whole: number, millionths: number): number {
  return Number((BigInt(whole) * BigInt(millionths) + MILLION - 1n) / MILLION);
}

/** The tokens that can still be drawn, in order of id. Their total is at most 2^20 * 2^32. */
class Candidates {
  total = 0;
  #count = 0;
  readonly #tokens: Int32Array;
  readonly #depths: Int32Array;

  constructor(vocabulary: number) {
    this.#tokens = new Int32Array(vocabulary);
    this.#depths = new Int32Array(vocabulary);
  }

  weigh(logits: Int32Array, temperature: number): void {
    const [tokens, depths] = [this.#tokens, this.#depths];
    const highest = logits[bestToken(logits)];
    const rate = depthRate(temperature);
    let [count, total] = [0, 0];
    for (let token = 0; token < logits.length; token++) {
      const depth = depthOf(highest - logits[token], rate);
      if (depth === ZERO_DEPTH) continue;
      tokens[count] = token;
      depths[count++] = depth;
      total += weightAt(depth);
    }
    this.#count = count;
    this.total = total;
  }

  /** Keeps the fewest best tokens whose count or weight reaches `target`. */
  keepBest(logits: Int32Array, target: number, by: "count" | "weight"): void {
    const [tokens, depths, count] = [this.#tokens, this.#depths, this.#count];
    const byWeight = by === "weight";
    const bands = new Float64Array(BANDS);
    for (let index = 0; index < count; index++)
      bands[depths[index] >> BAND_BITS] += byWeight ? weightAt(depths[index]) : 1;
    let [band, missing] = [0, target];
    for (; band < BANDS && bands[band] < missing; band++) missing -= bands[band];

    const members: number[] = [];
    for (let index = 0; index < count; index++) if (depths[index] >> BAND_BITS === band) members.push(index);
    members.sort((a, b) => logits[tokens[b]] - logits[tokens[a]] || a - b);
    for (const index of members) {
      if (missing <= 0) depths[index] = ZERO_DEPTH;
      else missing -= byWeight ? weightAt(depths[index]) : 1;
    }
    this.#keepAbove(Math.min((band + 1) << BAND_BITS, ZERO_DEPTH));
  }

  /** Keeps the tokens with at least this weight. Weights never rise with depth, so a search finds the edge. */
  keepFrom(weight: number): void {
    let [low, high] = [0, ZERO_DEPTH];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (weightAt(middle) >= weight) low = middle;
      else high = middle;
    }
    this.#keepAbove(high);
  }

  /** The first token at which the running weight passes `point`. */
  pick(point: number): number {
    let index = 0;
    for (let passed = weightAt(this.#depths[0]); passed <= point; ) passed += weightAt(this.#depths[++index]);
    return this.#tokens[index];
  }

  #keepAbove(depth: number): void {
    const [tokens, depths, count] = [this.#tokens, this.#depths, this.#count];
    let [kept, total] = [0, 0];
    for (let index = 0; index < count; index++) {
      if (depths[index] >= depth) continue;
      total += weightAt(depths[index]);
      tokens[kept] = tokens[index];
      depths[kept++] = depths[index];
    }
    this.#count = kept;
    this.total = total;
  }
}
