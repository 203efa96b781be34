import { flag, llamaLike, readConfig } from "./config.ts";
import type { Importer } from "./index.ts";

export const LLAMA: Importer = {
  name: "llama/1",
  modelTypes: ["llama"],
  describe(settings, what) {
    const config = readConfig(settings, what, {}, { attention_bias: flag, mlp_bias: flag });
    const { attention_bias: input, mlp_bias: mlp, num_hidden_layers: layers } = config;
    return {
      ...llamaLike(config, new Array(layers).fill("full_attention"), null),
      biases: { input, output: input, mlp },
    };
  },
};
