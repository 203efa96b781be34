import { integer } from "../../contract/schema.ts";
import { type Config, flag, layerTypes, llamaLike, readConfig, windowSchema } from "./config.ts";
import type { Decoder } from "./decoder.ts";
import type { Importer } from "./index.ts";

const DEFAULTS = {
  num_key_value_heads: 32,
  max_position_embeddings: 32_768,
  sliding_window: 4096,
  max_window_layers: 28,
};

const entries = {
  attention_bias: flag,
  use_sliding_window: flag,
  sliding_window: windowSchema,
  max_window_layers: integer(0, Number.MAX_SAFE_INTEGER),
};

function qwen(config: Config<typeof entries>): Decoder {
  const window = config.use_sliding_window ? config.sliding_window : null;
  return llamaLike(
    config,
    layerTypes(config, (index) => window !== null && index >= config.max_window_layers),
    window,
  );
}

export const QWEN2: Importer = {
  name: "qwen2/1",
  modelTypes: ["qwen2"],
  describe: (settings, what) => ({ ...qwen(readConfig(settings, what, DEFAULTS, entries)), biases: { input: true } }),
};

export const QWEN3: Importer = {
  name: "qwen3/1",
  modelTypes: ["qwen3"],
  describe(settings, what) {
    const config = readConfig(settings, what, { ...DEFAULTS, head_dim: 128 }, entries);
    return {
      ...qwen(config),
      headNorms: true,
      biases: { input: config.attention_bias, output: config.attention_bias },
    };
  },
};
