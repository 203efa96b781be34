import type { Coder } from "./rows.ts";

/** Closer together near 0, where most weights are. A signed scale puts a group's largest weight near the first. */
const LEVELS = [-127, -103, -83, -66, -51, -37, -24, -12, 0, 12, 25, 39, 54, 71, 90, 113];

const GROUP = 32;

/** Where the largest weight is tried. */
const TOPS = [-127, -123, -131, -119, -135, -115, -139, -110, -145, 113, 119];

export const FOUR_BITS: Coder = { coding: (width) => ({ width, group: GROUP, levels: LEVELS }), bestStep, encode };

/** Midpoints of levels are multiples of a half, so the floor of twice a number finds its nearest level. */
const REACH = 512;
const INDICES = Uint8Array.from({ length: 2 * REACH }, (_, place) =>
  LEVELS.findLastIndex((level, index) => index === 0 || level + LEVELS[index - 1] <= place - REACH),
);
const NEAREST = Float64Array.from(INDICES, (index) => LEVELS[index]);

const emphasis = new Float64Array(GROUP);

/** Each try picks the levels, and least squares then gives the step for them. */
function bestStep(weights: Float32Array, importance: Float64Array, start: number, end: number): number {
  let largest = 0;
  for (let column = start; column < end; column++) {
    if (Math.abs(weights[column]) > Math.abs(largest)) largest = weights[column];
  }
  if (largest === 0) return 0;
  // Plain least squares shrinks the large weights, which the model feels more than the error says.
  for (let column = start; column < end; column++) {
    emphasis[column - start] = importance[column] * (1 + 3 * Math.abs(weights[column] / largest));
  }
  let [best, mostExplained] = [0, 0];
  for (const top of TOPS) {
    const twice = (2 * top) / largest;
    let products = 0;
    let squares = 0;
    for (let column = start; column < end; column++) {
      const level = NEAREST[(weights[column] * twice + REACH) | 0];
      const weighted = level * emphasis[column - start];
      products += weighted * weights[column];
      squares += weighted * level;
    }
    const step = products / squares;
    if (step * products > mostExplained) {
      best = step;
      mostExplained = step * products;
    }
  }
  return best;
}

function encode(weights: Float32Array, inverse: number, codes: Uint8Array, start: number, end: number): number {
  let sum = 0;
  for (let column = start; column < end; column++) {
    const index = INDICES[Math.min(Math.max(weights[column] * (2 * inverse) + REACH, 0), 2 * REACH - 1) | 0];
    codes[column >> 1] |= index << (4 * (column & 1));
    sum += Math.abs(LEVELS[index]);
  }
  return sum;
}
