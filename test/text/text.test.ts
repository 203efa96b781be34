import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { byteLevel, chat, decode, END, expectRefusal, open, PIECES, START, sentencePiece, user } from "./build.ts";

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
});

describe("refuses", () => {
  test.each([
    ["no object", [], /cannot be loaded/],
    ["another model than BPE", { model: { type: "Unigram", vocab: [] } }, /Unigram/],
    ["a merge of unknown tokens", byteLevel({ merges: [["no", "such"]] }), /`no`/],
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
