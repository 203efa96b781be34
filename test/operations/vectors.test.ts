// The operations that need no matrix and no cache.
import fc from "fast-check";
import { test } from "vitest";
import { LIMITS } from "../../src/contract/limits.ts";
import { limit } from "../oracle/values.ts";
import { affordable, batchSize, holds, oneStep, size } from "./property.ts";
import type { Random } from "./random.ts";
import { step } from "./scenario.ts";
import { anyCurve, anyFrequencies, vector } from "./tensors.ts";
import { anyConstant, anyValue, digits, partedDigits, placed, positiveDigit } from "./values.ts";

const width = size(70, 1100);
const within = (rows: number, width: number) => affordable(rows, width, 12_000);

/** Mostly within a curve's table, which ends at ±2^4, and otherwise on either side of it. */
function curveInput(random: Random, width: number) {
  return random.chance(0.7) ? anyValue(random, width, 0, 6) : anyValue(random, width, -24, 70);
}

test("constant", () =>
  holds({ width, rows: batchSize }, ({ width, rows }, random) => {
    const tensors = [vector("vector", anyValue(random, width))];
    return oneStep(step("constant", "y", [], { vector: "vector" }), tensors, within(rows, width), () => ({}));
  }));

test("slice", () =>
  holds({ start: fc.nat(70), width, rest: fc.nat(9), rows: batchSize }, ({ start, width, rest, rows }, random) =>
    oneStep(step("slice", "y", ["x"], { start, width }), [], within(rows, start + width), () => ({
      inputs: [anyValue(random, start + width + rest)],
    })),
  ));

test("add", () =>
  holds({ width, rows: batchSize }, ({ width, rows }, random) =>
    oneStep(step("add", "y", ["x", "z"]), [], within(rows, width), () => {
      const x = anyValue(random, width);
      const gap = random.sign() * random.pick([random.between(0, 4), random.between(28, 34), random.between(0, 100)]);
      const near = { digits: digits(random, width).map(BigInt), exponent: limit(x.exponent + gap) };
      const cancelling = { ...x, digits: x.digits.map((digit) => (random.chance(1 / width) ? digit / 2n : -digit)) };
      return { inputs: [x, random.pick([near, near, near, cancelling, anyValue(random, width)])] };
    }),
  ));

test("scale", () =>
  holds({ width, rows: batchSize }, ({ width, rows }, random) =>
    oneStep(step("scale", "y", ["x"], { factor: anyConstant(random) }), [], within(rows, width), () => ({
      inputs: [anyValue(random, width)],
    })),
  ));

test("norm", () =>
  holds({ part: width, parts: size(2, 9), gained: fc.boolean(), rows: batchSize }, (shape, random) => {
    const { part, parts, gained, rows } = shape;
    const fields = { part, epsilon: anyConstant(random, -40, 0), gain: gained ? "gain" : null };
    const tensors = gained ? [vector("gain", anyValue(random, part))] : [];
    return oneStep(step("norm", "y", ["x"], fields), tensors, within(rows, parts * part), () => ({
      inputs: [placed(random, partedDigits(random, parts, part), -30, 20)],
    }));
  }));

test("rope", () =>
  holds({ count: size(40, 512), heads: size(3, 9), rows: batchSize }, ({ count, heads, rows }, random) => {
    const tensors = [anyFrequencies(random, "frequencies", count)];
    const last = LIMITS.positions - 1;
    const rope = step("rope", "y", ["x"], { frequencies: "frequencies" });
    return oneStep(rope, tensors, within(rows, 2 * count * (heads + 2)), () => ({
      position: random.pick([0, 1, last, random.between(0, 64), random.between(0, last), random.between(0, last)]),
      inputs: [placed(random, partedDigits(random, heads, 2 * count))],
    }));
  }));

test("gate", () =>
  holds({ width, rows: batchSize }, ({ width, rows }, random) =>
    oneStep(
      step("gate", "y", ["x", "z"], { curve: "curve" }),
      [anyCurve(random, "curve")],
      within(rows, width),
      () => ({
        inputs: [curveInput(random, width), anyValue(random, width)],
      }),
    ),
  ));

test("logits", () =>
  holds({ width, rows: batchSize }, ({ width, rows }, random) =>
    oneStep(step("logits", "y", ["x"], { cap: null }), [], within(rows, width), () => ({
      inputs: [random.chance(0.7) ? anyValue(random, width, 0, 18) : anyValue(random, width, -60, 90)],
    })),
  ));

test("logits with a cap", () =>
  holds({ width, rows: batchSize }, ({ width, rows }, random) => {
    const logits = step("logits", "y", ["x"], { cap: { curve: "curve", factor: positiveDigit(random) } });
    return oneStep(logits, [anyCurve(random, "curve")], within(rows, width), () => ({
      inputs: [curveInput(random, width)],
    }));
  }));
