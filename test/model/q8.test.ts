import fc from "fast-check";
import { expect, test } from "vitest";
import { columnSizes, importanceOf } from "../../src/model/recipes/columns.ts";
import { EIGHT_BITS } from "../../src/model/recipes/q8.ts";
import { quantise } from "../../src/model/recipes/rows.ts";

const groupOf = (width: number) => EIGHT_BITS.coding(width).group;

interface Row {
  exponent: number;
  /** Each code times its scale. */
  weights: number[];
  numbers: number[];
}

function quantised(rows: number[][], factor = 1, importance = rows[0].map(() => 1)) {
  const width = rows[0].length;
  const { bytes, exponent } = quantise(
    EIGHT_BITS,
    Float32Array.from(rows.flat()),
    Float64Array.from(importance),
    factor,
  );
  const [view, size] = [new DataView(bytes.buffer), bytes.length / rows.length];
  const decode = (_: unknown, row: number): Row => {
    const scale = (column: number) => view.getInt16(row * size + 2 + 2 * Math.floor(column / groupOf(width)), true);
    const weights = rows[0].map((_, column) => view.getInt8((row + 1) * size - width + column) * scale(column));
    const exponent = view.getInt16(row * size, true);
    return { exponent, weights, numbers: weights.map((weight) => weight * 2 ** exponent) };
  };
  return { exponent, rows: rows.map(decode) };
}

const largest = (list: number[]): number => Math.max(...list.map(Math.abs));
const wavy = (width: number, seed: number): number[] =>
  Array.from({ length: width }, (_, i) => Math.fround(Math.sin((i + seed) ** 2)));

const anyFloat = fc.float({ noNaN: true, noDefaultInfinity: true });
const evenFloat = fc.integer({ min: -(2 ** 20), max: 2 ** 20 }).map((n) => n / 2 ** 20);
const matrices = fc
  .tuple(fc.integer({ min: 1, max: 200 }), fc.constantFrom(anyFloat, evenFloat))
  .chain(([width, number]) =>
    fc.array(fc.array(number, { minLength: width, maxLength: width }), { minLength: 1, maxLength: 4 }),
  );
const factors = fc.constantFrom(1, 0.18033688011112042, 1.02);

test("groups have 64 columns unless only 32 divides the width", () => {
  expect([64, 576, 96, 160, 100, 1].map(groupOf)).toEqual([64, 64, 32, 32, 64, 64]);
});

test("each weight is within half a step of its group, give or take the scale's own rounding", () => {
  fc.assert(
    fc.property(matrices, factors, (rows, factor) => {
      const group = groupOf(rows[0].length);
      for (const [index, { numbers }] of quantised(rows, factor).rows.entries()) {
        const wanted = rows[index].map((number) => number * factor);
        for (const [column, number] of numbers.entries()) {
          const start = column - (column % group);
          const bound = largest(wanted.slice(start, start + group)) / 240 + largest(wanted) / 2 ** 14;
          expect(Math.abs(number - wanted[column])).toBeLessThanOrEqual(bound);
        }
      }
    }),
  );
});

test("the worst input saturates no row, and fills the top bit of one", () => {
  fc.assert(
    fc.property(matrices, factors, (numbers, factor) => {
      fc.pre(largest(numbers.flat()) > 0);
      const { exponent, rows } = quantised(numbers, factor);
      const worst = rows.map((row) => {
        expect(exponent).toBeGreaterThanOrEqual(row.exponent);
        const total = 32_767 * row.weights.reduce((sum, weight) => sum + Math.abs(weight), 0);
        return Math.round(total / 2 ** Math.min(exponent - row.exponent, 62));
      });
      expect(largest(worst)).toBeLessThan(2 ** 31);
      expect(largest(worst)).toBeGreaterThan(0.9999 * 2 ** 30);
    }),
  );
});

test("zeros have the lowest exponent", () => {
  const zeros = Array(70).fill(0);
  expect(quantised([zeros])).toEqual({ exponent: -1024, rows: [{ exponent: -1024, weights: zeros, numbers: zeros }] });
});

test.each([127, 123, 120])("weights that are already codes up to %i lose nothing", (top) => {
  const row = wavy(64, top).map((number, column) => (column === 9 ? -top : Math.round(119 * number) + 0) / 512);
  expect(quantised([row]).rows[0].numbers).toEqual(row);
});

test("a column that matters more gets far less of the error", () => {
  const rows = Array.from({ length: 300 }, (_, row) => wavy(64, 64 * row));
  const errorAt5 = (importance: number): number =>
    quantised(rows, 1, Array(64).fill(1).with(5, importance)).rows.reduce(
      (sum, { numbers }, row) => sum + (numbers[5] - rows[row][5]) ** 2,
      0,
    );
  expect(errorAt5(4096)).toBeLessThan(errorAt5(1) / 3);
});

test("small columns matter in a matrix, and large ones in an embedding, within bounds", async () => {
  const sample = Float32Array.of(0, 1, -2, 2, 4, 900, 2, 0, -1, 2, 2, -4, 900, -2);
  const sizes = await columnSizes({ name: "w", rows: 2, width: 7, rowBytes: 28, read: async () => sample });
  expect([...sizes]).toEqual([1 / 8, 1 / 2, 1, 1, 2, 8, 1]);
  expect([...importanceOf(sizes, false)]).toEqual([4096, 16, 1, 1, 1 / 16, 1 / 4096, 1]);
  expect([...importanceOf(sizes, true)]).toEqual([1 / 4096, 1 / 16, 1, 1, 16, 4096, 1]);
});

test("columns are alike when most are zero", async () => {
  const read = async () => Float32Array.of(0, 0, 5);
  expect([...(await columnSizes({ name: "w", rows: 1, width: 3, rowBytes: 12, read }))]).toEqual([1, 1, 1]);
});
