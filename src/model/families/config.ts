// What the families' config.json files have in common.
import * as v from "valibot";
import { checkLimit, TallystickError } from "../../contract/errors.ts";
import { LIMITS } from "../../contract/limits.ts";
import { conform, integer } from "../../contract/schema.ts";
import type { Settings } from "../checkpoint.ts";
import { type Rope, readRope } from "../rope.ts";
import type { Decoder, Layer } from "./decoder.ts";

export const size = integer(1, LIMITS.rowWidth);
export const flag = v.nullish(v.boolean(), false);
export const windowSchema = v.nullish(integer(1, Number.MAX_SAFE_INTEGER), null);
export const ropeSettings = v.nullish(v.record(v.string(), v.unknown()));

const LAYER_TYPES = ["sliding_attention", "full_attention"] as const;
export type LayerType = (typeof LAYER_TYPES)[number];

const commonEntries = {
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
  tie_word_embeddings: flag,
  layer_types: v.nullish(v.array(v.picklist(LAYER_TYPES))),
  rope_theta: v.nullish(v.number(), 10_000),
  partial_rotary_factor: v.nullish(v.number()),
  original_max_position_embeddings: v.nullish(v.number()),
  rope_scaling: ropeSettings,
  rope_parameters: ropeSettings,
};

export type Config<Entries extends v.ObjectEntries = Record<never, never>> = v.InferOutput<
  v.ObjectSchema<typeof commonEntries, undefined>
> &
  v.InferOutput<v.ObjectSchema<Entries, undefined>> & { what: string };

/** `defaults` are those of transformers, for keys that are left out. A key that is null is not left out. */
export function readConfig<Entries extends v.ObjectEntries>(
  settings: Settings,
  what: string,
  defaults: Settings,
  entries: Entries,
): Config<Entries> {
  const read = <Part extends v.ObjectEntries>(part: Part) =>
    conform(v.object(part), { ...defaults, ...settings }, what, "bad-model");
  return { ...read(commonEntries), ...read(entries), what };
}

export function unsupported({ what }: Pick<Config, "what">, feature: string): never {
  throw new TallystickError("unsupported", `${what}: ${feature} is not supported`);
}

/** Those that the configuration lists, or else those that the family's rule gives. */
export function layerTypes(config: Config, slides: (index: number) => boolean): LayerType[] {
  const { layer_types: listed, num_hidden_layers: length, what } = config;
  if (!listed) return Array.from({ length }, (_, index) => (slides(index) ? "sliding_attention" : "full_attention"));
  if (listed.length === length) return [...listed];
  throw new TallystickError("bad-model", `${what}: layer_types has ${listed.length} entries for ${length} layers`);
}

function headWidthOf({ head_dim, hidden_size, num_attention_heads, what }: Config): number {
  const width = head_dim ?? hidden_size / num_attention_heads;
  if (width % 2 !== 0)
    throw new TallystickError("bad-model", `${what}: head_dim is ${width}, and rope needs an even number`);
  checkLimit(`head_dim in ${what}`, width, LIMITS.headWidth);
  return width;
}

export function ropeOf(config: Config, settings: object): Rope {
  return readRope(settings, headWidthOf(config), config.max_position_embeddings, config.what);
}

export function layerOf(config: Config, type: LayerType, window: number | null, rope: Rope): Layer {
  if (type === "sliding_attention" && window === null) {
    throw new TallystickError("bad-model", `${config.what}: a layer slides, and there is no sliding_window`);
  }
  return {
    headWidth: headWidthOf(config),
    keyHeads: config.num_key_value_heads ?? config.num_attention_heads,
    window: type === "sliding_attention" ? window : null,
    rope,
    inner: config.intermediate_size,
  };
}

export function decoderOf(config: Config, curve: Decoder["curve"], layers: Layer[]): Decoder {
  const reach = Math.min(...layers.map(({ rope }) => rope.positions));
  return {
    vocabulary: config.vocab_size,
    width: config.hidden_size,
    heads: config.num_attention_heads,
    context: Math.min(reach, LIMITS.positions),
    epsilon: config.rms_norm_eps,
    tied: config.tie_word_embeddings,
    curve,
    layers,
  };
}

/** Llama and its kin: SiLU, and one rope for all layers. */
export function llamaLike(config: Config, types: LayerType[], window: number | null): Decoder {
  const { hidden_act, rope_theta, partial_rotary_factor, original_max_position_embeddings: original } = config;
  if (hidden_act !== "silu" && hidden_act !== "swish") unsupported(config, `hidden_act "${hidden_act}"`);
  const scaling = config.rope_scaling ?? config.rope_parameters;
  const overriding = original ? { original_max_position_embeddings: original } : {};
  const rope = ropeOf(config, { rope_theta, partial_rotary_factor, ...scaling, ...overriding });
  return decoderOf(
    config,
    "sigmoid",
    types.map((type) => layerOf(config, type, window, rope)),
  );
}
