import { describe, expect, test } from "vitest";
import { bytesOf } from "../../src/contract/digest.ts";
import type { ErrorCode } from "../../src/contract/errors.ts";
import { convert, prepareConversion } from "../../src/model/convert.ts";
import {
  checkpointOf,
  converted,
  edited,
  expectRejection,
  FILES,
  FIXTURE_ID,
  type Files,
  float32,
  idOf,
  idOfFile,
  numbersOf,
  openModel,
  type Stored,
  safetensors,
  sharded,
  TENSORS,
  withTensors,
} from "./support.ts";

const TEMPLATE: string = JSON.parse(`${FILES["tokenizer_config.json"]}`).chat_template;
const JSON_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"];
const POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:5af571cb\nsize 269060552\n";
const NORM = "model.norm.weight";
const WEIGHTS = FILES["model.safetensors"];

/** The fixture's weights, after `change` has had the header's entries for the two that lie first. */
function withHeader(change) {
  const start = 8 + WEIGHTS.readUInt32LE(0);
  const { __metadata__, ...header } = JSON.parse(WEIGHTS.toString("utf8", 8, start));
  const [first, second] = Object.values(header).sort((a, b) => a.data_offsets[0] - b.data_offsets[0]);
  change({ first, second });
  return {
    "model.safetensors": Buffer.from(WEIGHTS)
      .fill(" ", 8, start)
      .fill(JSON.stringify(header), 8, 8 + JSON.stringify(header).length),
  };
}

function everyJsonFile(change: (text: string) => string | Uint8Array): Files {
  return Object.fromEntries(JSON_FILES.map((file) => [file, change(`${FILES[file]}`)]));
}

function everyTensor(change: (tensor: Stored) => Stored): Files {
  return withTensors(Object.fromEntries(Object.entries(TENSORS).map(([name, tensor]) => [name, change(tensor)])));
}

/** The fixture's numbers are 0 or normal halves: a sign, an exponent biased by 15, and ten bits of fraction. */
function float16(tensor: Stored): Stored {
  const halves = Uint16Array.from(new Uint16Array(Uint8Array.from(tensor.bytes).buffer), (brain) =>
    (brain & 0x7fff) === 0 ? brain : (brain & 0x8000) | (((brain & 0x7fff) - ((127 - 15) << 7)) << 3),
  );
  return { ...tensor, dtype: "F16", bytes: bytesOf(halves) };
}

function reversed(_: string, value: unknown): unknown {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  return isObject ? Object.fromEntries(Object.entries(value).reverse()) : value;
}

function withNumber(name: string, index: number, number: number): Files {
  return withTensors({ [name]: float32(TENSORS[name].shape, numbersOf(TENSORS[name]).with(index, number)) });
}

const indexNaming = (shard: string): Files => ({
  "model.safetensors": undefined,
  "model.safetensors.index.json": JSON.stringify({ weight_map: { [NORM]: shard } }),
  [shard]: WEIGHTS,
});

/** Matrices that do not survive rounding, with uneven columns, and a vocabulary that takes several reads. */
function noisy(): Files {
  let state = 1;
  const noise = (): number => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2 ** 31 - 0.5;
  };
  const weights = everyTensor((tensor) => {
    if (tensor.shape.length === 1) return tensor;
    const [rows, width] = tensor.shape[0] === 288 ? [5000, 64] : tensor.shape;
    const number = (_: unknown, i: number): number => (noise() * (1 + ((i % width) % 7))) / (1 + Math.floor(i / 4096));
    return float32([rows, width], Array.from({ length: rows * width }, number));
  });
  return { ...weights, ...edited("config.json", { vocab_size: 5000 }) };
}

describe("the id", () => {
  // The fixture loses nothing to rounding, so this is what pins the recipe. It comes from a second implementation
  // of CONTRACTS.md, in numpy.
  test("of noisy weights is the one that the contract gives", async () => {
    expect(await idOf(noisy())).toBe("375586b79c46b8d1a04b1a68db1d964daf901af543699a0659a45b2a458fb0a3");
  });

  // Likewise for 4 bits and for balance: that second implementation gives this model's gains and records.
  test("in 4 bits, of weights with some faint columns, is the one that the contract gives", async () => {
    const faint = everyTensor((tensor) => {
      const [, width] = tensor.shape;
      const fade = (column: number): number => Math.fround(1 / (1 + (column % 5 === 0 ? (column % 13) ** 2 : 0)));
      return width
        ? float32(
            tensor.shape,
            numbersOf(tensor).map((number, i) => number * fade(i % width)),
          )
        : tensor;
    });
    expect(await idOfFile(await converted(faint, "q4/1"))).toBe(
      "7c3d44c208e26a9f34be452c948c183c8746e3e18f02a1c316d0f62273a2a250",
    );
  });

  test.each<[string, Files]>([
    ["as F32", everyTensor((tensor) => float32(tensor.shape, numbersOf(tensor)))],
    ["as F16", everyTensor(float16)],
    ["in three shards", sharded(3)],
    ["in another order", { "model.safetensors": safetensors(Object.fromEntries(Object.entries(TENSORS).reverse())) }],
    [
      "with stored rope frequencies",
      withTensors({ "model.layers.0.self_attn.rotary_emb.inv_freq": float32([1], [1]) }),
    ],
    ["with its JSON reordered", everyJsonFile((text) => JSON.stringify(JSON.parse(text), reversed, "\t"))],
    ["with a BOM and CRLF", everyJsonFile((text) => `\ufeff${text.replaceAll("\n", "\r\n")}\r\n`)],
    ["in UTF-16", everyJsonFile((text) => Buffer.from(`\ufeff${text}`, "utf16le"))],
    ["with escapes for letters", everyJsonFile((text) => text.replaceAll("Ġ", "\\u0120"))],
    ["with its template in a CRLF file", { "chat_template.jinja": `\ufeff${TEMPLATE.replaceAll("\n", "\r\n")}` }],
    [
      "with named templates",
      edited("tokenizer_config.json", { chat_template: [{ name: "default", template: TEMPLATE }] }),
    ],
    [
      "with a token as an object",
      edited("tokenizer_config.json", { eos_token: { content: "<|end|>", lstrip: false } }),
    ],
    ["with its stop token only in config.json", { "generation_config.json": undefined }],
    ["with notes in config.json", edited("config.json", { _name_or_path: "/home/me/tiny", use_cache: false })],
  ])("is the same for the checkpoint %s", async (_, files) => {
    expect(await idOf(files)).toBe(FIXTURE_ID);
  });

  test.each<[string, Files]>([
    ["the tokenizer", { "tokenizer.json": `${FILES["tokenizer.json"]}`.replace("<|start|>", "<|stArt|>") }],
    ["the template", edited("tokenizer_config.json", { chat_template: `${TEMPLATE} ` })],
    ["a special token", edited("tokenizer_config.json", { bos_token: "<|start|>" })],
    ["the stop tokens", edited("generation_config.json", { eos_token_id: 256 })],
    ["a default setting", edited("generation_config.json", { top_p: 0.9 })],
    ["the context", edited("config.json", { max_position_embeddings: 1023 })],
    ["one weight", withNumber("model.layers.1.mlp.down_proj.weight", 8191, 0.2)],
    ["one gain", withNumber(NORM, 63, 2)],
  ])("changes with %s", async (_, files) => {
    expect(await idOf(files)).not.toBe(FIXTURE_ID);
  });
});

test("stop tokens, special tokens and defaults come from the checkpoint", async () => {
  const generation = { eos_token_id: [257, 3, 257], do_sample: true, temperature: 0.6, top_p: 0.95, top_k: -1 };
  const file = await openModel(
    await converted({
      ...edited("generation_config.json", generation),
      "special_tokens_map.json": JSON.stringify({ bos_token: "<|start|>", eos_token: "overruled" }),
    }),
  );
  expect(file.manifest.stopTokens).toEqual([3, 257]);
  expect(file.manifest.defaults).toMatchObject({ temperature: 600_000, topP: 950_000, topK: 0 });
  const { text } = await file.read(() => {});
  expect(text).toMatchObject({ template: TEMPLATE, specialTokens: { bos_token: "<|start|>", eos_token: "<|end|>" } });
  expect(JSON.parse(Buffer.from(text.tokenizer).toString())).toEqual(JSON.parse(`${FILES["tokenizer.json"]}`));
});

test("a checkpoint that does not ask for sampling is greedy, and one without a template converts", async () => {
  const files = { ...edited("generation_config.json", { temperature: 0.6 }), "tokenizer_config.json": undefined };
  const { manifest } = await openModel(await converted(files));
  expect([manifest.defaults.temperature, manifest.template]).toEqual([0, null]);
});

test("a large matrix is read a few rows at a time, and progress rises to its total once", async () => {
  const shape = [40_000, 64];
  const large = { dtype: "BF16", shape, bytes: Buffer.alloc(2 * 40_000 * 64, TENSORS["lm_head.weight"].bytes) };
  const tensors = { ...TENSORS, "model.embed_tokens.weight": large, "lm_head.weight": large };
  const whole = checkpointOf({ ...edited("config.json", { vocab_size: 40_000 }), ...withTensors(tensors) });
  const lengths: number[] = [];
  const open: typeof whole.open = async (file) => {
    const source = await whole.open(file);
    return (
      source && { size: source.size, read: (offset, length) => source.read(offset, lengths[lengths.push(length) - 1]) }
    );
  };
  const reports: number[] = [];
  const total = Object.values(tensors).reduce((sum, { bytes }) => sum + bytes.length, 0);
  const origin = { repository: null, commit: null, recipe: "q8/1" };
  await convert(
    await prepareConversion({ ...whole, open }),
    origin,
    async () => {},
    (done, of) => reports.push(done / of, of),
  );
  const shares = reports.filter((_, index) => index % 2 === 0);
  expect(Math.max(...lengths)).toBeLessThanOrEqual(2 ** 20);
  expect(shares).toEqual([...new Set(shares)].sort((a, b) => a - b));
  expect([shares[0], shares.at(-1), reports[1]]).toEqual([0, 1, total]);
});

test.each<[string, Files, ErrorCode, string]>([
  ["no config", { "config.json": undefined }, "bad-model", "has no config.json; get that file"],
  ["no tokenizer", { "tokenizer.json": undefined }, "bad-model", "has no tokenizer.json"],
  ["no weights", { "model.safetensors": undefined }, "bad-model", "has no model.safetensors"],
  ["a shard missing", { ...sharded(3), "model-2-of-3.safetensors": undefined }, "bad-model", "no model-2-of-3"],
  ["only .bin", { "model.safetensors": undefined, "pytorch_model.bin": "PK" }, "unsupported", "save_pretrained"],
  ["a pointer for weights", { "model.safetensors": POINTER }, "bad-model", "model.safetensors is a Git LFS pointer"],
  ["a pointer for a tokenizer", { "tokenizer.json": POINTER }, "bad-model", "git lfs pull"],
  ["weights a byte short", { "model.safetensors": WEIGHTS.subarray(0, -1) }, "bad-model", "is cut short"],
  ["weights cut in the header", { "model.safetensors": WEIGHTS.subarray(0, 100) }, "bad-model", "fetch it again"],
  [
    "bytes after the last tensor",
    { "model.safetensors": Buffer.concat([WEIGHTS, Buffer.of(0)]) },
    "bad-model",
    "no tensor",
  ],
  [
    "tensors that overlap",
    withHeader(({ first, second }) => (second.data_offsets = first.data_offsets)),
    "bad-model",
    "overlaps",
  ],
  ["a gap between tensors", withHeader(({ first }) => first.data_offsets[1]--), "bad-model", "follows a gap"],
  ["empty weights", { "model.safetensors": "" }, "bad-model", "is cut short"],
  ["a web page for weights", { "model.safetensors": "<!doctype html><html>" }, "bad-model", "not a safetensors file"],
  ["a cut config", { "config.json": FILES["config.json"].subarray(0, 50) }, "bad-model", "config.json, line 4"],
  ["a list for a config", { "config.json": "[]" }, "bad-model", "does not hold a JSON object"],
  ["a config in Latin-1", { "config.json": Buffer.from('{"é":1}', "latin1") }, "bad-model", "not valid UTF-8"],
  ["another JSON for a tokenizer", { "tokenizer.json": "{}" }, "bad-model", "tokenizer.json, at model"],
  ["a shard above its folder", indexNaming("../model.safetensors"), "bad-model", "directly in its folder"],
  ["a shard at an absolute path", indexNaming("/tmp/model.safetensors"), "bad-model", "directly in its folder"],
  ["a tensor in two shards", { ...sharded(2), "model-2-of-2.safetensors": WEIGHTS }, "bad-model", "is in both"],
  [
    "NaN",
    withNumber("lm_head.weight", 18_431, Number.NaN),
    "bad-model",
    "lm_head.weight in tiny/model.safetensors holds NaN",
  ],
  ["infinity", withNumber(NORM, 0, Number.NEGATIVE_INFINITY), "bad-model", "holds NaN or infinity"],
  [
    "a BF16 infinity",
    withTensors({ [NORM]: { ...TENSORS[NORM], bytes: Buffer.alloc(128, "807f", "hex") } }),
    "bad-model",
    "infinity",
  ],
  ["integer weights", withTensors({ [NORM]: { ...TENSORS[NORM], dtype: "I16" } }), "unsupported", "has the type I16"],
  ["too few bytes", withTensors({ [NORM]: { ...TENSORS[NORM], dtype: "F32" } }), "bad-model", "its shape needs 256"],
  ["a tensor too many", withTensors({ "score.weight": float32([1], [1]) }), "unsupported", "score.weight"],
  ["a stop token too high", edited("generation_config.json", { eos_token_id: 288 }), "bad-model", "stop token 288"],
  [
    "a wild default",
    edited("generation_config.json", { top_p: 2 }),
    "bad-model",
    "top_p in tiny/generation_config.json is 2",
  ],
  ["a huge template", { "chat_template.jinja": "x".repeat(2 ** 20 + 1) }, "limit", "1048577 is past the limit"],
])("a checkpoint with %s is refused", async (_, files, code, cause) => {
  await expectRejection(converted(files), code, cause);
});
