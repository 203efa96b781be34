// Back ends that agree could still agree on nonsense. Here the contract meets the real functions that it stands for.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Random, times } from "../operations/random.ts";
import { curveOf, sigmoid } from "../operations/tensors.ts";
import { attention, power, store } from "./attention.ts";
import { cut } from "./notation.ts";
import { add, gate, logits, norm, scale } from "./operations.ts";
import { rope, sine } from "./rope.ts";
import { readCurve } from "./tensors.ts";
import type { Value } from "./values.ts";

const real = ({ digits, exponent }: Value) => digits.map((digit) => Number(digit) * 2 ** exponent);
const total = (list: number[]) => list.reduce((a, b) => a + b);
const largest = (list: number[]) => list.reduce((a, b) => Math.max(a, Math.abs(b)), 0);

/** Numbers spread evenly over ±2^magnitude. */
function spread(random: Random, width: number, magnitude: number): Value {
  return { digits: times(width, () => BigInt(random.between(-(2 ** 30), 2 ** 30))), exponent: magnitude - 30 };
}

/** Expects an error below 2^−precision of the largest number expected. */
function expectClose(actual: Value, expected: number[], precision: number): void {
  expect(actual.digits).toHaveLength(expected.length);
  const errors = real(actual).map((number, i) => number - expected[i]);
  expect(largest(errors) / largest(expected)).toBeLessThan(2 ** -precision);
}

function property(name: string, check: (random: Random) => void): void {
  test(name, () => fc.assert(fc.property(fc.noShrink(fc.integer()), (seed) => check(new Random(seed)))));
}

test("sine is within 3 units of Q30, and exact at both ends", () => {
  const points = [...times(2 ** 16, (i) => i * 16383), ...times(2 ** 14, (i) => 2 ** 30 - 3 * i)];
  const errors = points.map((t) => Number(sine(BigInt(t))) - 2 ** 30 * Math.sin((t * Math.PI) / 2 ** 31));
  expect(largest(errors)).toBeLessThan(3);
  expect([sine(0n), sine(2n ** 30n)]).toEqual([0n, 2n ** 30n]);
});

test("power rises from 32768 to 65525, within 1.5e-4 of the true power", () => {
  const powers = times(4096, (s) => Number(power(BigInt(s))));
  expect(largest(powers.map((p, s) => p / 2 ** (15 + s / 4096) - 1))).toBeLessThan(1.5e-4);
  expect(powers).toEqual(powers.toSorted((a, b) => a - b));
  expect([powers[0], powers[4095], Number(power(-1n))]).toEqual([32768, 65525, 65525]);
});

property("add adds and scale multiplies", (random) => {
  const [x, z] = times(2, () => spread(random, 32, random.between(-20, 20)));
  const factor = { digits: random.between(1, 2 ** 31 - 1), exponent: random.between(-40, 0) };
  const sums = real(x).map((number, i) => number + real(z)[i]);
  const products = real(x).map((number) => number * factor.digits * 2 ** factor.exponent);
  expectClose(add(x, z), sums, 30);
  expectClose(scale(x, factor), products, 30);
});

property("norm divides each part by its root mean square", (random) => {
  const part = random.between(1, 100);
  const [x, gain] = [spread(random, 3 * part, random.between(-40, 40)), spread(random, part, 2)];
  const epsilon = { digits: 1_374_389_535, exponent: -47 };
  const expected = cut(real(x), part).flatMap((p) => {
    const root = Math.sqrt(total(p.map((number) => number ** 2)) / part + epsilon.digits * 2 ** epsilon.exponent);
    return real(gain).map((factor, i) => (factor * p[i]) / root);
  });
  expectClose(norm(x, part, epsilon, gain), expected, 21);
});

property("rope rotates each pair by its position times its frequency", (random) => {
  const turns = times(16, (i) => Math.round(2 ** 32 * 10_000 ** (-i / 16) * random.fraction()));
  const [x, position] = [spread(random, 64, 3), random.between(0, 2 ** 20 - 1)];
  const angles = turns.map((turn) => (2 * Math.PI * ((position * turn) % 2 ** 32)) / 2 ** 32);
  const expected = cut(real(x), 32).flatMap((head) => [
    ...angles.map((angle, i) => head[i] * Math.cos(angle) - head[16 + i] * Math.sin(angle)),
    ...angles.map((angle, i) => head[i] * Math.sin(angle) + head[16 + i] * Math.cos(angle)),
  ]);
  const frequencies = turns.map((turn) => BigInt(turn) << 32n);
  expectClose(rope(x, frequencies, position), expected, 27);
});

property("gate with a sigmoid is SwiGLU", (random) => {
  const [x, z] = [spread(random, 64, random.between(-6, 6)), spread(random, 64, 3)];
  const expected = real(x).map((number, i) => number * sigmoid(number) * real(z)[i]);
  expectClose(gate(x, z, readCurve(curveOf("sigmoid", sigmoid).bytes)), expected, 14);
});

property("logits keeps its numbers, or caps them softly", (random) => {
  const x = spread(random, 64, random.between(0, 6));
  const capped = real(x).map((number) => 30 * Math.tanh(number));
  expectClose(logits(x, null), real(x), 16);
  expectClose(logits(x, { P: readCurve(curveOf("tanh", Math.tanh).bytes), factor: 30 * 2 ** 16 }), capped, 14);
});

property("attention is a softmax in base 2 over the window", (random) => {
  const [width, length, window] = [16, random.between(1, 700), random.between(1, 700)];
  const keys = times(length, () => spread(random, 2 * width, 0));
  const values = times(length, () => spread(random, 2 * width, random.between(-2, 2)));
  const queries = spread(random, 4 * width, random.between(-3, 2));
  const expected = cut(real(queries), width).flatMap((query, h) => {
    const visible = (list: Value[]) => list.slice(-window).map((heads) => cut(real(heads), width)[h >> 1]);
    const weights = visible(keys).map((key) => 2 ** total(key.map((number, i) => number * query[i])));
    const heads = visible(values);
    return times(width, (i) => total(heads.map((head, j) => head[i] * weights[j])) / total(weights));
  });
  const cache = new Map(keys.map((key, j) => [j, store(key, values[j], width)]));
  expectClose(attention(queries, cache, length - 1, window), expected, 8);
});
