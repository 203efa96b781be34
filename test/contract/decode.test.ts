import { expect, test } from "vitest";
import { decodeFile } from "../../src/contract/decode.ts";
import { expectRefusal, fromHex } from "./refusal.ts";

const decode = (hex: string) => decodeFile(fromHex(hex), "prompt.txt");

test.each([
  ["UTF-8", "65 cc81 00 0d0a f09f9880"],
  ["UTF-8 with a mark", "efbbbf 65 cc81 00 0d0a f09f9880"],
  ["UTF-16LE", "fffe 6500 0103 0000 0d00 0a00 3dd8 00de"],
  ["UTF-16BE", "feff 0065 0301 0000 000d 000a d83d de00"],
])("%s keeps a decomposed accent, NUL and CRLF", (_, hex) => expect(decode(hex)).toBe("e\u0301\0\r\n😀"));

test.each([
  ["", ""],
  ["efbbbf", ""],
  ["efbbbf efbbbf 41", "\ufeffA"],
  ["fffe fffe 4100", "\ufeffA"],
  ["41 efbbbf", "A\ufeff"],
])("only a first mark is dropped from %j", (hex, text) => expect(decode(hex)).toBe(text));

test.each([
  ["Windows-1252", "636166 e9", "UTF-8"],
  ["a cut character", "f09f98", "UTF-8"],
  ["an overlong NUL", "c080", "UTF-8"],
  ["an encoded surrogate", "eda080", "UTF-8"],
  ["an odd length", "fffe 4100 41", "UTF-16LE"],
  ["half of a surrogate pair", "feff d83d 0041", "UTF-16BE"],
])("%s is refused, never replaced", (_, hex, encoding) => {
  expectRefusal(() => decode(hex), "bad-input", `prompt.txt is not valid ${encoding};`);
});
