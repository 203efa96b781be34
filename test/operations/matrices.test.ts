// `embed` and `linear`. Every scenario also compares the seal's sums.
import fc from "fast-check";
import { test } from "vitest";
import { affordable, batchSize, holds, oneStep, size } from "./property.ts";
import { times } from "./random.ts";
import { step } from "./scenario.ts";
import { anyMatrix, GROUPS } from "./tensors.ts";
import { anyValue } from "./values.ts";

const group = fc.constantFrom(...GROUPS);
const rows = size(70, 300);

test("embed", () =>
  holds({ rows, width: size(200, 600), group, batch: batchSize }, ({ batch, ...shape }, random) => {
    const tensors = [anyMatrix(random, { name: "matrix", ...shape })];
    return oneStep(
      step("embed", "y", [], { matrix: "matrix" }),
      tensors,
      affordable(batch, shape.width, 12_000),
      () => ({
        token: random.chance(0.1) ? shape.rows - 1 : random.between(0, shape.rows - 1),
      }),
    );
  }));

test.each([
  ["one row or a few, as in decoding", size(3, 5), size(200, 1100)],
  ["many rows", batchSize, size(150, 300)],
  ["whole groups, as in real models", batchSize, size(4, 9).map((groups) => 128 * groups)],
])("linear on %s", (_, batch, width) =>
  holds({ rows, width, group, batch }, ({ batch, rows, width, group }, random) => {
    const shape = { name: "matrix", rows: affordable(rows, width * Math.min(batch, 16), 250_000), width, group };
    const count = affordable(batch, (shape.rows + 8) * width, 400_000);
    return oneStep(step("linear", "y", ["x"], { matrix: "matrix" }), [anyMatrix(random, shape)], count, () => ({
      inputs: [anyValue(random, width)],
    }));
  }),
);

// Winograd's form adds codes to digits in 16 bits. It needs a batch of eight tiles, and tiles of lists that leave room.
test.each([32_640, 32_641, 32_767])("linear on a large batch whose digits reach ±%d", (peak) =>
  holds({ rows: size(6, 33), width: size(140), group }, (shape, random) => {
    const digit = () => (random.chance(0.5) ? sign * peak : random.between(-32_000, 32_000));
    const sign = random.sign();
    const tensors = [anyMatrix(random, { name: "matrix", ...shape })];
    return oneStep(step("linear", "y", ["x"], { matrix: "matrix" }), tensors, 67, () => ({
      inputs: [{ digits: times(shape.width, () => BigInt(digit())), exponent: -15 }],
    }));
  }),
);
