import { readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import {
  bitsOf,
  exp,
  LN_2,
  log,
  narrowReals,
  PI,
  powerOfTwo,
  toFixed,
  toNumber,
  toReal,
  UNIT,
} from "../../src/model/real.ts";
import { readRope } from "../../src/model/rope.ts";
import { CURVES, scoreFactor } from "../../src/model/tables.ts";
import { llama3Radians } from "./float-llama.ts";

// The long integers here come from Python's decimal module, at 90 digits.

test.each([
  ["π", PI, 1069028584064966747859680373161870783301n],
  ["ln 2", LN_2, 235865763225513294137944142764154484399n],
  ["e", exp(UNIT), 924983374546220337150911035843336795079n],
  ["e^-16", exp(-16n * UNIT), 38293735615330848145349245349513n],
  ["ln 500000", log(toReal(500_000)), 4465308869659785106694086753456529734950n],
])("%s is right to 128 bits", (_, real, expected) => {
  expect(toFixed(real, 128n)).toBe(expected);
});

test("exp and log agree with this engine's", () => {
  fc.assert(
    fc.property(fc.integer({ min: -40_000, max: 40_000 }), (thousandths) => {
      const x = thousandths / 1000;
      expect(toNumber(exp(toReal(x))) / Math.exp(x)).toBeCloseTo(1, 14);
      expect(toNumber(log(toReal(Math.exp(x))))).toBeCloseTo(x, 13);
    }),
  );
});

test("bitsOf steps at each power of two", () => {
  for (let n = -1000; n <= 1000; n++) {
    expect(powerOfTwo(n)).toBe(n < 0 ? 1 / Number(1n << BigInt(-n)) : Number(1n << BigInt(n)));
    expect([bitsOf(powerOfTwo(n) * (1 - Number.EPSILON)), bitsOf(powerOfTwo(n))]).toEqual([n, n + 1]);
  }
});

test.each([
  [[0, -0], [0, 0], -1024],
  [[1, -0.25], [64, -16], -6],
  [[64, 2.5, -2.5], [64, 3, -2], 0],
  [[127.75, -127.75], [127, -127], 0],
])("narrowReals takes %j to 8 bits", (numbers, digits, exponent) => {
  expect(narrowReals(numbers, 8)).toEqual({ digits: Int32Array.from(digits), exponent });
});

test.each([
  ["sigmoid", (x) => 1 / (1 + Math.exp(-x))],
  ["gelu", (x) => (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3))) / 2],
  ["tanh", Math.tanh],
])("the curve %s is correctly rounded", (name, real) => {
  const exact = Array.from({ length: 2049 }, (_, k) => 2 ** 24 * real((k - 1024) / 64));
  expect([...CURVES[name]()]).toEqual(exact.map(Math.round));
});

test("the score factor is log2(e) over the root of the head's width", () => {
  expect(scoreFactor(64)).toBe(Math.LOG2E / 8);
  expect(scoreFactor(80)).toBeCloseTo(Math.LOG2E / Math.sqrt(80), 15);
});

test("frequencies are right to all 64 bits", () => {
  const { frequencies } = readRope({ rope_theta: 100_000 }, 64, 1, "config");
  expect([frequencies[0], frequencies[1], frequencies[31]]).toEqual([
    2935890503282001226n,
    2048754186989806250n,
    42071679960424n,
  ]);
});

test("Llama 3's scaling keeps, blends and slows frequencies as its reference does", () => {
  const scaling = { factor: 32, low_freq_factor: 1, high_freq_factor: 4, original_max_position_embeddings: 8192 };
  const { frequencies } = readRope({ rope_type: "llama3", rope_theta: 500_000, ...scaling }, 128, 1, "config");
  for (const [index, radians] of llama3Radians(128, 500_000, 32, 8192).entries()) {
    expect(((Number(frequencies[index]) / 2 ** 64) * 2 * Math.PI) / radians).toBeCloseTo(1, 10);
  }
});

test("conversion uses nothing that differs between engines, and nothing of Node's", () => {
  const folder = new URL("../../src/model/", import.meta.url);
  for (const name of readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".ts"))) {
    const code = readFileSync(new URL(name, folder), "utf8").replace(/\/\/.*|\/\*[\s\S]*?\*\//g, "");
    expect(code, name).not.toMatch(/Math\.(?!(abs|ceil|floor|max|min|round)\b)|(?<!\b2) \*\* |"node:|[lL]ocale/);
  }
});
