// Rounds a matrix's rows into records. A coder says how the weights of one group become codes.
import { type Coding, codeBytes, rowBytes } from "../../contract/tensor.ts";
import { bitsOf, narrowReals, powerOfTwo } from "../real.ts";

export interface Coder {
  coding(width: number): Coding;
  /** What a code of 1 should stand for in the columns from `start` up to `end`. */
  bestStep(weights: Float32Array, importance: Float64Array, start: number, end: number): number;
  /** Writes the codes that are nearest to the weights times `inverse`, and returns the sum of their magnitudes. */
  encode(weights: Float32Array, inverse: number, codes: Uint8Array, start: number, end: number): number;
}

export interface Records {
  bytes: Uint8Array;
  /** The least exponent of the matrix with which no input saturates `linear` at these rows. */
  exponent: number;
}

/**
 * `importance` weighs each column's squared error.
 * `factor` goes into the scales alone, so it adds no error of its own.
 */
export function quantise(coder: Coder, numbers: Float32Array, importance: Float64Array, factor: number): Records {
  const width = importance.length;
  const coding = coder.coding(width);
  const [{ group }, size] = [coding, rowBytes(coding)];
  const bytes = new Uint8Array((numbers.length / width) * size);
  const view = new DataView(bytes.buffer);
  const steps = new Float64Array(Math.ceil(width / group));
  let matrixExponent = -1024;
  for (let row = 0; row * width < numbers.length; row++) {
    const weights = numbers.subarray(row * width, (row + 1) * width);
    const codes = bytes.subarray((row + 1) * size - codeBytes(coding), (row + 1) * size);
    for (let index = 0; index < steps.length; index++) {
      steps[index] = coder.bestStep(weights, importance, index * group, Math.min((index + 1) * group, width)) * factor;
    }
    const { digits: scales, exponent } = narrowReals(steps, 16);
    view.setInt16(row * size, exponent, true);
    // The row's L1 norm, below 2^17 · 2^22, so a double holds it exactly.
    let length = 0;
    for (let index = 0; index < scales.length; index++) {
      if (scales[index] === 0) continue;
      view.setInt16(row * size + 2 + 2 * index, scales[index], true);
      const inverse = factor / (scales[index] * powerOfTwo(exponent));
      length +=
        Math.abs(scales[index]) *
        coder.encode(weights, inverse, codes, index * group, Math.min((index + 1) * group, width));
    }
    // An input digit is below 2^15, so a total is below 2^(bits + 15), and a shift of bits - 16 leaves 31 bits.
    // The largest scale is at least 2^14 and has a code far above 4, so that shift is never negative.
    if (length > 0) matrixExponent = Math.max(matrixExponent, exponent + bitsOf(length) - 16);
  }
  return { bytes, exponent: matrixExponent };
}

const NO_FRACTION = 6755399441055744;

/** The nearest integer, ties to even: at 1.5 · 2^52 a double has no fraction. Math.round takes far longer. */
export function nearest(number: number): number {
  return number + NO_FRACTION - NO_FRACTION;
}
