import { rowBytes } from "../contract/tensor.ts";
import { bitsOf, narrowReals, powerOfTwo } from "./real.ts";

const TOP_CODE = 127;
/** The codes tried for a group's largest weight run from TOP_CODE down to this. */
const LOWEST_TOP = 120;

export interface Records {
  bytes: Uint8Array;
  /** The least exponent of the matrix with which no input saturates `linear` at these rows. */
  exponent: number;
}

export function groupOf(width: number): 32 | 64 {
  return width % 64 === 32 ? 32 : 64;
}

/**
 * Rounds rows to int8 codes, with a scale for each group. `importance` weighs each column's squared error.
 * `factor` goes into the scales alone, so it adds no error of its own.
 */
export function quantise(numbers: Float32Array, importance: Float64Array, factor: number): Records {
  const width = importance.length;
  const group = groupOf(width);
  const size = rowBytes({ width, group });
  const bytes = new Uint8Array((numbers.length / width) * size);
  const view = new DataView(bytes.buffer);
  const steps = new Float64Array(Math.ceil(width / group));
  let matrixExponent = -1024;
  for (let row = 0; row * width < numbers.length; row++) {
    const weights = numbers.subarray(row * width, (row + 1) * width);
    const codes = new Int8Array(bytes.buffer, (row + 1) * size - width, width);
    for (let index = 0; index < steps.length; index++) {
      steps[index] = bestStep(weights, importance, index * group, Math.min((index + 1) * group, width)) * factor;
    }
    const { digits: scales, exponent } = narrowReals(steps, 16);
    view.setInt16(row * size, exponent, true);
    // The row's L1 norm, below 2^17 · 2^22, so a double holds it exactly.
    let length = 0;
    for (let index = 0; index < scales.length; index++) {
      if (scales[index] === 0) continue;
      view.setInt16(row * size + 2 + 2 * index, scales[index], true);
      const inverse = factor / (scales[index] * powerOfTwo(exponent));
      length += scales[index] * encode(weights, inverse, codes, index * group, Math.min((index + 1) * group, width));
    }
    // An input digit is below 2^15, so a total is below 2^(bits + 15), and a shift of bits - 16 leaves 31 bits.
    // The largest scale is at least 2^14 and has a code of at least 120, so that shift is never negative.
    if (length > 0) matrixExponent = Math.max(matrixExponent, exponent + bitsOf(length) - 16);
  }
  return { bytes, exponent: matrixExponent };
}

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

/** Returns the sum of the codes' magnitudes. */
function encode(weights: Float32Array, inverse: number, codes: Int8Array, start: number, end: number): number {
  let sum = 0;
  for (let column = start; column < end; column++) {
    // A scale far below the row's largest has few bits, and may have been rounded down.
    const code = Math.min(Math.max(nearest(weights[column] * inverse) | 0, -TOP_CODE), TOP_CODE);
    codes[column] = code;
    sum += Math.abs(code);
  }
  return sum;
}

const NO_FRACTION = 6755399441055744;

/** The nearest integer, ties to even: at 1.5 · 2^52 a double has no fraction. Math.round takes far longer. */
function nearest(number: number): number {
  return number + NO_FRACTION - NO_FRACTION;
}
