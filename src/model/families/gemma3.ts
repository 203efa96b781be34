import * as v from "valibot";
import { layerOf, layerTypes, readConfig, ropeOf, size } from "./config.ts";
import { GEMMA_DEFAULTS, gemma, gemmaEntries } from "./gemma.ts";
import type { Importer } from "./index.ts";

const DEFAULTS = {
  ...GEMMA_DEFAULTS,
  vocab_size: 262_208,
  num_hidden_layers: 26,
  sliding_window: 4096,
  rope_theta: 1e6,
};

const entries = {
  ...gemmaEntries,
  query_pre_attn_scalar: v.nullish(size, 256),
  sliding_window_pattern: v.nullish(size, 6),
  rope_local_base_freq: v.nullish(v.number(), 10_000),
};

export const GEMMA3: Importer = {
  name: "gemma3/1",
  modelTypes: ["gemma3_text"],
  describe(settings, what) {
    const config = readConfig(settings, what, DEFAULTS, entries);
    const { rope_theta, rope_local_base_freq, rope_parameters: given, rope_scaling } = config;
    const ropes = {
      sliding_attention: ropeOf(config, { rope_theta: rope_local_base_freq, ...given?.sliding_attention }),
      full_attention: ropeOf(config, { rope_theta, ...given?.full_attention, ...rope_scaling }),
    };
    const types = layerTypes(config, (index) => (index + 1) % config.sliding_window_pattern !== 0);
    const layers = types.map((type) => layerOf(config, type, config.sliding_window, ropes[type]));
    return { ...gemma(config, layers), scoreScalar: config.query_pre_attn_scalar, gainOffset: 1 };
  },
};
