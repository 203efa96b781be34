import * as v from "valibot";
import { TallystickError } from "../../contract/errors.ts";
import { flag, llamaLike, readConfig } from "./config.ts";
import type { Importer } from "./index.ts";

const ENTRIES = { architectures: v.nullish(v.array(v.string()), []), attention_bias: flag, mlp_bias: flag };

export const LLAMA: Importer = {
  name: "llama/1",
  modelTypes: ["llama"],
  describe(settings, what) {
    const config = readConfig(settings, what, {}, ENTRIES);
    // A model with code of its own may keep this model_type.
    const other = config.architectures.find((name) => name.toLowerCase() !== "llamaforcausallm");
    if (other !== undefined) {
      throw new TallystickError("unsupported", `${what}: architectures has "${other}", not LlamaForCausalLM`);
    }
    const { attention_bias: input, mlp_bias: mlp, num_hidden_layers: layers } = config;
    return {
      ...llamaLike(config, new Array(layers).fill("full_attention"), null),
      biases: { input, output: input, mlp },
    };
  },
};
