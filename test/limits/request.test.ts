import { expect, test } from "vitest";
import { parseJson } from "../../src/contract/json.ts";
import { LIMITS } from "../../src/contract/limits.ts";
import { LOCAL_LIMITS } from "../../src/contract/local-limits.ts";
import { unpack } from "../../src/contract/pack.ts";
import { parseRequest } from "../../src/evidence/request.ts";
import { expectRefusal } from "../contract/refusal.ts";
import { user, utf8 } from "../support/tiny.ts";
import { expectLimit, repeated } from "./support.ts";

const parse = (request: object) => parseRequest(utf8(JSON.stringify(request)));
const withField = (field: string, text: string) => parseRequest(utf8(`{"prompt":"a","${field}":${text}}`));
const times = (count: number, item: unknown) => new Array(count).fill(item);

test.each<[string, number, (size: number) => unknown]>([
  ["bytes", LIMITS.requestBytes, (size) => parseRequest(utf8(`{"prompt":"${"a".repeat(size - 13)}"}`))],
  ["messages", LIMITS.messages, (size) => parse({ messages: times(size, user("")) })],
  [
    "parts of a message",
    LIMITS.messages,
    (size) => parse({ messages: [user(times(size, { type: "text", text: "" }))] }),
  ],
  ["prompt tokens", LIMITS.positions, (size) => parse({ prompt: times(size, 1) })],
])("a request's %s", (_, limit, attempt) => expectLimit(limit, attempt, "limit"));

test.each([
  ["temperature", "0", "-0.000001", "100", "100.000001"],
  ["top_p", "0", "-0.000001", "1", "1.000001"],
  ["min_p", "0", "-0.000001", "1", "1.000001"],
  ["frequency_penalty", "-2", "-2.000001", "2", "2.000001"],
  ["presence_penalty", "-2", "-2.000001", "2", "2.000001"],
  ["repetition_penalty", "0.000001", "0", "10", "10.000001"],
  ["top_k", "0", "-1", "1048576", "1048577"],
  ["max_tokens", "1", "0", "1048576", "1048577"],
  ["n", "1", "0", "128", "129"],
  ["seed", "-9223372036854775808", "-9223372036854775809", "18446744073709551615", "18446744073709551616"],
  ["logit_bias", '{"0":-100}', '{"0":-100.000001}', '{"0":100}', '{"0":100.000001}'],
  ["logit_bias", '{"0":1}', '{"-1":1}', '{"1048575":1}', '{"1048576":1}'],
])("%s takes %s, and not %s", (field, least, below, most, above) => {
  for (const text of [least, most]) expect(() => withField(field, text)).not.toThrow();
  for (const text of [below, above]) expectRefusal(() => withField(field, text), "bad-input", field);
});

test("a token id", () => expectLimit(LIMITS.vocabulary - 1, (id) => parse({ prompt: [id] }), "bad-input"));

test("a token has one bias", () =>
  expectRefusal(() => withField("logit_bias", '{"1":1,"1":2}'), "bad-input", "duplicate"));

test("the objects and arrays in JSON", () =>
  expectLimit(LOCAL_LIMITS.jsonContainers, (size) => parseJson(`[${"[],".repeat(size - 2)}[]]`, "it"), "local-limit"));

test("the values in JSON", () => {
  const text = `[${'"",'.repeat(LOCAL_LIMITS.jsonValues)}]`;
  expectRefusal(() => parseJson(text, "it"), "local-limit", `${LOCAL_LIMITS.jsonValues + 1} is past the limit`);
});

const read = (bytes: Uint8Array) => unpack(bytes, "it", "bad-input");

test.each([
  ["values", LOCAL_LIMITS.packValues, 0],
  ["containers", LOCAL_LIMITS.packContainers, 0x90],
])("the %s in MessagePack", (_, limit, byte) =>
  expectLimit(limit, (size) => read(repeated(byte, size - 1)), "local-limit"),
);

test("nesting in MessagePack", () =>
  expectLimit(
    LIMITS.packDepth,
    (depth) => read(Uint8Array.from([...times(depth, 0x91), 0])),
    "bad-input",
    "limit of 16",
  ));

test("a message quotes only the ends of a long name", () => {
  expect(() => withField("x".repeat(1e6), "1")).toThrow(
    /^the request has the field "x{1,2000} \.\.\. x{1,2000}", which/,
  );
});
