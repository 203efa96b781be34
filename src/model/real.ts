import { divideRounding } from "../contract/sampling.ts";

// Math.exp and its kin differ between engines, so conversion takes its functions from here.

/** A real number times 2^PRECISION. Results are good to about 2^-170, and at most 64 bits of them are kept. */
export type Real = bigint;

const PRECISION = 192n;
export const UNIT: Real = 1n << PRECISION;

export function multiply(a: Real, b: Real): Real {
  return (a * b) / UNIT;
}

export function divide(a: Real, b: Real): Real {
  return (a * UNIT) / b;
}

/** Exact for a double from 2^-140 to 2^800. */
export function toReal(number: number): Real {
  return BigInt(Math.floor(number * Number(UNIT)));
}

/** The nearest double. */
export function toNumber(real: Real): number {
  return Number(real) / Number(UNIT);
}

/** In Q`bits`, rounded half up. */
export function toFixed(real: Real, bits: bigint): bigint {
  return divideRounding(real << bits, UNIT);
}

/** z + sign·z³/3 + z⁵/5 + …, for |z| ≤ 1/3: artanh when `sign` is 1, and arctan when it is -1. */
function oddSeries(z: Real, sign: bigint): Real {
  const ratio = sign * multiply(z, z);
  let sum = 0n;
  for (let power = z, n = 1n; power !== 0n; power = multiply(power, ratio), n += 2n) sum += power / n;
  return sum;
}

export const LN_2: Real = 2n * oddSeries(UNIT / 3n, 1n);
/** Machin's formula. */
export const PI: Real = 16n * oddSeries(UNIT / 5n, -1n) - 4n * oddSeries(UNIT / 239n, -1n);

export function exp(x: Real): Real {
  const doublings = x / LN_2;
  const rest = x - doublings * LN_2;
  let sum = 0n;
  for (let term = UNIT, n = 1n; term !== 0n; term = multiply(term, rest) / n++) sum += term;
  return sum << doublings;
}

/** For x > 0. */
export function log(x: Real): Real {
  const doublings = BigInt(x.toString(2).length - 1) - PRECISION;
  const mantissa = x >> doublings;
  return doublings * LN_2 + 2n * oddSeries(divide(mantissa - UNIT, mantissa + UNIT), 1n);
}

/** The nearest double, for x > 0. */
export function squareRoot(x: number): number {
  return toNumber(exp(log(toReal(x)) / 2n));
}

const double = new DataView(new ArrayBuffer(8));

/** 2^n, for n from -1022 to 1023. */
export function powerOfTwo(n: number): number {
  double.setUint32(0, (n + 1023) << 20);
  double.setUint32(4, 0);
  return double.getFloat64(0);
}

/** The least n with x < 2^n, for a positive double that is not subnormal. */
export function bitsOf(x: number): number {
  double.setFloat64(0, x);
  return (double.getUint32(0) >>> 20) - 1022;
}

/** The contract's `narrow`, for doubles: the value whose largest digit just fits `bits` bits. */
export function narrowReals(numbers: number[] | Float64Array, bits: number): { digits: Int32Array; exponent: number } {
  const digits = new Int32Array(numbers.length);
  let largest = 0;
  for (const number of numbers) largest = Math.max(largest, Math.abs(number));
  if (largest === 0) return { digits, exponent: -1024 };
  const exponent = bitsOf(largest) - (bits - 1);
  const [unit, top] = [powerOfTwo(-exponent), powerOfTwo(bits - 1) - 1];
  for (let index = 0; index < digits.length; index++) {
    digits[index] = Math.min(Math.max(Math.round(numbers[index] * unit), -top), top);
  }
  return { digits, exponent };
}
