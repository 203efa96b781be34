// Picks an importer, and takes the text model out of a multimodal checkpoint.
import * as v from "valibot";
import { TallystickError } from "../../contract/errors.ts";
import { conform } from "../../contract/schema.ts";
import type { Settings } from "../checkpoint.ts";
import type { Decoder } from "./decoder.ts";
import { GEMMA3 } from "./gemma3.ts";
import { GEMMA4 } from "./gemma4.ts";
import { LLAMA } from "./llama.ts";
import { MISTRAL } from "./mistral.ts";
import { QWEN2, QWEN3 } from "./qwen.ts";

export interface Importer {
  /** With its version, as an origin names it. */
  name: string;
  modelTypes: string[];
  describe(config: Settings, what: string): Decoder;
}

/** It only grows, since a receipt names the version to rebuild with. Later versions come first. */
export const IMPORTERS: Importer[] = [LLAMA, MISTRAL, QWEN2, QWEN3, GEMMA3, GEMMA4];

/** For each multimodal model_type, that of its text model unless it says otherwise. */
const MULTIMODAL = new Map([
  ["gemma3", "gemma3_text"],
  ["gemma4", "gemma4_text"],
  ["gemma4_unified", "gemma4_unified_text"],
  ["mistral3", "mistral"],
]);

const outerSchema = v.object({
  architectures: v.nullish(v.array(v.string()), []),
  text_config: v.nullish(v.record(v.string(), v.unknown()), {}),
});

/** The text model's configuration. Where the whole model's has a say too, it comes first. */
export function textConfig(config: Settings, what: string): Settings {
  const { architectures, text_config } = conform(outerSchema, config, what, "bad-model");
  if ((config.transformers_weights ?? null) !== null) {
    throw new TallystickError(
      "unsupported",
      `${what} has transformers_weights, which names other weights than the usual`,
    );
  }
  const other = architectures.find((name) => !/For(CausalLM|ConditionalGeneration)$/i.test(name));
  if (other !== undefined) {
    throw new TallystickError("unsupported", `${what}: architectures has "${other}", which does not generate text`);
  }
  const model_type = MULTIMODAL.get(config.model_type as string);
  if (!model_type) return config;
  const shared = ["tie_word_embeddings", "eos_token_id", "quantization_config"].filter(
    (key) => (config[key] ?? null) !== null,
  );
  return { model_type, ...text_config, ...Object.fromEntries(shared.map((key) => [key, config[key]])) };
}

/** A tensor's name as a text-only checkpoint has it. Undefined for one that only serves images or sound. */
export function textTensorName(name: string): string | undefined {
  if (
    /^(model\.)?(vision_tower|vision_embedder|audio_tower|multi_modal_projector|embed_vision|embed_audio)\./.test(name)
  ) {
    return undefined;
  }
  return name.replace(/^language_model\./, "").replace(/^model\.language_model\./, "model.");
}

/** Unless an importer is named, the configuration picks one. */
export function chooseImporter(config: Settings, what: string, name?: string): Importer {
  const candidates = IMPORTERS.filter((importer) => name === undefined || importer.name === name);
  const importer = candidates.find(({ modelTypes }) => modelTypes.includes(config.model_type as string));
  if (!importer) {
    const type = JSON.stringify(config.model_type) ?? "missing";
    const known = candidates.flatMap(({ modelTypes }) => modelTypes).join(", ");
    throw new TallystickError("unsupported", `${what}: model_type is ${type}; these are supported: ${known}`);
  }
  if ((config.quantization_config ?? null) !== null) {
    throw new TallystickError("unsupported", `${what} has a quantization_config; convert the unquantised checkpoint`);
  }
  return importer;
}
