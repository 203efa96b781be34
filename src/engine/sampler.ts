import { bytesOf, digest } from "../contract/digest.ts";
import { divideRounding, type Knobs, ONE } from "../contract/sampling.ts";
import { bestToken, depthOf, depthRate, highestLogit, TOP_WEIGHT, weightTable, ZERO_DEPTH } from "./weights.ts";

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

  /** A copy that goes its own way from here. */
  fork(): Sampler {
    const copy = new Sampler(
      this.#settings,
      this.#draws,
      this.#settings.repetitionPenalty === ONE ? [] : [...this.#seen],
    );
    for (const [token, count] of this.#counts) copy.#counts.set(token, count);
    copy.#position = this.#position;
    copy.#candidates = this.#candidates;
    return copy;
  }

  /** Whether it picks the model's best token whatever the other logits are, so that they need not be read. */
  get takesBest(): boolean {
    const { temperature, repetitionPenalty, frequencyPenalty, presencePenalty } = this.#settings;
    const isPenalised = repetitionPenalty !== ONE || frequencyPenalty !== 0 || presencePenalty !== 0;
    return temperature === 0 && !isPenalised && this.#biases.length === 0;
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
    const least = shareOf(TOP_WEIGHT, minP);
    // Top-p counts the weight of the tokens that min-p later drops.
    candidates.weigh(logits, temperature, topK, topP < ONE ? 0 : least);
    if (topK > 0) candidates.keepBest(logits, topK, "count");
    if (topP < ONE) candidates.keepBest(logits, Math.max(1, shareOf(candidates.total, topP)), "weight");
    if (minP > 0) candidates.keepFrom(least);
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
  readonly #weights = weightTable();

  constructor(vocabulary: number) {
    this.#tokens = new Int32Array(vocabulary);
    this.#depths = new Int32Array(vocabulary);
  }

  /** Leaves out tokens that weigh less than `least`, and with `topK` most of those that are not among so many best. */
  weigh(logits: Int32Array, temperature: number, topK: number, least: number): void {
    // The best of each of k parts are k tokens, so no token below all of those is among the k best.
    const parts = topK > 0 && topK <= logits.length / 16 ? topK : 1;
    const edge = (part: number): number => Math.floor((part * logits.length) / parts);
    const tops = Int32Array.from({ length: parts }, (_, part) =>
      highestLogit(logits, edge(part), edge(part + 1)),
    ).sort();
    const [highest, rate, deepest] = [tops[parts - 1], depthRate(temperature), this.#depthBelow(least)];
    const lowest =
      Math.max(parts === topK ? tops[0] : -LARGEST_LOGIT, highest - Math.ceil(((deepest + 1) * 2 ** 28) / rate)) | 0;
    this.#count = this.#gather(logits, lowest, highest, rate);
    this.#keepAbove(deepest);
  }

  #gather(logits: Int32Array, lowest: number, highest: number, rate: number): number {
    let count = 0;
    for (let token = 0; token < logits.length; token++) {
      if (logits[token] < lowest) continue;
      this.#tokens[count] = token;
      this.#depths[count++] = depthOf(highest - logits[token], rate);
    }
    return count;
  }

  /** Keeps the fewest best tokens whose count or weight reaches `target`. */
  keepBest(logits: Int32Array, target: number, by: "count" | "weight"): void {
    const [tokens, depths, weights] = [this.#tokens, this.#depths, this.#weights];
    const byWeight = by === "weight";
    const bands = this.#sumBands(byWeight);
    let [band, missing] = [0, target];
    for (; band < BANDS && bands[band] < missing; band++) missing -= bands[band];

    const members = this.#membersOf(band);
    members.sort((a, b) => logits[tokens[b]] - logits[tokens[a]] || a - b);
    for (const index of members) {
      if (missing <= 0) depths[index] = ZERO_DEPTH;
      else missing -= byWeight ? weights[depths[index]] : 1;
    }
    this.#keepAbove(Math.min((band + 1) << BAND_BITS, ZERO_DEPTH));
  }

  /** Keeps the tokens with at least this weight. */
  keepFrom(weight: number): void {
    this.#keepAbove(this.#depthBelow(weight));
  }

  /** The least depth that weighs less than this, or ZERO_DEPTH. Weights never rise with depth, so a search finds it. */
  #depthBelow(weight: number): number {
    let [low, high] = [0, ZERO_DEPTH];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.#weights[middle] >= weight) low = middle;
      else high = middle;
    }
    return high;
  }

  /** The first token at which the running weight passes `point`. */
  pick(point: number): number {
    let index = 0;
    for (let passed = this.#weights[this.#depths[0]]; passed <= point; ) passed += this.#weights[this.#depths[++index]];
    return this.#tokens[index];
  }

  // Each long loop has a method to itself. V8 compiles a loop while it runs, and with code around it that has not yet
  // run, it throws that work away at every call.
  #sumBands(byWeight: boolean): Float64Array {
    const bands = new Float64Array(BANDS);
    for (let index = 0; index < this.#count; index++) {
      const depth = this.#depths[index];
      bands[depth >> BAND_BITS] += byWeight ? this.#weights[depth] : 1;
    }
    return bands;
  }

  #membersOf(band: number): number[] {
    const members: number[] = [];
    for (let index = 0; index < this.#count; index++)
      if (this.#depths[index] >> BAND_BITS === band) members.push(index);
    return members;
  }

  #keepAbove(deepest: number): void {
    let kept = 0;
    let total = 0;
    for (let index = 0; index < this.#count; index++) {
      const depth = this.#depths[index];
      if (depth >= deepest) continue;
      total += this.#weights[depth];
      this.#tokens[kept] = this.#tokens[index];
      this.#depths[kept++] = depth;
    }
    this.#count = kept;
    this.total = total;
  }
}
