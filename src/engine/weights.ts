// Turns logits into the sampler's integer weights. Doubles carry them, and every value stays below 2^53, so all is exact.
import { divideRounding, ONE } from "../contract/sampling.ts";

/** log2(e) and ln(2), in Q30. */
const LOG2_E = 1549082005n;
const LN_2 = 744261118n;

export const TOP_WEIGHT = 2 ** 32;
/** A token at least this far below the best, in Q12 powers of two, has a weight of 0. */
export const ZERO_DEPTH = 33 * 4096 + 1;

function power(fraction: number): number {
  const multiply = (a: number, b: number): number => (a * b + 2 ** 14) >> 15;
  const t = fraction * 8;
  return 32768 + multiply(22789 + multiply(7412 + multiply(2567, t), t), t);
}

let weights: Float64Array | undefined;

/** For each depth from 0 to ZERO_DEPTH. */
export function weightTable(): Float64Array {
  if (weights) return weights;
  weights = new Float64Array(ZERO_DEPTH + 1);
  for (let fraction = 0; fraction < 4096; fraction++) {
    let exact = (power(fraction) * TOP_WEIGHT) / 32768;
    for (let depth = -fraction; depth <= ZERO_DEPTH; depth += 4096, exact /= 2)
      if (depth >= 0) weights[depth] = Math.floor(exact + 0.5);
  }
  return weights;
}

/** What one unit of logit adds to a depth at this temperature, in Q28. */
export function depthRate(temperature: number): number {
  return Number(divideRounding(LOG2_E * BigInt(ONE), 64n * BigInt(temperature)));
}

/** The product is inexact only beyond 2^53, far past ZERO_DEPTH. */
export function depthOf(gap: number, rate: number): number {
  const depth = gap * rate * (1 / 268435456) + 0.5;
  return depth < ZERO_DEPTH ? depth | 0 : ZERO_DEPTH;
}

/** Of the tokens from `start` up to `end`. */
export function highestLogit(logits: Int32Array, start = 0, end = logits.length): number {
  let highest = logits[start];
  for (let token = start; token < end; token++) if (logits[token] > highest) highest = logits[token];
  return highest;
}

/** The token with the highest logit; the lowest such id. */
export function bestToken(logits: Int32Array): number {
  return logits.indexOf(highestLogit(logits));
}

/** What to take from a logit to get the natural logarithm of its token's probability, in Q16. */
export function logNormaliser(logits: Int32Array): number {
  const highest = highestLogit(logits);
  const rate = depthRate(ONE);
  const table = weightTable();
  let total = 0;
  for (let other = 0; other < logits.length; other++) total += table[depthOf(highest - logits[other], rate)];
  return highest + Number(divideRounding(log2(BigInt(total)) * LN_2, 1n << 38n));
}

export function logProbability(logits: Int32Array, token: number): number {
  return logits[token] - logNormaliser(logits);
}

/** By rank. For a small count. */
export function bestTokens(logits: Int32Array, count: number): number[] {
  const best: number[] = [];
  for (let token = 0; token < logits.length && count > 0; token++) {
    if (best.length === count && logits[token] <= logits[best[count - 1]]) continue;
    best.splice(best.findLastIndex((other) => logits[other] >= logits[token]) + 1, 0, token);
    best.length = Math.min(best.length, count);
  }
  return best;
}

/** log2(total / 2^32) in Q24, a bit at each squaring. */
function log2(total: bigint): bigint {
  let result = BigInt(total.toString(2).length - 33);
  let mantissa = total >> result;
  for (let bit = 0; bit < 24; bit++) {
    mantissa = (mantissa * mantissa) >> 32n;
    const carry = mantissa >> 33n;
    mantissa >>= carry;
    result = 2n * result + carry;
  }
  return result;
}
