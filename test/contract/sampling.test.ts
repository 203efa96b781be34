import fc from "fast-check";
import { expect, test } from "vitest";
import { divideRounding, ONE, parseDecimal } from "../../src/contract/sampling.ts";

test.each([
  ["0", 0n],
  ["-0", 0n],
  ["0.7", 700_000n],
  ["-2", -2_000_000n],
  ["7E-1", 700_000n],
  ["0.007e+2", 700_000n],
  ["0.0000005", 1n],
  ["0.00000049999999999999999999999", 0n],
  ["-0.0000005", 0n],
  ["-0.00000050000000000000000000001", -1n],
  ["-0.0000015", -1n],
  ["1e-999999999999", 0n],
  ["0e999999999999", 0n],
])("%s is %s millionths", (text, millionths) => expect(parseDecimal(text, ONE)).toBe(millionths));

test.each([
  ["9007199254740993", 9007199254740993n],
  ["18446744073709551615", 2n ** 64n - 1n],
  ["-9223372036854775808", -(2n ** 63n)],
  ["7.0", 7n],
  ["1.5e1", 15n],
  ["1.5", undefined],
  ["1e-999", undefined],
])("as a whole number, %s is %s", (text, whole) => expect(parseDecimal(text, 1)).toBe(whole));

test.each(["", "0,7", "NaN", "Infinity", ".5", "5.", "+1", "01", "1e", "0x10", " 1", "1\n", "1_000", "١"])(
  "%j is no number",
  (text) => expect(parseDecimal(text, ONE)).toBeUndefined(),
);

test("a number has at most 64 characters", () => {
  expect(parseDecimal("1".padEnd(64, "0"), 1)).toBe(10n ** 63n);
  expect(parseDecimal("1".padEnd(65, "0"), 1)).toBeUndefined();
});

test("a huge power stays past every range", () => {
  expect(parseDecimal(`${"0.".padEnd(50, "0")}1e999999999999`, 1)).toBeGreaterThan(2n ** 64n);
});

test("divideRounding gives the nearest integer, and the higher of two", () => {
  fc.assert(
    fc.property(fc.bigInt(), fc.bigInt(1n, 2n ** 70n), (quotient, half) => {
      const rounded = [-half - 1n, -half, half - 1n, half].map((rest) =>
        divideRounding(quotient * 2n * half + rest, 2n * half),
      );
      expect(rounded).toEqual([quotient - 1n, quotient, quotient, quotient + 1n]);
    }),
  );
  expect([-5n, -4n, -2n, -1n, 1n, 2n].map((a) => divideRounding(a, 3n))).toEqual([-2n, -1n, -1n, 0n, 0n, 1n]);
});
