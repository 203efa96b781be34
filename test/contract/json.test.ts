import fc from "fast-check";
import { expect, test } from "vitest";
import { JsonNumber, parseJson, stringifyJson } from "../../src/contract/json.ts";
import { expectRefusal } from "./refusal.ts";

const parse = (text: string) => parseJson(text, "the request");

test.each(["9007199254740993", "-0", "0.10", "1E+5", "1e999"])("the number %s keeps its text", (text) => {
  expect(parse(` ${text}\r\n`)).toStrictEqual(new JsonNumber(text));
});

test("keys keep their order, whatever they are called", () => {
  const text = '{"b":{"b":[{"a":true}],"a":null},"2":"x","1":false,"__proto__":[],"":{}}';
  expect(stringifyJson(parse(text))).toBe(text);
});

test("escapes are decoded, and nothing is normalised", () => {
  expect(parse(String.raw`"\u0000\"\\\/\b\f\n\r\t\ud83d\ude00e\u0301"`)).toBe('\0"\\/\b\f\n\r\t😀e\u0301');
});

test("any JSON means what it means to JSON.parse", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary", depthSize: "medium" }), fc.nat(4), (value, indent) => {
      expect(stringifyJson(parse(JSON.stringify(value, null, indent)))).toBe(JSON.stringify(value));
    }),
  );
});

test.each([
  ...["", " ", "1 2", "[1 2]", "[1,]", "[,]", '{"a":1,}', '{"a"}', '{"a":}', "{a:1}", "[", '{"a":1', "]"],
  ...["01", "-", "+1", ".5", "1.", "1e", "0x10", "NaN", "Infinity", "True", "nul"],
  ...["'a'", '"a', '"\t"', '"\n"', '"\\x41"', '"\\u12"', "// note\n1", "/* note */1"],
  ...["\ufeff1", "\u00a01", "\v1", "\f1", "1\u2028", "1\0"],
])("%j is refused, as JSON.parse refuses it", (text) => {
  expect(() => JSON.parse(text)).toThrow(SyntaxError);
  expectRefusal(() => parse(text), "bad-input", "not valid JSON");
});

test.each([
  ['{\r\n  "a": 1,\r\n}', "the request, line 3, column 1: not valid JSON (property name expected)"],
  ['{"a":{"b":1},\n "\\u0061":2}', 'line 2, column 2: duplicate key "a"'],
  [" \n", "; it is empty"],
  ["[1, \n]", "; remove the comma before ]"],
  ["```json\n[]\n```", "; remove the Markdown fence"],
  ["{'a': 1}", "; strings go between plain double quotes"],
  ['{"a": None}', "; JSON has no None"],
  ['["\\ud83d"]', "line 1, column 2: a string holds half of a surrogate pair"],
  ['["\\ude00\\ud83d"]', "half of a surrogate pair"],
  ['{"\\udc00":1}', "half of a surrogate pair"],
])("the refusal of %j names the place and the cause", (text, cause) => {
  expectRefusal(() => parse(text), "bad-input", cause);
});

test.each([
  ["[", "]"],
  ['{"a":', "}"],
])("nesting with %s stops at 128", (open, close) => {
  const nested = (depth: number) => `${open.repeat(depth)}1${close.repeat(depth)}`;
  expect(stringifyJson(parse(nested(128)))).toBe(nested(128));
  for (const depth of [129, 100_000]) expectRefusal(() => parse(nested(depth)), "bad-input", "past the limit of 128");
});
