import { CURVE_POINTS } from "../contract/tensor.ts";
import { divide, exp, LN_2, log, multiply, PI, type Real, toFixed, toNumber, toReal, UNIT } from "./real.ts";

function curve(at: (x: Real) => Real): Int32Array {
  return Int32Array.from({ length: CURVE_POINTS }, (_, k) => Number(toFixed(at((BigInt(k - 1024) * UNIT) / 64n), 24n)));
}

function sigmoid(x: Real): Real {
  return divide(UNIT, UNIT + exp(-x));
}

/** `gate` multiplies a curve by x itself, which makes SiLU of the first and GELU, in its tanh form, of the second. */
export const CURVES = {
  sigmoid: (): Int32Array => curve(sigmoid),
  gelu(): Int32Array {
    const slope = exp(log(divide(8n * UNIT, PI)) / 2n);
    return curve((x) => sigmoid(multiply(slope, x + (44_715n * multiply(x, multiply(x, x))) / 1_000_000n)));
  },
  tanh: (): Int32Array => curve((x) => 2n * sigmoid(2n * x) - UNIT),
};

/** log₂ e / √scalar, which makes a query's dot product with a key a power of two. */
export function scoreFactor(scalar: number): number {
  return toNumber(divide(exp(-log(toReal(scalar)) / 2n), LN_2));
}
