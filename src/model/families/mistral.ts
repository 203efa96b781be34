import { layerTypes, llamaLike, readConfig, windowSchema } from "./config.ts";
import type { Importer } from "./index.ts";

const DEFAULTS = { num_key_value_heads: 8, max_position_embeddings: 131_072, sliding_window: 4096 };

export const MISTRAL: Importer = {
  name: "mistral/1",
  modelTypes: ["mistral"],
  describe(settings, what) {
    const config = readConfig(settings, what, DEFAULTS, { sliding_window: windowSchema });
    const { sliding_window: window } = config;
    return llamaLike(
      config,
      layerTypes(config, () => window !== null),
      window,
    );
  },
};
