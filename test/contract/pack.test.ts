// The bytes here are written from the MessagePack specification, not taken from the encoder.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { TallystickError } from "../../src/contract/errors.ts";
import { type Packable, pack, unpack } from "../../src/contract/pack.ts";
import { expectRefusal, fromHex } from "./refusal.ts";

const read = (bytes: Uint8Array) => unpack(bytes, "the sample", "bad-model");
const nested = (depth: number): Packable => (depth === 0 ? 0 : [nested(depth - 1)]);

function mapOf(size: number): [Packable, string] {
  const keys = Array.from({ length: size }, (_, i) => String(100_000 + i));
  const entries = keys.map((key) => `a6 ${Buffer.from(key).toString("hex")} c0`);
  return [Object.fromEntries(keys.map((key) => [key, null])), entries.join("")];
}

function expectEncoding(value: Packable, hex: string): void {
  expect(Buffer.from(pack(value)).toString("hex")).toBe(hex.replaceAll(" ", ""));
  expect(read(fromHex(hex))).toEqual(value);
}

describe("the one encoding", () => {
  test.each<[Packable, string]>([
    [null, "c0"],
    [false, "c2"],
    [true, "c3"],
    [0, "00"],
    [64, "40"],
    [127, "7f"],
    [128, "cc 80"],
    [255, "cc ff"],
    [256, "cd 0100"],
    [65_535, "cd ffff"],
    [65_536, "ce 00010000"],
    [2 ** 32 - 1, "ce ffffffff"],
    [2 ** 32, "d3 0000000100000000"],
    [2 ** 53 - 1, "d3 001fffffffffffff"],
    [-1, "ff"],
    [-32, "e0"],
    [-33, "d0 df"],
    [-128, "d0 80"],
    [-129, "d1 ff7f"],
    [-32_768, "d1 8000"],
    [-32_769, "d2 ffff7fff"],
    [-(2 ** 31), "d2 80000000"],
    [-(2 ** 31) - 1, "d3 ffffffff7fffffff"],
    [1 - 2 ** 53, "d3 ffe0000000000001"],
    [" ~", "a2 207e"],
    [{ b: 1, aa: 2, B: 3, a: [] }, "84 a142 03 a161 90 a26161 02 a162 01"],
    [{ 9: 1, 10: 2 }, "82 a23130 02 a139 01"],
    [JSON.parse('{"__proto__":1}'), "81 a9 5f5f70726f746f5f5f 01"],
    [nested(16), `${"91".repeat(16)} 00`],
  ])("of %j", expectEncoding);

  test.each([
    [0, "a0", "c4 00", "90", "80"],
    [15, "af", "c4 0f", "9f", "8f"],
    [16, "b0", "c4 10", "dc 0010", "de 0010"],
    [31, "bf", "c4 1f", "dc 001f", "de 001f"],
    [32, "d9 20", "c4 20", "dc 0020", "de 0020"],
    [255, "d9 ff", "c4 ff", "dc 00ff", "de 00ff"],
    [256, "da 0100", "c5 0100", "dc 0100", "de 0100"],
    [65_535, "da ffff", "c5 ffff", "dc ffff", "de ffff"],
    [65_536, "db 00010000", "c6 00010000", "dd 00010000", "df 00010000"],
  ])("of a string, bytes, an array and a map of length %i", (length, string, bytes, array, map) => {
    expectEncoding("a".repeat(length), string + "61".repeat(length));
    expectEncoding(new Uint8Array(length).fill(0xff), bytes + "ff".repeat(length));
    expectEncoding(new Array(length).fill(1), array + "01".repeat(length));
    const [value, entries] = mapOf(length);
    expectEncoding(value, map + entries);
  });

  test("of negative zero is zero's", () => expect(pack(-0)).toEqual(fromHex("00")));

  test("is not overwritten by the next", () => {
    expect([pack("one"), pack("two")]).toEqual([fromHex("a3 6f6e65"), fromHex("a3 74776f")]);
  });
});

test.each<[Packable, string]>([
  [0.5, "0.5 is not an integer"],
  [2 ** 53, "is not an integer below 2^53"],
  [Number.NaN, "NaN is not an integer"],
  ["é", "not printable ASCII"],
  ["a\n", "not printable ASCII"],
  [{ "\x7f": 1 }, "not printable ASCII"],
  [nested(17), "past the limit of 16"],
])("pack has no encoding for %j", (value, cause) => expect(() => pack(value)).toThrow(cause));

test.each([
  ["nothing", ""],
  ["a second value", "01 01"],
  ["the unused byte", "c1"],
  ["a cut integer", "cd 01"],
  ["a cut string", "a3 6161"],
  ["cut bytes", "c4 03 0000"],
  ["a cut array", "92 01"],
  ["a key with no value", "81 a161"],
  ["lengths far past the end", "dd ffffffff"],
  ["127 in a uint 8", "cc 7f"],
  ["255 in a uint 16", "cd 00ff"],
  ["65535 in a uint 32", "ce 0000ffff"],
  ["2^32 − 1 in an int 64", "d3 00000000ffffffff"],
  ["2^32 in a uint 64", "cf 0000000100000000"],
  ["256 in an int 16", "d1 0100"],
  ["−32 in an int 8", "d0 e0"],
  ["−128 in an int 16", "d1 ff80"],
  ["−32768 in an int 32", "d2 ffff8000"],
  ["−2^31 in an int 64", "d3 ffffffff80000000"],
  ["2^53", "d3 0020000000000000"],
  ["−2^53", "d3 ffe0000000000000"],
  ["1 in a float 32", "ca 3f800000"],
  ["2^32 in a float 64", "cb 41f0000000000000"],
  ["a fraction", "cb 3fe0000000000000"],
  ["a short string in a str 8", "d9 01 61"],
  ["a short string in a str 16", "da 0001 61"],
  ["short bytes in a bin 16", "c5 0001 00"],
  ["a short array in an array 16", "dc 0001 00"],
  ["a short map in a map 16", "de 0001 a161 00"],
  ["a string beyond ASCII", "a2 c3a9"],
  ["a string with a byte order mark", "a4 efbbbf 61"],
  ["a string that is not UTF-8", "a1 ff"],
  ["an overlong letter", "a2 c1a1"],
  ["a control character", "a1 0a"],
  ["keys out of order", "82 a162 00 a161 00"],
  ["keys in order of length", "82 a162 00 a26161 00"],
  ["a duplicate key", "82 a161 00 a161 00"],
  ["an integer key", "81 01 00"],
  ["a nil key", "81 c0 00"],
  ["a key of bytes", "81 c40161 00"],
  ["a timestamp", "d6 ff 00000000"],
  ["an unknown extension", "d4 01 00"],
  ["msgpackr's undefined", "d4 00 00"],
  ["msgpackr's record", "d4 72 40 91 a161 01"],
  ["msgpackr's typed array", "c7 02 74 01 07"],
  ["msgpackr's reference, in a cycle", "d6 69 00000001 91 d6 70 00000001"],
  ["17 levels of arrays", `${"91".repeat(17)} 00`],
  ["17 levels of maps", `${"81 a161".repeat(17)} 00`],
  ["more levels than the stack holds", `${"91".repeat(100_000)} 00`],
])("unpack refuses %s", (_, hex) => {
  expectRefusal(() => read(fromHex(hex)), "bad-model", "the sample is not canonical MessagePack");
  // A refusal must leave nothing in the decoder: records would take over the integers from 64.
  expect(read(fromHex("92 40 41"))).toEqual([64, 65]);
});

const { packable } = fc.letrec<{ packable: Packable }>((tie) => ({
  packable: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(fc.constant(null), fc.boolean(), fc.integer(), fc.maxSafeInteger(), fc.string(), fc.uint8Array()),
    fc.array(tie("packable"), { maxLength: 4 }),
    fc.dictionary(fc.string(), tie("packable"), { maxKeys: 4 }),
  ),
}));

test("any value comes back", () => {
  fc.assert(
    fc.property(packable, (value) => {
      expect(read(pack(value))).toEqual(value);
    }),
  );
});

test("a changed byte gives another value or a refusal, never the same value", () => {
  const value = { a: [1, -200, 2 ** 40, null], b: Uint8Array.of(7), c: { d: "e" } };
  const bytes = pack(value);
  const outcome = (changed: Uint8Array) => {
    try {
      return JSON.stringify(read(changed)) === JSON.stringify(value) ? "same" : "other";
    } catch (error) {
      return error instanceof TallystickError ? "refused" : error;
    }
  };
  for (const [index, original] of bytes.entries()) {
    const outcomes = Array.from({ length: 256 }, (_, byte) => outcome(bytes.with(index, byte)));
    expect(outcomes.splice(original, 1)).toEqual(["same"]);
    expect(outcomes.filter((result) => result !== "other" && result !== "refused")).toEqual([]);
  }
});
