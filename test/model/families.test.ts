// Every family against transformers. test/fixtures/README.md says where the expected numbers come from.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  converted,
  edited,
  expectRejection,
  FIXTURE,
  FIXTURE_ID,
  filesOf,
  float32,
  floatsOf,
  idOf,
  logitsOf,
  numbersOf,
  openModel,
  readTensors,
  relativeError,
  safetensors,
} from "./support.ts";

/** The fixtures' weights survive quantisation, so only the arithmetic's rounding is left: a tenth of this. */
const TOLERANCE = 0.005;

/** Pinned: if one changes, its importer has, and models named by old receipts can no longer be rebuilt. */
const IDS = {
  llama3: FIXTURE_ID,
  mistral: "a6f14384ec6cfcea726f982be08e6d5e7a6f06b7edbbd5edd2cdd7a786a3ab1e",
  qwen2: "ef4898998ae0e21969c01a69bda44ced6ac0e3a2a4c9ee1018a574c1e5d589fb",
  qwen3: "c6bd46b8e4717e1f5d71c094e34cf86418f8878219d5c7cb2ba21684946e8b27",
  gemma3: "19fce149901493a51a19e39eb3bd2e4d85f9b498c796c78153504c91c7c60a57",
  "gemma4-12b": "2b2beb0e79391429582072bc6039e86eb8e9473ec5dbd3838586ebe2a8103fe5",
  "gemma4-e2b": "161e5ae234aa083cdcb5d702a3e3270fb3a1687124f6d77017607952fa4bffcd",
};

const json = (bytes) => JSON.parse(`${bytes}`);
const tensorsOf = (files) => readTensors(files["model.safetensors"]);

describe.each(Object.keys(IDS))("%s", (family) => {
  const files = filesOf(family);

  test("matches transformers", async () => {
    const logits = await logitsOf(files, json(files["tokens.json"]));
    expect(relativeError(logits, floatsOf(files["logits.f32"]))).toBeLessThan(TOLERANCE);
  });

  test.each(["config.json", "config.as-saved.json"])("keeps its id, with %s", async (file) => {
    expect(await idOf({ ...files, "config.json": files[file] })).toBe(IDS[family]);
  });

  test("stays near in 4 bits, which only its embeddings and head do not get", async () => {
    const logits = await logitsOf(files, json(files["tokens.json"]), "q4/1");
    expect(relativeError(logits, floatsOf(files["logits.f32"]))).toBeLessThan(0.5);
    const { tensors } = (await openModel(await converted(files, "q4/1"))).manifest;
    for (const { name, levels } of tensors.filter(({ type }) => type === "matrix")) {
      expect(levels === undefined, name).toBe(/embedding|^output/.test(name));
    }
  });
});

function variantFiles({ base, config = {}, without = [], zeros = {}, edits = [] }) {
  const files = filesOf(base);
  const stored = Object.entries(tensorsOf(files)).map(([name, tensor]) => [name, tensor.shape, numbersOf(tensor)]);
  const added = Object.entries(zeros).map(([name, width]) => [name, [width], new Array(width).fill(0)]);
  const tensors = [...stored, ...added].map(([name, shape, numbers]) => {
    const change = (list, { columns, from, step, set, times }) =>
      list.map((number, index) => {
        const place = columns ? index % shape[1] : Math.floor(index / (shape[1] ?? 1));
        return place % step === from ? (set ?? number * times) : number;
      });
    return [name, float32(shape, edits.filter((edit) => name.match(edit.tensors)).reduce(change, numbers))];
  });
  const changes = { ...config, ...Object.fromEntries(without.map((key) => [key, undefined])) };
  return {
    ...files,
    ...edited("config.json", changes, files),
    "model.safetensors": safetensors(Object.fromEntries(tensors)),
  };
}

const VARIANTS = json(readFileSync(join(FIXTURE, "../variants.json")));

test.each(Object.keys(VARIANTS))("%s is far nearer to float32 than bfloat16 is", async (name) => {
  const files = variantFiles(VARIANTS[name]);
  const sampled = (await logitsOf(files, json(files["tokens.json"]))).filter((_, index) => index % (13 * 288) < 288);
  const both = floatsOf(readFileSync(join(FIXTURE, `../variants/${name}.f32`)));
  const [exact, bfloat16] = [both.slice(0, both.length / 2), both.slice(both.length / 2)];
  expect(relativeError(sampled, exact)).toBeLessThan(relativeError(bfloat16, exact) / 4);
  if (!name.startsWith("extreme")) expect(relativeError(sampled, exact)).toBeLessThan(TOLERANCE);
});

test.each([
  ["gemma3", "gemma3", (name) => `language_model.${name}`, "vision_tower.vision_model.post_layernorm.weight"],
  ["gemma3", "gemma3", (name) => name.replace("model.", "model.language_model."), "model.multi_modal_projector.w"],
  ["gemma4-e2b", "gemma4", (name) => name.replace("model.", "model.language_model."), "model.audio_tower.w"],
  [
    "gemma4-12b",
    "gemma4_unified",
    (name) => name.replace("model.", "model.language_model."),
    "model.vision_embedder.w",
  ],
  ["mistral", "mistral3", (name) => `language_model.${name}`, "multi_modal_projector.norm.weight"],
])("%s inside a multimodal %s checkpoint is the same model", async (family, model_type, rename, foreign) => {
  const files = filesOf(family);
  const { architectures, model_type: _, eos_token_id, ...text_config } = json(files["config.json"]);
  const tensors = Object.entries(tensorsOf(files)).map(([name, tensor]) => [rename(name), tensor]);
  const { chat_template } = json(files["tokenizer_config.json"]);
  const whole = {
    ...files,
    ...edited("tokenizer_config.json", { chat_template: undefined }, files),
    "chat_template.json": JSON.stringify({ chat_template }),
    "generation_config.json": undefined,
    "config.json": JSON.stringify({
      model_type,
      architectures: ["AnyForConditionalGeneration"],
      eos_token_id,
      text_config,
    }),
    "model.safetensors": safetensors({
      ...Object.fromEntries(tensors),
      [foreign]: { ...float32([1], [1]), dtype: "I32" },
    }),
  };
  expect(await idOf(whole)).toBe(IDS[family]);
});

test("keys and values that a sharing layer never uses are passed over, and a sharing layer's only", async () => {
  const files = filesOf("gemma4-e2b");
  const withExtra = (name) => ({
    ...files,
    "model.safetensors": safetensors({ ...tensorsOf(files), [name]: float32([1], [1]) }),
  });
  expect(await idOf(withExtra("model.layers.3.self_attn.k_proj.weight"))).toBe(IDS["gemma4-e2b"]);
  await expectRejection(converted(withExtra("model.layers.1.self_attn.v_norm.weight")), "unsupported", "v_norm");
});

test("YaRN extends the context", async () => {
  const files = filesOf("qwen3");
  const file = await openModel(
    await converted({ ...files, ...edited("config.json", { max_position_embeddings: 300 }, files) }),
  );
  expect(file.manifest.context).toBe(4 * 256);
});

test.each([
  ["gemma3", { attn_logit_softcapping: 50 }, "unsupported", "attn_logit_softcapping"],
  ["gemma3", { use_bidirectional_attention: true }, "unsupported", "use_bidirectional_attention"],
  ["gemma3", { hidden_activation: "gelu" }, "unsupported", 'hidden_activation "gelu"'],
  ["gemma3", { layer_types: ["full_attention"] }, "bad-model", "layer_types has 1 entries for 4 layers"],
  ["gemma3", { model_type: "gemma2" }, "unsupported", 'model_type is "gemma2"'],
  ["gemma4-12b", { use_bidirectional_attention: "all" }, "unsupported", "use_bidirectional_attention"],
  ["gemma4-12b", { per_layer_config: { 1: { sliding_window: 3 } } }, "bad-model", "sliding_window"],
  ["gemma4-e2b", { enable_moe_block: true }, "unsupported", "enable_moe_block"],
  ["gemma4-e2b", { num_kv_shared_layers: 3 }, "bad-model", "no full_attention layer to share"],
  ["qwen2", { layer_types: ["full_attention", "sliding_attention"] }, "bad-model", "no sliding_window"],
  ["qwen3", { layer_types: ["linear_attention", "full_attention"] }, "bad-model", "linear_attention"],
  ["qwen3", { model_type: "qwen3_moe" }, "unsupported", 'model_type is "qwen3_moe"'],
  ["mistral", { model_type: "mistral3", text_config: { model_type: "ministral3" } }, "unsupported", '"ministral3"'],
])("%s with %j is refused", async (family, changes, code, cause) => {
  const files = filesOf(family);
  await expectRejection(converted({ ...files, ...edited("config.json", changes, files) }), code, cause);
});

test("a layer scalar that is not positive is refused", async () => {
  const files = filesOf("gemma4-12b");
  const weights = safetensors({ ...tensorsOf(files), "model.layers.2.layer_scalar": float32([1], [-0.5]) });
  await expectRejection(converted({ ...files, "model.safetensors": weights }), "unsupported", "layer_scalar", "-0.5");
});
