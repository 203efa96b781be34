import fc from "fast-check";
import { expect, test } from "vitest";
import { abs, below, bits, div, mod, round, saturate, squareRoot } from "./notation.ts";
import { divide, merge, narrow } from "./values.ts";

const wide = fc.bigInt(-(2n ** 62n), 2n ** 62n);

test("div floors, and mod is never negative", () => {
  expect([-7n, -6n, -1n, 0n, 7n].map((a) => div(a, 3n))).toEqual([-3n, -2n, -1n, 0n, 2n]);
  expect([-7n, -6n, -1n, 0n, 7n].map((a) => mod(a, 3n))).toEqual([2n, 0n, 2n, 0n, 1n]);
});

test("bits counts the magnitude's", () => {
  expect([0n, 1n, -1n, 2n, 255n, -255n, 256n, -256n].map(bits)).toEqual([0, 1, 1, 2, 8, 8, 9, 9]);
});

test("saturate is symmetric", () => {
  expect([-32768n, -32767n, 32767n, 32768n].map((a) => saturate(a, 16))).toEqual([-32767n, -32767n, 32767n, 32767n]);
});

test("round is the contract's formula, and sends ties up", () => {
  expect([-3n, -1n, 1n, 3n].map((a) => round(a, 1))).toEqual([-1n, 0n, 1n, 2n]);
  fc.assert(
    fc.property(wide, (a) => {
      for (let n = 1n; n < 70n; n++) expect(round(a, n)).toBe(div(a + 2n ** (n - 1n), 2n ** n));
      for (let n = 0n; n < 70n; n++) expect(round(a, -n)).toBe(a * 2n ** n);
    }),
  );
});

test("long shifts give 0, but for 2^62 at 63", () => {
  const edges = [-(2n ** 62n), -1n, 2n ** 62n - 1n, 2n ** 62n];
  expect(edges.map((a) => round(a, 63))).toEqual([0n, 0n, 0n, 1n]);
  for (const n of [64, 2 ** 41]) expect(edges.map((a) => round(a, n))).toEqual([0n, 0n, 0n, 0n]);
});

test("squareRoot floors", () => {
  fc.assert(
    fc.property(fc.bigInt(1n, 2n ** 31n), (root) => {
      expect([-1n, 0n, 2n * root].map((extra) => squareRoot(root * root + extra))).toEqual([root - 1n, root, root]);
    }),
  );
});

test("a false bound throws", () => {
  expect(below(-255n, 8, "x")).toBe(-255n);
  expect(() => below(-256n, 8, "x")).toThrow("x is -256, which is not below 2^8");
});

test("narrow widens, rounds, saturates and clamps", () => {
  expect(narrow([0n, 0n], 5, 16)).toEqual({ digits: [0n, 0n], exponent: -1024 });
  expect(narrow([3n, -1n], 0, 16)).toEqual({ digits: [24576n, -8192n], exponent: -13 });
  expect(narrow([65535n, -65535n, -3n], 0, 16)).toEqual({ digits: [32767n, -32767n, -1n], exponent: 1 });
  expect(narrow([-131071n], 1023, 16)).toEqual({ digits: [-32767n], exponent: 1023 });
  expect(narrow([1n], -1024, 16)).toEqual({ digits: [16384n], exponent: -1024 });
});

test("merge rounds to the largest exponent", () => {
  const merged = merge([
    { digits: [6n, -6n], exponent: 1 },
    { digits: [5n], exponent: 3 },
  ]);
  expect(merged).toEqual({ digits: [2n, -1n, 5n], exponent: 3 });
});

test("divide is right to 27 bits", () => {
  fc.assert(
    fc.property(wide, fc.bigInt(1n, 2n ** 62n), (x, d) => {
      const { digits, exponent } = divide([x], 200, d, 0);
      expect(abs(round(digits[0], -exponent) * d - (x << 200n))).toBeLessThanOrEqual(abs(x) << 173n);
    }),
  );
});
