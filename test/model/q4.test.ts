import fc from "fast-check";
import { expect, test } from "vitest";
import { FOUR_BITS } from "../../src/model/recipes/q4.ts";
import { quantise } from "../../src/model/recipes/rows.ts";
import { Random, times } from "../operations/random.ts";
import { readMatrix } from "../oracle/tensors.ts";

const { levels } = FOUR_BITS.coding(1);

/** One row, as the oracle reads it back. */
function rounded(numbers: number[]) {
  const { bytes, exponent } = quantise(
    FOUR_BITS,
    Float32Array.from(numbers),
    new Float64Array(numbers.length).fill(1),
    1,
  );
  const { codes, weights, shift } = readMatrix({ rows: 1, exponent, ...FOUR_BITS.coding(numbers.length) }, bytes).row(
    0,
  );
  return { codes, weights, shift, numbers: weights.map((weight) => Number(weight) * 2 ** (exponent - shift) + 0) };
}

const squares = (list: number[]) => list.reduce((sum, number) => sum + number * number, 0);

test.each([1, -1])("weights that are already levels lose nothing, with sign %i and an odd width", (sign) => {
  const row = times(67, (column) => (sign * levels[((7 * column) % 16) * Number(column !== 65)]) / 1024 + 0);
  expect(rounded(row).numbers).toEqual(row);
});

test("bell-shaped weights keep all but 8% of their size", () => {
  const random = new Random(1);
  const row = times(8192, () => times(12, () => random.between(-1000, 1000)).reduce((a, b) => a + b) / 2 ** 16);
  const errors = rounded(row).numbers.map((number, column) => number - row[column]);
  expect(Math.sqrt(squares(errors) / squares(row))).toBeLessThan(0.08);
});

test("any row is rounded to something near it, and no input saturates it", () => {
  const rows = fc.array(fc.float({ noNaN: true, noDefaultInfinity: true }), {
    minLength: 1,
    maxLength: 100,
    size: "max",
  });
  const property = fc.property(rows, (row) => {
    const { numbers, weights, shift } = rounded(row);
    const largest = Math.max(...row.map(Math.abs));
    for (const [column, number] of numbers.entries())
      expect(Math.abs(number - row[column])).toBeLessThanOrEqual(largest / 4);
    expect(
      (32_767n * weights.reduce((sum, weight) => sum + (weight < 0 ? -weight : weight), 0n)) >> BigInt(shift),
    ).toBeLessThan(2n ** 31n);
  });
  fc.assert(property, { examples: [[[0, 0, 0]]] });
});
