import { readFileSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { TallystickError } from "../../src/contract/errors.ts";
import { parseJson } from "../../src/contract/json.ts";
import { openText } from "../../src/host/text.ts";

const fixture = (name) => JSON.parse(readFileSync(new URL(`../fixtures/llama3/${name}`, import.meta.url), "utf8"));

export const START = 256;
export const END = 257;
export const TEMPLATE = fixture("tokenizer_config.json").chat_template;

export function added(id, content, flags = {}) {
  return { id, content, single_word: false, lstrip: false, rstrip: false, normalized: false, special: true, ...flags };
}

/** The fixture: a token for each byte, then <|start|> and <|end|>. */
export function byteLevel({ merges = [], extra = [], model = {}, ...fields } = {}) {
  const tokenizer = fixture("tokenizer.json");
  for (const { id, content } of tokenizer.added_tokens) tokenizer.model.vocab[content] = id;
  for (const [index, pair] of merges.entries()) tokenizer.model.vocab[pair.join("")] ??= 258 + index;
  tokenizer.added_tokens.push(...extra);
  return { ...tokenizer, model: { ...tokenizer.model, merges, ...model }, ...fields };
}

const BYTE_ENTRIES = Array.from(
  { length: 256 },
  (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`,
);
export const PIECES = ["<unk>", "<s>", "</s>", ...BYTE_ENTRIES, "▁", "a", "b", "▁a", "<", "s", ">", "<s"];

/** In the style of SentencePiece: a Metaspace that prepends once, byte fallback, a BOS, and merges that reach <s>. */
export function sentencePiece({ bos = {}, eos = {}, ...fields } = {}) {
  const part = (kind, id) => ({ [kind]: { id, type_id: 0 } });
  const single = [part("SpecialToken", "<s>"), part("Sequence", "A"), part("SpecialToken", "</s>")];
  const special = (id, token) => ({ [token]: { id: token, ids: [id], tokens: [token] } });
  return {
    added_tokens: [added(0, "<unk>"), added(1, "<s>", bos), added(2, "</s>", eos)],
    pre_tokenizer: { type: "Metaspace", replacement: "▁", prepend_scheme: "first", split: false },
    post_processor: {
      type: "TemplateProcessing",
      single,
      pair: single,
      special_tokens: { ...special(1, "<s>"), ...special(2, "</s>") },
    },
    decoder: {
      type: "Sequence",
      decoders: [
        { type: "Replace", pattern: { String: "▁" }, content: " " },
        { type: "ByteFallback" },
        { type: "Fuse" },
        { type: "Strip", content: " ", start: 1, stop: 0 },
      ],
    },
    model: {
      type: "BPE",
      unk_token: "<unk>",
      byte_fallback: true,
      vocab: Object.fromEntries(PIECES.map((piece, id) => [piece, id])),
      merges: ["▁ a", "< s", "<s >"],
    },
    ...fields,
  };
}

export async function open({ tokenizer = byteLevel(), template = TEMPLATE, specialTokens = {} } = {}) {
  const text = await openText({ tokenizer: Buffer.from(JSON.stringify(tokenizer)), template, specialTokens });
  onTestFinished(() => text.close());
  return text;
}

export const user = (content) => ({ role: "user", content });

/** `templateArguments` may be JSON text, to choose how a number is written. */
export function chat(text, messages, templateArguments = {}, timeMs = 0) {
  const json = (value) => parseJson(typeof value === "string" ? value : JSON.stringify(value), "the test");
  return text.encodeChat(json(messages), json(templateArguments), timeMs);
}

export function decode(text, tokens, stopStrings = []) {
  const decoder = text.decoder(stopStrings);
  return tokens.map((token) => decoder.push(token)).join("") + decoder.finish();
}

export async function expectRefusal(action, code, message) {
  const attempt = (async () => action())();
  await expect(attempt).rejects.toBeInstanceOf(TallystickError);
  await expect(attempt).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
}
