// Values that sit on the arithmetic's edges.
import type { Constant } from "../../src/contract/plan.ts";
import { limit, type Value } from "../oracle/values.ts";
import { type Random, times } from "./random.ts";

export const LARGEST = 2 ** 31 - 1;

/** Makes digits below 2^size. */
type Style = (random: Random, width: number, size: number) => number[];

const signed = (random: Random, size: number): number => random.sign() * random.between(0, 2 ** size - 1);

const uniform: Style = (random, width, size) => times(width, () => signed(random, size));

function withOutlier(random: Random, digits: number[], outlier: number): number[] {
  return digits.with(random.between(0, digits.length - 1), random.sign() * outlier);
}

const STYLES: Record<string, Style> = {
  zero: (_, width) => times(width, () => 0),
  largest: (random, width, size) => times(width, () => random.sign() * (2 ** size - 1)),
  level: (random, width, size) => new Array(width).fill(random.sign() * (2 ** size - 1)),
  mixed: (random, width, size) => times(width, () => signed(random, random.between(0, size))),
  outlier: (random, width, size) =>
    withOutlier(random, uniform(random, width, random.between(0, size - 1)), random.between(1, 2 ** size - 1)),
  powerOfTwo: (random, width, size) => withOutlier(random, uniform(random, width, size - 1), 2 ** (size - 1)),
  roundsUp: (random, width, size) =>
    times(width, () => random.sign() * (2 ** size - 2 ** random.between(0, Math.max(0, size - 14)))),
  // Halfway between two results, when narrowed to 16 or 24 bits or shifted by some other count.
  ties(random, width, size) {
    const shift = Math.max(1, random.pick([size - 15, size - 15, size - 23, random.between(1, size)]));
    return times(width, () => random.sign() * (2 * random.between(0, 2 ** (size - shift) - 1) + 1) * 2 ** (shift - 1));
  },
};

export function digits(random: Random, width: number): number[] {
  const size = random.pick([31, 31, 31, 15, 16, 17, 24, random.between(1, 3), random.between(1, 31)]);
  return (random.chance(0.35) ? uniform : random.pick(Object.values(STYLES)))(random, width, size);
}

export function extremeExponent(random: Random): number {
  const nearEnd = random.pick([-1024 + random.between(0, 64), 1023 - random.between(0, 64)]);
  // `norm` doubles exponents, and other operations add two.
  const nearHalf = random.sign() * 512 + random.between(-40, 40);
  return random.pick([-1024, 1023, nearEnd, nearEnd, nearHalf, random.between(-1024, 1023)]);
}

/** The value with these digits whose largest number is just below 2^magnitude. */
export function sized(list: number[], magnitude: number): Value {
  const largest = list.reduce((a, b) => Math.max(a, Math.abs(b)), 0);
  return { digits: list.map(BigInt), exponent: limit(magnitude - (32 - Math.clz32(largest))) };
}

/** Mostly of a magnitude from `low` to `high`, and otherwise under an extreme exponent. */
export function placed(random: Random, list: number[], low = -12, high = 12): Value {
  const ordinary = sized(list, random.between(low, high));
  return random.chance(0.8) ? ordinary : { ...ordinary, exponent: extremeExponent(random) };
}

export function anyValue(random: Random, width: number, low?: number, high?: number): Value {
  return placed(random, digits(random, width), low, high);
}

/** Digits whose parts are sometimes alike, and sometimes each in a style of its own. */
export function partedDigits(random: Random, parts: number, part: number): number[] {
  return random.chance(0.5) ? digits(random, parts * part) : times(parts, () => digits(random, part)).flat();
}

export function positiveDigit(random: Random): number {
  const size = random.between(1, 31);
  return random.pick([1, 3, 2 ** 30, LARGEST, random.between(1, LARGEST), random.between(1, 2 ** size - 1)]);
}

export function anyConstant(random: Random, low?: number, high?: number): Constant {
  const digit = positiveDigit(random);
  return { digits: digit, exponent: placed(random, [digit], low, high).exponent };
}
