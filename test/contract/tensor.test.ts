import * as v from "valibot";
import { expect, test } from "vitest";
import { bytesOf } from "../../src/contract/digest.ts";
import { checkTensorBytes, type Tensor, tensorBytes, tensorSchema } from "../../src/contract/tensor.ts";
import { expectRefusal } from "./refusal.ts";

const matrix: Tensor = { type: "matrix", name: "m", rows: 3, width: 65, group: 32, exponent: 0 };
const vector: Tensor = { type: "vector", name: "v", width: 3, exponent: 0 };
const curve: Tensor = { type: "curve", name: "c" };
const frequencies: Tensor = { type: "frequencies", name: "f", count: 5 };
const bytes: Tensor = { type: "bytes", name: "b", length: 7 };

test("each type has the contract's size", () => {
  const sizes = [3 * (2 + 2 * 3 + 65), 12, 8196, 40, 7];
  expect([matrix, vector, curve, frequencies, bytes].map(tensorBytes)).toEqual(sizes);
});

test.each([
  { tensor: matrix, field: "rows", low: 1, high: 2 ** 20 },
  { tensor: matrix, field: "width", low: 1, high: 2 ** 17 },
  { tensor: matrix, field: "group", low: 32, high: 128 },
  { tensor: matrix, field: "exponent", low: -1024, high: 1023 },
  { tensor: vector, field: "width", low: 1, high: 2 ** 17 },
  { tensor: vector, field: "exponent", low: -1024, high: 1023 },
  { tensor: frequencies, field: "count", low: 1, high: 512 },
  { tensor: bytes, field: "length", low: 0, high: 2 ** 28 },
])("$field of a $tensor.type is from $low to $high", ({ tensor, field, low, high }) => {
  const valid = [low - 1, low, low + 0.5, high, high + 1].map((number) =>
    v.is(tensorSchema, { ...tensor, [field]: number }),
  );
  expect(valid).toEqual([false, true, false, true, false]);
});

test("a vector may hold any digit but −2^31, wherever its bytes start", () => {
  const check = (...digits: number[]) =>
    checkTensorBytes(vector, Buffer.from([0, ...bytesOf(Int32Array.from(digits))]).subarray(1));
  expect(() => check(2 ** 31 - 1, 1 - 2 ** 31, 128)).not.toThrow();
  expectRefusal(() => check(-(2 ** 31), 0, 0), "bad-model", "element 0 of v");
  expectRefusal(() => check(0, 0, -(2 ** 31)), "bad-model", "element 2 of v");
});

/** Checks a level curve with one point moved. */
function checkCurve(level: number, k: number, point: number): void {
  checkTensorBytes(curve, bytesOf(new Int32Array(2049).fill(level).with(k, point)));
}

test.each([0, 1000, 2048].flatMap((k) => [1, -1].map((sign) => [k, sign])))(
  "point %i of a curve is bounded in height and slope, with sign %i",
  (k, sign) => {
    const top = sign * 2 ** 24;
    expect(() => checkCurve(top, k, top)).not.toThrow();
    expectRefusal(() => checkCurve(top, k, top + sign), "bad-model", `element ${k} of c`);
    expect(() => checkCurve(0, k, sign * (2 ** 19 - 1))).not.toThrow();
    expectRefusal(() => checkCurve(0, k, sign * 2 ** 19), "bad-model", `element ${Math.max(k, 1)} of c`);
  },
);

test.each([matrix, frequencies, bytes])("any bytes are a valid $type", (tensor) => {
  const lowestDigits = Uint8Array.from({ length: tensorBytes(tensor) }, (_, i) => (i % 4 === 3 ? 0x80 : 0));
  expect(() => checkTensorBytes(tensor, lowestDigits)).not.toThrow();
});
