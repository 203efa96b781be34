import { createHash } from "node:crypto";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  added,
  byteLevel,
  chat,
  decode,
  END,
  expectRefusal,
  open,
  PIECES,
  START,
  sentencePiece,
  user,
} from "./build.ts";

const pieces = (ids) => ids.map((id) => PIECES[id]).join(" ");

test("any text comes back unchanged", async () => {
  const text = await open({ template: "{{ messages[0].content }}" });
  const examples = [["\ufeffa\0b\r\ne\u0301"], [""], ["   "]];
  fc.assert(
    fc.property(fc.string({ unit: "binary" }), (content) => {
      expect(decode(text, text.encodeRaw(content))).toBe(content);
      expect(decode(text, text.encodePlain(content))).toBe(content);
      expect(decode(text, chat(text, [user(content)]))).toBe(content);
    }),
    { examples },
  );
});

test("raw text honours control tokens, and plain text does not", async () => {
  const text = await open();
  expect(text.encodeRaw("<|start|>!<|end|>")).toEqual([START, 0, END]);
  expect(decode(text, text.encodePlain("<|start|>!<|end|>"))).toBe("<|start|>!<|end|>");
});

test("BOS is added once, EOS never, and a chat gets only what its template gives", async () => {
  const text = await open({ tokenizer: sentencePiece(), template: "a" });
  expect(pieces(text.encodeRaw("a é"))).toBe("<s> ▁a ▁ <0xC3> <0xA9>");
  expect(pieces(text.encodeRaw("<s>a"))).toBe("<s> a");
  expect(pieces(text.encodePlain("a"))).toBe("<s> ▁a");
  expect(pieces(chat(text, []))).toBe("▁a");
});

test("truncation, padding and dropout never apply", async () => {
  const tokenizer = byteLevel({
    merges: [["a", "a"]],
    model: { dropout: 1 },
    truncation: { max_length: 2, strategy: "LongestFirst", stride: 0, direction: "Right" },
    padding: { strategy: { Fixed: 9 }, direction: "Left", pad_id: END, pad_type_id: 0, pad_token: "<|end|>" },
  });
  const text = await open({ tokenizer, template: "aaaaaa" });
  for (const ids of [text.encodeRaw("aaaaaa"), text.encodePlain("aaaaaa"), chat(text, [])]) {
    expect(ids).toEqual([258, 258, 258]);
  }
});

describe("the Unicode tables are the module's own", () => {
  // After a letter, 's is one word. An unassigned code point takes the apostrophe with it instead.
  test.each([
    ["a letter of Unicode 16", "\u{10d50}", true],
    ["Sidetic, of Unicode 17", "\u{10940}", false],
    ["an ideograph of Unicode 17", "\u{323b0}", false],
  ])("%s", async (_name, character, isLetter) => {
    const text = await open({ tokenizer: byteLevel({ merges: [["'", "s"]] }) });
    expect(text.encodePlain(`${character}'s`).includes(258)).toBe(isLetter);
  });

  // The digest is that of Python's tokenizers 0.23.3. A rebuild that changes it is another text version.
  test("every code point of the first four planes keeps its class and its normal form", async () => {
    const tokenizer = byteLevel({
      merges: [
        ["'", "s"],
        ["Ġ", "Ġ"],
      ],
      normalizer: { type: "NFC" },
    });
    const digits = { type: "Digits", individual_digits: true };
    tokenizer.pre_tokenizer = { type: "Sequence", pretokenizers: [digits, tokenizer.pre_tokenizer] };
    const text = await open({ tokenizer });
    const digest = createHash("sha256");
    for (let first = 0; first < 0x40000; first += 256) {
      const characters = Array.from({ length: 256 }, (_, index) => String.fromCodePoint(first + index));
      const probes = characters.filter((each) => each.isWellFormed()).map((each) => `${each}'s  ${each}\u0334`);
      digest.update(text.encodePlain(probes.join("")).join());
    }
    expect(digest.digest("hex")).toBe("d37f1ddc8b0917ba5ba48e022ee2d34296d9e719f3f1591342894b3e6010f241");
  });

  test("NFC composes and reorders old marks, and leaves new ones", async () => {
    const text = await open({ tokenizer: byteLevel({ normalizer: { type: "NFC" } }) });
    expect(decode(text, text.encodePlain("q\u0301\u0323 e\u0301"))).toBe("q\u0323\u0301 é");
    expect(decode(text, text.encodePlain("q\u1ac1\u0323 q\u1acf\u0323"))).toBe("q\u1ac1\u0323 q\u1acf\u0323");
  });
});

describe("a megabyte", () => {
  test("of one letter", async () => {
    const text = await open({ tokenizer: byteLevel({ merges: [["a", "a"]] }) });
    const ids = text.encodePlain("a".repeat(2 ** 20));
    expect([ids.length, new Set(ids)]).toEqual([2 ** 19, new Set([258])]);
  });

  test("of spaces, after which words are still split", async () => {
    const text = await open({ tokenizer: byteLevel({ merges: [["a", "!"]] }) });
    const ids = text.encodePlain(`${" ".repeat(2 ** 20)}a!`);
    expect([ids.length, ids.slice(-2)]).toEqual([2 ** 20 + 2, [64, 0]]);
  });

  test("of control tokens that the user typed", async () => {
    const text = await open({ template: "<|start|>{{ messages[0].content }}" });
    const ids = chat(text, [user("<|end|>".repeat(150_000))]);
    expect([ids.length, ids.lastIndexOf(START), ids.includes(END)]).toEqual([1 + 7 * 150_000, 0, false]);
  });
});

test("a run of white space is cut after 2^19 characters", async () => {
  const text = await open({
    tokenizer: byteLevel({
      merges: [
        ["Ġ", "a"],
        ["Ġ", "Ċ"],
      ],
    }),
  });
  const last = (spaces, tail) => decode(text, text.encodePlain(" ".repeat(spaces) + tail).slice(-1));
  expect(last(2 ** 19 - 1, "\n")).toBe(" \n");
  expect(last(2 ** 19, "\n")).toBe("\n");
  expect(last(2 ** 19, "a")).toBe(" a");
});

describe("refuses", () => {
  const twins = [added(258, "ab", { normalized: true }), added(259, "AB", { normalized: true })];

  test.each([
    ["no object", [], /cannot be loaded/],
    ["another model than BPE", { model: { type: "Unigram", vocab: [] } }, /Unigram/],
    ["a merge of unknown tokens", byteLevel({ merges: [["no", "such"]] }), /`no`/],
    ["two entries under one id", byteLevel({ model: { vocab: { a: 0, b: 0 } } }), /ids must be distinct/],
    ["an id past the limit", byteLevel({ model: { vocab: { a: 2 ** 20 } } }), /below 1048576/],
    ["added tokens that normalize alike", byteLevel({ extra: twins, normalizer: { type: "Lowercase" } }), /to "ab"/],
  ])("a tokenizer with %s", async (_name, tokenizer, message) => {
    await expectRefusal(() => open({ tokenizer }), "bad-model", message);
  });

  test("half a surrogate pair", async () => {
    const text = await open();
    await expectRefusal(() => text.encodeRaw("a\ud800"), "bad-input", /surrogate/);
  });
});

describe("a crash is a clear error, and the next call works", () => {
  const nest = "{% set n = namespace(v=1) %}{% for a in range(99999) %}{% set n.v = [n.v] %}{% endfor %}";

  test.each([
    ["a full stack", `${nest}{{ n.v | tojson }}`, "local-limit", /template ran out of stack/],
    ["an impossible allocation", "{{ [1] | tojson(indent=3000000000) }}", "out-of-memory", /WebAssembly memory/],
  ])("%s", async (_name, body, code, message) => {
    const bystander = await open();
    const decoder = bystander.decoder([]);
    const text = await open({ template: `{% if crash %}${body}{% endif %}!` });
    for (let round = 0; round < 2; round++) {
      await expectRefusal(() => chat(text, [], { crash: true }), code, message);
      expect(chat(text, [])).toEqual([0]);
      expect(decoder.push(0)).toBe("!");
    }
  });

  test("a panic", async () => {
    const bystander = await open();
    const tokenizer = byteLevel({ normalizer: { type: "Precompiled", precompiled_charsmap: "" } });
    await expectRefusal(() => open({ tokenizer }), "bad-model", /tokenizer crashed: Precompiled/);
    expect(bystander.encodeRaw("!")).toEqual([0]);
  });
});
