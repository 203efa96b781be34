import { describe, expect, test } from "vitest";
import type { ErrorCode } from "../../src/contract/errors.ts";
import { floatLogits, llama3Radians } from "./float-llama.ts";
import {
  converted,
  edited,
  expectRejection,
  FILES,
  float32,
  floatsOf,
  idOf,
  logitsOf,
  numbersOf,
  openModel,
  relativeError,
  TENSORS,
  TOKENS,
  withTensors,
} from "./support.ts";

/** The fixture's weights survive quantisation, so only the arithmetic's rounding is left: a tenth of this. */
const TOLERANCE = 0.005;
const CONFIG = JSON.parse(`${FILES["config.json"]}`);
const EXPECTED = floatsOf(FILES["logits.f32"]);
const WEIGHTS = Object.fromEntries(Object.entries(TENSORS).map(([name, tensor]) => [name, numbersOf(tensor)]));
const RADIANS = llama3Radians(32, 500_000, 8, 128);
const FEW = TOKENS.slice(0, 40);
const EMBEDDING = "model.embed_tokens.weight";

test("each step of a layer carries that layer, in its name too", async () => {
  const { plan, context } = (await openModel(await converted())).manifest;
  const names = (layer: number | null) => plan.filter((step) => step.layer === layer).map(({ name }) => name);
  expect(names(null)).toEqual(["embedding", "output.norm", "output", "logits"]);
  expect(names(1)).toContain("layer.1.attention");
  expect(names(0)).toEqual(names(1).map((name) => name.replace("layer.1.", "layer.0.")));
  expect(context).toBe(1024);
});

describe("against a Llama in doubles", () => {
  test("which itself matches transformers", () => {
    const logits = floatLogits(CONFIG, WEIGHTS, RADIANS, FEW);
    expect(relativeError(logits, EXPECTED.slice(0, logits.length))).toBeLessThan(1e-5);
  });

  test.each([
    ["attention_bias", /self_attn.*weight/],
    ["mlp_bias", /mlp.*weight/],
  ])("%s", async (key, pattern) => {
    const biases = Object.entries(TENSORS)
      .filter(([name]) => pattern.test(name))
      .map(([name, { shape }], index): [string, number[]] => [
        name.replace("weight", "bias"),
        Array.from({ length: shape[0] }, (_, row) => Math.sin(row * row + index)),
      ]);
    const stored = Object.fromEntries(biases.map(([name, numbers]) => [name, float32([numbers.length], numbers)]));
    const actual = await logitsOf({ ...edited("config.json", { [key]: true }), ...withTensors(stored) }, FEW);
    const expected = floatLogits(CONFIG, { ...WEIGHTS, ...Object.fromEntries(biases) }, RADIANS, FEW);
    expect(relativeError(actual, expected)).toBeLessThan(TOLERANCE);
  });

  test.each([
    ["no scaling", { rope_scaling: null }, llama3Radians(32, 500_000, 1, 128)],
    ["the default base", { rope_scaling: undefined, rope_theta: undefined }, llama3Radians(32, 10_000, 1, 128)],
    ["linear scaling", { rope_scaling: { type: "linear", factor: 4 } }, llama3Radians(32, 500_000, 4, 0)],
  ])("rope with %s", async (_, changes, radians) => {
    const actual = await logitsOf(edited("config.json", changes), FEW);
    expect(relativeError(actual, floatLogits(CONFIG, WEIGHTS, radians, FEW))).toBeLessThan(TOLERANCE);
  });

  test("a large epsilon", async () => {
    const actual = await logitsOf(edited("config.json", { rms_norm_eps: 0.3 }), FEW);
    const expected = floatLogits({ ...CONFIG, rms_norm_eps: 0.3 }, WEIGHTS, RADIANS, FEW);
    expect(relativeError(actual, expected)).toBeLessThan(TOLERANCE);
  });

  test("tied embeddings, under either name or both", async () => {
    const tied = edited("config.json", { tie_word_embeddings: true });
    const plain = { ...tied, ...withTensors({ "lm_head.weight": undefined }) };
    const { "lm_head.weight": _, ...weights } = WEIGHTS;
    const expected = floatLogits(CONFIG, weights, RADIANS, FEW);
    expect(relativeError(await logitsOf(plain, FEW), expected)).toBeLessThan(TOLERANCE);

    const both = { "lm_head.weight": TENSORS[EMBEDDING] };
    expect(await idOf({ ...tied, ...withTensors(both) })).toBe(await idOf(plain));
    expect(await idOf({ ...tied, ...withTensors({ ...both, [EMBEDDING]: undefined }) })).toBe(await idOf(plain));
  });
});

test("head_dim and num_key_value_heads have the defaults of transformers", async () => {
  const heads = Object.entries(TENSORS).filter(([name]) => /[qo]_proj/.test(name));
  const square = withTensors(
    Object.fromEntries(heads.map(([name, tensor]) => [name, float32([64, 64], numbersOf(tensor).slice(0, 4096))])),
  );
  const absent = { num_attention_heads: 2, head_dim: undefined, num_key_value_heads: null };
  expect(await idOf({ ...square, ...edited("config.json", absent) })).toBe(
    await idOf({ ...square, ...edited("config.json", { num_attention_heads: 2 }) }),
  );
});

test.each<[object, ErrorCode, string]>([
  [{ model_type: "mamba" }, "unsupported", 'model_type is "mamba"; these are supported: llama, mistral'],
  [{ model_type: undefined }, "unsupported", "model_type is missing"],
  [{ architectures: ["LlamaForSequenceClassification"] }, "unsupported", "LlamaForSequenceClassification"],
  [{ architectures: ["CustomForCausalLM"] }, "unsupported", '"CustomForCausalLM", not LlamaForCausalLM'],
  [{ transformers_weights: "other.safetensors" }, "unsupported", "transformers_weights"],
  [{ quantization_config: { quant_method: "gptq" } }, "unsupported", "quantization_config"],
  [{ hidden_act: "gelu" }, "unsupported", 'hidden_act "gelu"'],
  [{ rope_scaling: { type: "dynamic", factor: 2 } }, "unsupported", 'rope_type "dynamic"'],
  [{ rope_scaling: null, rope_parameters: { rope_type: "longrope" } }, "unsupported", 'rope_type "longrope"'],
  [{ partial_rotary_factor: 0.5 }, "unsupported", "partial_rotary_factor"],
  [{ rope_scaling: { rope_type: "llama3", factor: 8 } }, "bad-model", "low_freq_factor"],
  [{ rope_theta: 0 }, "bad-model", "rope_theta"],
  [{ hidden_size: undefined }, "bad-model", "hidden_size"],
  [{ vocab_size: "288" }, "bad-model", "vocab_size"],
  [{ rms_norm_eps: 0 }, "bad-model", "rms_norm_eps"],
  [{ num_hidden_layers: 1025 }, "bad-model", "num_hidden_layers"],
  [{ head_dim: 31 }, "bad-model", "head_dim is 31"],
  [{ head_dim: 1026 }, "limit", "1026 is past the limit of 1024"],
  [{ intermediate_size: 65_537 }, "limit", "65537 is past the limit of 65536"],
  [{ num_key_value_heads: 3 }, "bad-model", "num_key_value_heads (3) does not divide"],
  [{ intermediate_size: 96 }, "bad-model", "has the shape [128,64]; config.json implies [96,64]"],
  [{ num_hidden_layers: 3 }, "bad-model", "lacks the tensor model.layers.2.input_layernorm.weight"],
  [{ num_hidden_layers: 1 }, "unsupported", "has the tensor model.layers.1."],
  [{ attention_bias: true }, "bad-model", "lacks the tensor model.layers.0.self_attn.q_proj.bias"],
  [{ tie_word_embeddings: true }, "bad-model", "but they differ"],
])("config.json with %j is refused", async (changes, code, cause) => {
  await expectRejection(converted(edited("config.json", changes)), code, "tiny", cause);
});
