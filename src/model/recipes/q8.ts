import { type Coder, nearest } from "./rows.ts";

const TOP_CODE = 127;
/** The codes tried for a group's largest weight run from TOP_CODE down to this. */
const LOWEST_TOP = 120;

export const EIGHT_BITS: Coder = {
  coding: (width) => ({ width, group: width % 64 === 32 ? 32 : 64 }),
  bestStep,
  encode,
};

/** The step with the least weighted error. A coarser step often lands nearer the few weights that matter most. */
function bestStep(weights: Float32Array, importance: Float64Array, start: number, end: number): number {
  let largest = 0;
  for (let column = start; column < end; column++) {
    const magnitude = Math.abs(weights[column]);
    if (magnitude > largest) largest = magnitude;
  }
  if (largest === 0) return 0;
  let [bestTop, leastError] = [TOP_CODE, Number.POSITIVE_INFINITY];
  for (let top = TOP_CODE; top >= LOWEST_TOP; top--) {
    const inverse = top / largest;
    let sum = 0;
    for (let column = start; column < end; column++) {
      const exact = weights[column] * inverse;
      const miss = exact - nearest(exact);
      sum += miss * miss * importance[column];
    }
    const error = sum / (top * top);
    if (error < leastError) {
      bestTop = top;
      leastError = error;
    }
  }
  return largest / bestTop;
}

function encode(weights: Float32Array, inverse: number, codes: Uint8Array, start: number, end: number): number {
  let sum = 0;
  for (let column = start; column < end; column++) {
    // A scale far below the row's largest has few bits, and may have been rounded down.
    const code = Math.min(Math.max(nearest(weights[column] * inverse) | 0, -TOP_CODE), TOP_CODE);
    codes[column] = code;
    sum += Math.abs(code);
  }
  return sum;
}
