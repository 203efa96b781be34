import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { StreamDecoder } from "../../src/text/stream.ts";
import { byteLevel, decode, END, expectRefusal, open, PIECES, sentencePiece } from "./build.ts";

/** What each push returns, then what finish does, for tokens given as their bytes. */
function stream(tokens, stopStrings) {
  const decoder = new StreamDecoder((index) => Buffer.from(tokens[index]), stopStrings);
  const shown = [...tokens.map((_, index) => decoder.push(index)), decoder.finish()];
  return { shown, stopped: decoder.stopped };
}

function specified(bytes, stopStrings) {
  for (let end = 1; end <= bytes.length; end++) {
    for (let start = 0; start < end; start++) {
      const stops = stopStrings.some((stop) => bytes.subarray(start, end).equals(Buffer.from(stop)));
      if (stops) return { text: bytes.subarray(0, start).toString(), stopped: true };
    }
  }
  return { text: bytes.toString(), stopped: false };
}

test("streaming gives the specified text, however the bytes fall into tokens", () => {
  const byte = fc.constantFrom(0x61, 0x61, 0x61, 0x62, 0xc3, 0xa9, 0xef, 0xbb, 0xbf, 0xf0, 0xed);
  const tokens = fc.array(fc.array(byte, { maxLength: 4 }), { maxLength: 20, size: "max" });
  const stop = fc.string({ unit: fc.constantFrom("a", "a", "b", "é", "\ufffd"), minLength: 1, maxLength: 5 });
  fc.assert(
    fc.property(tokens, fc.array(stop, { maxLength: 3 }), (tokens, stopStrings) => {
      const { shown, stopped } = stream(tokens, stopStrings);
      expect({ text: shown.join(""), stopped }).toEqual(specified(Buffer.from(tokens.flat()), stopStrings));
    }),
    { numRuns: 1000 },
  );
});

test.each([
  ["a stop string inside a token", ["a", "bSTOPc", "d"], ["STOP"], ["a", "b", "", ""], true],
  ["one across tokens", ["aS", "TO", "Pc"], ["STOP"], ["a", "", "", ""], true],
  ["one that overlaps a false start", ["aba", "bab", "c"], ["ababc"], ["", "ab", "", ""], true],
  ["the first to end wins, then the longest", ["xabcd"], ["abcd", "c", "bc"], ["xa", ""], true],
  ["a false start is released", ["aST", "x", "S"], ["STOP"], ["a", "STx", "", "S"], false],
  ["a character across tokens", [[0xf0, 0x9f], [0x98], [0x80]], [], ["", "", "😀", ""], false],
  ["U+FEFF at the start", [[0xef], [0xbb, 0xbf], "a"], [], ["", "\ufeff", "a", ""], false],
  ["half a character at the end", ["a", [0xf0, 0x9f]], [], ["a", "", "\ufffd"], false],
  ["half a character before a stop", [[0xc3], "!"], ["!"], ["", "\ufffd", ""], true],
])("%s", (_name, tokens, stopStrings, shown, stopped) => {
  expect(stream(tokens, stopStrings)).toEqual({ shown, stopped });
});

test("a long output that keeps almost matching", () => {
  const { shown } = stream(Array(50_000).fill("aaaa"), [`${"a".repeat(1023)}b`]);
  expect(shown.join("")).toBe("a".repeat(200_000));
});

test("an empty stop string is refused", async () => {
  await expectRefusal(() => stream([], [""]), "bad-input", /stop string is empty/);
});

describe("a token's bytes", () => {
  test("control tokens and ids with no token have none, even inside a character or a stop string", async () => {
    const text = await open();
    const [first, second, a, b] = text.encodePlain("éab");
    expect(decode(text, [first, END, 2 ** 20 - 1, second, a, END, b], ["ab"])).toBe("é");
  });

  test("byte fallback, with the leading space kept", async () => {
    const text = await open({ tokenizer: sentencePiece() });
    const ids = ["<s>", "▁a", "<0xC3>", "<0xA9>", "<unk>", "▁", "b"].map((piece) => PIECES.indexOf(piece));
    expect(decode(text, ids)).toBe(" aé b");
  });

  test("Metaspace, and an entry that starts with U+FEFF", async () => {
    const tokenizer = sentencePiece({ decoder: { type: "Metaspace", replacement: "▁", prepend_scheme: "always" } });
    tokenizer.model.vocab["\ufeff▁x▁"] = PIECES.length;
    expect(decode(await open({ tokenizer }), [PIECES.length, PIECES.indexOf("<0x41>")])).toBe("\ufeff x <0x41>");
  });

  test.each([
    [null, /none/],
    [{ type: "WordPiece", prefix: "##", cleanup: true }, /WordPiece/],
    [{ type: "Replace", pattern: { Regex: "a+" }, content: "" }, /Replace by a regex/],
    [{ type: "Sequence", decoders: [{ type: "Strip", content: " ", start: 1, stop: 0 }] }, /Strip/],
  ])("the decoder %j is refused by name", async (decoder, name) => {
    await expectRefusal(() => open({ tokenizer: byteLevel({ decoder }) }), "bad-model", name);
  });
});
