// What Gemma 3 and Gemma 4 share.
import * as v from "valibot";
import { type Config, decoderOf, flag, ropeSettings, unsupported, windowSchema } from "./config.ts";
import type { Decoder, Layer } from "./decoder.ts";

/** Published multimodal configurations leave most of these out. */
export const GEMMA_DEFAULTS = {
  hidden_size: 2304,
  intermediate_size: 9216,
  num_attention_heads: 8,
  num_key_value_heads: 4,
  head_dim: 256,
  max_position_embeddings: 131_072,
  tie_word_embeddings: true,
};

export const gemmaEntries = {
  hidden_activation: v.nullish(v.string(), "gelu_pytorch_tanh"),
  attention_bias: flag,
  sliding_window: windowSchema,
  final_logit_softcapping: v.nullish(v.pipe(v.number(), v.minValue(1 / 64), v.maxValue(32_767))),
  attn_logit_softcapping: v.nullish(v.number()),
  use_bidirectional_attention: v.nullish(v.union([v.boolean(), v.string()])),
  rope_parameters: v.nullish(v.strictObject({ sliding_attention: ropeSettings, full_attention: ropeSettings })),
};

export function gemma(config: Config<typeof gemmaEntries>, layers: Layer[]): Decoder {
  const { hidden_activation: activation, attention_bias: biased, use_bidirectional_attention: bidirectional } = config;
  if (activation !== "gelu_pytorch_tanh") unsupported(config, `hidden_activation "${activation}"`);
  if (config.attn_logit_softcapping) unsupported(config, "attn_logit_softcapping");
  // With "vision" only an image's own tokens see ahead.
  if (bidirectional && bidirectional !== "vision") unsupported(config, "use_bidirectional_attention");
  return {
    ...decoderOf(config, "gelu", layers),
    biases: { input: biased, output: biased },
    headNorms: true,
    sandwich: true,
    cap: config.final_logit_softcapping,
  };
}
