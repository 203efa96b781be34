// Dense Gemma 4, in the form of the 12B ("unified") and in that of E2B, which has per-layer inputs.
import * as v from "valibot";
import { TallystickError } from "../../contract/errors.ts";
import { LIMITS } from "../../contract/limits.ts";
import { integer } from "../../contract/schema.ts";
import type { Rope } from "../rope.ts";
import {
  type Config,
  flag,
  type LayerType,
  layerOf,
  layerTypes,
  readConfig,
  ropeOf,
  size,
  unsupported,
} from "./config.ts";
import type { Layer } from "./decoder.ts";
import { GEMMA_DEFAULTS, gemma, gemmaEntries } from "./gemma.ts";
import type { Importer } from "./index.ts";

const DEFAULTS = { ...GEMMA_DEFAULTS, vocab_size: 262_144, num_hidden_layers: 30, sliding_window: 512 };
const UNIFIED_DEFAULTS = { ...DEFAULTS, max_position_embeddings: 262_144, sliding_window: 1024 };

const ROPES = {
  sliding_attention: { rope_theta: 10_000 },
  full_attention: { rope_type: "proportional", partial_rotary_factor: 0.25, rope_theta: 1e6 },
};

const entries = {
  ...gemmaEntries,
  global_head_dim: v.nullish(size, 512),
  num_global_key_value_heads: v.nullish(size),
  per_layer_config: v.nullish(
    v.record(
      v.pipe(v.string(), v.digits()),
      v.strictObject({ head_dim: v.exactOptional(size), num_key_value_heads: v.exactOptional(size) }),
    ),
  ),
  attention_k_eq_v: flag,
  num_kv_shared_layers: v.nullish(integer(0, LIMITS.layers), 0),
  use_double_wide_mlp: flag,
  hidden_size_per_layer_input: v.optional(v.nullable(integer(0, LIMITS.rowWidth)), 256),
  enable_moe_block: flag,
};

type Gemma4Config = Config<typeof entries>;

export const GEMMA4: Importer = {
  name: "gemma4/1",
  modelTypes: ["gemma4_text", "gemma4_unified_text"],
  describe(settings, what) {
    const isUnified = settings.model_type === "gemma4_unified_text";
    const config = readConfig(settings, what, isUnified ? UNIFIED_DEFAULTS : DEFAULTS, entries);
    if (config.enable_moe_block) unsupported(config, "a mixture of experts (enable_moe_block)");
    const layerInputWidth = isUnified ? 0 : (config.hidden_size_per_layer_input ?? 0);
    return {
      ...gemma(config, layersOf(config)),
      scoreScalar: 1,
      valueNorms: true,
      layerScalars: true,
      layerInputWidth,
    };
  },
};

function layersOf(config: Gemma4Config): Layer[] {
  // The last layer sees everything, whatever the list says.
  const types = layerTypes(config, (index) => (index + 1) % 6 !== 0).with(-1, "full_attention");
  const firstSharing = types.length - config.num_kv_shared_layers;
  const ropes = new Map<string, Rope>();
  return types.map((type, index) => {
    const own = { ...config, ...overridesOf(config, type, index) };
    const key = `${type} ${own.head_dim}`;
    const rope = ropes.get(key) ?? ropeOf(own, (config.rope_parameters ?? ROPES)[type] ?? {});
    ropes.set(key, rope);
    const layer = layerOf(own, type, config.sliding_window, rope);
    if (index < firstSharing) return { ...layer, valuesAreKeys: config.attention_k_eq_v && type === "full_attention" };
    const sharesWith = types.slice(0, Math.max(firstSharing, 0)).lastIndexOf(type);
    if (sharesWith < 0) {
      throw new TallystickError("bad-model", `${config.what}: num_kv_shared_layers leaves no ${type} layer to share`);
    }
    return { ...layer, sharesWith, inner: config.use_double_wide_mlp ? 2 * layer.inner : layer.inner };
  });
}

/** The newer spelling lists each layer that differs. The older has keys for all the layers that see everything. */
function overridesOf(
  config: Gemma4Config,
  type: LayerType,
  index: number,
): Pick<Config, "head_dim" | "num_key_value_heads"> {
  const { per_layer_config: listed, global_head_dim: head_dim, num_global_key_value_heads: heads } = config;
  if (listed) return Object.entries(listed).find(([layer]) => Number(layer) === index)?.[1] ?? {};
  if (type === "sliding_attention") return {};
  return config.attention_k_eq_v && heads ? { head_dim, num_key_value_heads: heads } : { head_dim };
}
