// CONTRACTS.md, section 2.
import { abs, below, bits, bound, cut, div, max, round, saturate } from "./notation.ts";

export interface Value {
  digits: bigint[];
  exponent: number;
}

/** Makes a value, given that it is one. */
export function value(digits: bigint[], exponent: number): Value {
  for (const digit of digits) below(digit, 31, "a digit");
  bound(Number.isInteger(exponent) && exponent === limit(exponent), `${exponent} is an exponent`);
  return { digits, exponent: exponent + 0 };
}

export function limit(e: number): number {
  return Math.min(Math.max(e, -1024), 1023);
}

export function narrow(x: bigint[], e: number, n: number): Value {
  if (x.every((digit) => digit === 0n)) return value(x, -1024);
  const s = bits(x.map(abs).reduce(max)) - (n - 1);
  const rounded = x.map((digit) => round(digit, s));
  bound(rounded.map(abs).reduce(max) <= 1n << BigInt(n - 1), "narrow's saturation changes a digit by one at most");
  const digits = rounded.map((digit) => saturate(digit, n));
  return value(digits, limit(e + s));
}

export function divide(x: bigint[], e: number, d: bigint, f: number): Value {
  bound(d > 0n, "a divisor is positive");
  const { digits: y, exponent: g } = narrow(x, e, 32);
  const { digits, exponent: h } = narrow([d], f, 32);
  const [c] = digits;
  bound(2n ** 30n <= c && c < 2n ** 31n, "2^30 ≤ c < 2^31 in divide");
  const r = div(2n ** 60n, c);
  bound(2n ** 29n <= r && r <= 2n ** 30n, "2^29 ≤ r ≤ 2^30 in divide");
  const quotients = y.map((digit) => round(digit * r, 30));
  return value(quotients, limit(g - h - 30));
}

export function merge(values: Value[]): Value {
  const e = values.reduce((largest, { exponent }) => Math.max(largest, exponent), -1024);
  const joined = values.flatMap(({ digits, exponent }) => digits.map((digit) => round(digit, e - exponent)));
  return value(joined, e);
}

/** Cuts a value into parts or heads, which keep its exponent. */
export function split({ digits, exponent }: Value, width: number): Value[] {
  return cut(digits, width).map((part) => ({ digits: part, exponent }));
}
