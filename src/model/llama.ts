import * as v from "valibot";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { conform, integer } from "../contract/schema.ts";
import { type Blueprint, type Importer, PlanBuilder, type Source } from "./blueprint.ts";
import type { Settings } from "./checkpoint.ts";
import { ropeFrequencies, scoreFactor, sigmoidCurve } from "./tables.ts";

export const LLAMA: Importer = { name: "llama/1", modelType: "llama", blueprint };

const size = integer(1, LIMITS.rowWidth);
const flag = v.nullish(v.boolean(), false);
const ropeSettings = v.nullish(v.record(v.string(), v.unknown()));

/** The defaults are those of transformers. Sizes that it would guess are required. */
const configSchema = v.object({
  architectures: v.nullish(v.array(v.string()), []),
  vocab_size: integer(1, LIMITS.vocabulary),
  hidden_size: size,
  intermediate_size: size,
  num_hidden_layers: integer(1, LIMITS.layers),
  num_attention_heads: size,
  num_key_value_heads: v.nullish(size),
  head_dim: v.nullish(size),
  max_position_embeddings: v.nullish(integer(1, Number.MAX_SAFE_INTEGER), 2048),
  rms_norm_eps: v.nullish(v.pipe(v.number(), v.minValue(1e-30), v.maxValue(1)), 1e-6),
  hidden_act: v.nullish(v.string(), "silu"),
  attention_bias: flag,
  mlp_bias: flag,
  tie_word_embeddings: flag,
  rope_theta: v.nullish(v.number(), 10_000),
  partial_rotary_factor: v.nullish(v.number()),
  rope_scaling: ropeSettings,
  rope_parameters: ropeSettings,
});

type Config = v.InferOutput<typeof configSchema> & { num_key_value_heads: number; head_dim: number };

function readConfig(settings: Settings, what: string): Config {
  const given = conform(configSchema, settings, what, "bad-model");
  const { hidden_size, num_attention_heads: heads, hidden_act, architectures } = given;
  const keyHeads = given.num_key_value_heads ?? heads;
  const headWidth = given.head_dim ?? hidden_size / heads;
  const other = architectures.find((name) => name.toLowerCase() !== "llamaforcausallm");
  if (other !== undefined) {
    throw new TallystickError("unsupported", `${what}: architectures has "${other}", not LlamaForCausalLM`);
  }
  if (hidden_act !== "silu" && hidden_act !== "swish") {
    throw new TallystickError("unsupported", `${what}: hidden_act "${hidden_act}" is not supported; silu is`);
  }
  if (headWidth % 2 !== 0) {
    throw new TallystickError("bad-model", `${what}: head_dim is ${headWidth}, and rope needs an even number`);
  }
  if (heads % keyHeads !== 0) {
    const fault = `num_key_value_heads (${keyHeads}) does not divide num_attention_heads (${heads})`;
    throw new TallystickError("bad-model", `${what}: ${fault}`);
  }
  checkLimit(`head_dim in ${what}`, headWidth, LIMITS.headWidth);
  checkLimit(`the width of all heads in ${what}`, (heads + 2 * keyHeads) * headWidth, LIMITS.rowWidth);
  checkLimit(`intermediate_size in ${what}`, given.intermediate_size, LIMITS.rowWidth / 2);
  return { ...given, num_key_value_heads: keyHeads, head_dim: headWidth };
}

function blueprint(settings: Settings, what: string): Blueprint {
  const config = readConfig(settings, what);
  const { vocab_size, hidden_size, head_dim, rope_theta, partial_rotary_factor } = config;
  const context = Math.min(config.max_position_embeddings, LIMITS.positions);
  const rope = { rope_theta, partial_rotary_factor, ...(config.rope_scaling ?? config.rope_parameters) };
  const builder = new PlanBuilder();
  const shared: Shared = {
    builder,
    config,
    context,
    frequencies: builder.table(
      { type: "frequencies", name: "frequencies", count: head_dim / 2 },
      ropeFrequencies(rope, head_dim, what),
    ),
    curve: builder.table({ type: "curve", name: "sigmoid" }, sigmoidCurve()),
  };

  const tokens: Source = { name: "model.embed_tokens.weight", shape: [vocab_size, hidden_size] };
  const head: Source = { ...tokens, name: "lm_head.weight" };
  const matrix = builder.tensor("embedding", "embedding.weight", [tokens]);
  let stream = builder.step("embedding", { op: "embed", inputs: [], matrix });
  for (let layer = 0; layer < config.num_hidden_layers; layer++) {
    const prefix = `model.layers.${layer}`;
    stream = builder.inLayer(layer, () => feedForward(shared, prefix, attention(shared, prefix, stream)));
  }
  const normed = norm(shared, "output.norm", stream, "model.norm");
  const output = config.tie_word_embeddings
    ? builder.step("output", { op: "linear", inputs: [normed], matrix })
    : builder.linear("output", normed, [head]);
  builder.step("logits", { op: "logits", inputs: [output], cap: null });

  const repeats = new Map(config.tie_word_embeddings ? [[head.name, tokens]] : []);
  return { plan: builder.plan, drafts: builder.drafts, context, repeats, ignored: /\.rotary_emb\.inv_freq$/ };
}

/** What every layer uses. */
interface Shared {
  builder: PlanBuilder;
  config: Config;
  context: number;
  frequencies: string;
  curve: string;
}

function attention(shared: Shared, prefix: string, stream: string): string {
  const { builder, config, context, frequencies } = shared;
  const { hidden_size: width, head_dim: headWidth, attention_bias: biased } = config;
  const [queryWidth, keyWidth] = [config.num_attention_heads * headWidth, config.num_key_value_heads * headWidth];
  const normed = norm(shared, "attention.norm", stream, `${prefix}.input_layernorm`);
  const joined = project(builder, "attention.input", normed, biased, [
    { name: `${prefix}.self_attn.q_proj`, shape: [queryWidth, width], factor: scoreFactor(headWidth) },
    { name: `${prefix}.self_attn.k_proj`, shape: [keyWidth, width] },
    { name: `${prefix}.self_attn.v_proj`, shape: [keyWidth, width] },
  ]);
  const [query, key, value] = builder.split(joined, { query: queryWidth, key: keyWidth, value: keyWidth });
  const turnedQuery = builder.step("query.rope", { op: "rope", inputs: [query], frequencies });
  const turnedKey = builder.step("key.rope", { op: "rope", inputs: [key], frequencies });
  const cache = builder.step("cache", { op: "store", inputs: [turnedKey, value], headWidth });
  const heads = builder.step("attention", { op: "attention", inputs: [turnedQuery], cache, window: context });
  const output = project(builder, "attention.output", heads, biased, [
    { name: `${prefix}.self_attn.o_proj`, shape: [width, queryWidth] },
  ]);
  return builder.step("attention.residual", { op: "add", inputs: [stream, output] });
}

function feedForward(shared: Shared, prefix: string, stream: string): string {
  const { builder, config, curve } = shared;
  const { hidden_size: width, intermediate_size: inner, mlp_bias: biased } = config;
  const normed = norm(shared, "mlp.norm", stream, `${prefix}.post_attention_layernorm`);
  const joined = project(builder, "mlp.input", normed, biased, [
    { name: `${prefix}.mlp.gate_proj`, shape: [inner, width] },
    { name: `${prefix}.mlp.up_proj`, shape: [inner, width] },
  ]);
  const inputs = builder.split(joined, { gate: inner, up: inner });
  const gated = builder.step("mlp", { op: "gate", inputs, curve });
  const output = project(builder, "mlp.output", gated, biased, [
    { name: `${prefix}.mlp.down_proj`, shape: [width, inner] },
  ]);
  return builder.step("mlp.residual", { op: "add", inputs: [stream, output] });
}

function norm({ builder, config }: Shared, name: string, input: string, module: string): string {
  return builder.norm(name, input, { name: `${module}.weight`, shape: [config.hidden_size] }, config.rms_norm_eps);
}

/** One `linear` for torch modules that read the same input. */
function project(builder: PlanBuilder, name: string, input: string, biased: boolean, modules: Source[]): string {
  const weights = modules.map((module): Source => ({ ...module, name: `${module.name}.weight` }));
  const biases = modules.map(
    (module): Source => ({ ...module, name: `${module.name}.bias`, shape: [module.shape[0]] }),
  );
  return builder.linear(name, input, weights, biased ? biases : []);
}
