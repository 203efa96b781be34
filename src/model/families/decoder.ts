// The decoder that every family is a variant of. An importer only describes its variant.
import { checkLimit, TallystickError } from "../../contract/errors.ts";
import { LIMITS } from "../../contract/limits.ts";
import { type Blueprint, constantOf, PlanBuilder, type Source } from "../blueprint.ts";
import { squareRoot } from "../real.ts";
import type { Rope } from "../rope.ts";
import { CURVES, scoreFactor } from "../tables.ts";

export interface Layer {
  headWidth: number;
  keyHeads: number;
  /** Null if it sees every position. */
  window: number | null;
  rope: Rope;
  /** The width of its MLP. */
  inner: number;
  valuesAreKeys?: boolean;
  /** An earlier layer, whose keys and values it reads in place of its own. */
  sharesWith?: number;
}

export interface Decoder {
  vocabulary: number;
  width: number;
  heads: number;
  context: number;
  epsilon: number;
  tied: boolean;
  /** What `gate` multiplies its input by: the sigmoid makes SiLU. */
  curve: "sigmoid" | "gelu";
  layers: Layer[];
  biases?: { input?: boolean; output?: boolean; mlp?: boolean };
  /** Scores are divided by the root of this. The default is the head's width. */
  scoreScalar?: number;
  /** Queries and keys get a norm in each head. So may values, with no gain. */
  headNorms?: boolean;
  valueNorms?: boolean;
  /** Gemma's form: a scaled embedding, and a norm after each block as well as before it. */
  sandwich?: boolean;
  /** Added to every stored gain. */
  gainOffset?: number;
  /** Each layer ends by scaling the stream. */
  layerScalars?: boolean;
  /** The width of a second embedding, which each layer has a part of. */
  layerInputWidth?: number;
  /** Logits stay within this, by tanh. */
  cap?: number | null;
}

export function decoderBlueprint(decoder: Decoder, what: string): Blueprint {
  for (const layer of decoder.layers) checkLayer(decoder, layer, what);
  const layerInputs = decoder.layers.length * (decoder.layerInputWidth ?? 0);
  checkLimit(`the width of all per-layer inputs in ${what}`, layerInputs, LIMITS.rowWidth);
  return new DecoderBuilder(decoder).build();
}

function checkLayer({ heads }: Decoder, { headWidth, keyHeads, inner }: Layer, what: string): void {
  if (heads % keyHeads !== 0) {
    const fault = `num_key_value_heads (${keyHeads}) does not divide num_attention_heads (${heads})`;
    throw new TallystickError("bad-model", `${what}: ${fault}`);
  }
  checkLimit(`the width of all heads in ${what}`, (heads + 2 * keyHeads) * headWidth, LIMITS.rowWidth);
  checkLimit(`intermediate_size in ${what}`, inner, LIMITS.rowWidth / 2);
}

const TOKENS = "model.embed_tokens.weight";
const HEAD = "lm_head.weight";

class DecoderBuilder {
  readonly #decoder: Decoder;
  readonly #plan = new PlanBuilder();
  readonly #frequencies = new Map<Rope, string>();
  readonly #caches: string[] = [];

  constructor(decoder: Decoder) {
    this.#decoder = decoder;
  }

  build(): Blueprint {
    const [plan, { vocabulary, width, layers, tied, context, sandwich, layerInputWidth }] = [this.#plan, this.#decoder];
    this.#addTables();
    const tokens: Source = { name: TOKENS, shape: [vocabulary, width] };
    const matrix = plan.tensor("embedding", "embedding.weight", [tokens]);
    let stream = plan.step("embedding", { op: "embed", inputs: [], matrix });
    if (sandwich) stream = plan.scale("embedding.scaled", stream, squareRoot(width));
    const layerInputs = layerInputWidth ? this.#layerInputs(stream, layerInputWidth) : undefined;
    for (const index of layers.keys()) stream = plan.inLayer(index, () => this.#layer(index, stream, layerInputs));
    this.#logits(stream, tied ? matrix : undefined);

    // A layer that shares another's keys and values may still have been saved with weights for its own.
    const idle = layers.flatMap(({ sharesWith }, index) => (sharesWith === undefined ? [] : [index]));
    const ignored = new RegExp(`\\.rotary_emb\\.inv_freq$|\\.layers\\.(${idle.join("|")})\\.self_attn\\.[kv]_`);
    return { ...plan.finish(), context, repeats: new Map(tied ? [[HEAD, tokens]] : []), ignored };
  }

  #addTables(): void {
    const { layers, curve, cap } = this.#decoder;
    for (const [index, rope] of [...new Set(layers.map(({ rope }) => rope))].entries()) {
      const name = index === 0 ? "frequencies" : `frequencies.${index}`;
      this.#frequencies.set(rope, name);
      this.#plan.table({ type: "frequencies", name, count: rope.frequencies.length }, rope.frequencies);
    }
    this.#plan.table({ type: "curve", name: curve }, CURVES[curve]());
    if (cap) this.#plan.table({ type: "curve", name: "tanh" }, CURVES.tanh());
  }

  #layer(index: number, input: string, layerInputs?: string): string {
    const { sandwich, layerScalars } = this.#decoder;
    const prefix = `model.layers.${index}`;
    const norm = (name: string, value: string, module: string): string =>
      this.#norm(name, value, `${prefix}.${module}`);
    const join = (block: string, stream: string, output: string, module: string): string => {
      const added = sandwich ? norm(`${block}.output.norm`, output, module) : output;
      return this.#plan.step(`${block}.residual`, { op: "add", inputs: [stream, added] });
    };
    const attended = this.#attention(index, norm("attention.norm", input, "input_layernorm"));
    let stream = join("attention", input, attended, "post_attention_layernorm");
    const normed = norm("mlp.norm", stream, sandwich ? "pre_feedforward_layernorm" : "post_attention_layernorm");
    stream = join("mlp", stream, this.#mlp(index, normed), "post_feedforward_layernorm");
    if (layerInputs)
      stream = join("extra", stream, this.#extra(index, stream, layerInputs), "post_per_layer_input_norm");
    return layerScalars ? this.#plan.scale("scaled", stream, { name: `${prefix}.layer_scalar`, shape: [1] }) : stream;
  }

  #attention(index: number, input: string): string {
    const [plan, { width, heads, context, layers, biases, headNorms, scoreScalar }] = [this.#plan, this.#decoder];
    const { headWidth, keyHeads, window, rope, valuesAreKeys, sharesWith } = layers[index];
    const prefix = `model.layers.${index}.self_attn`;
    const [queryWidth, keyWidth] = [heads * headWidth, keyHeads * headWidth];
    // The factor goes wherever no norm undoes it.
    const factor = scoreFactor(scoreScalar ?? headWidth) * rope.scoreGain;
    const parts = Object.entries({ query: queryWidth, key: keyWidth, value: keyWidth }).slice(
      0,
      sharesWith !== undefined ? 1 : valuesAreKeys ? 2 : 3,
    );
    const modules = parts.map(
      ([name, rows]): Source => ({
        name: `${prefix}.${name[0]}_proj`,
        shape: [rows, width],
        factor: name === "query" && !headNorms ? factor : 1,
      }),
    );
    const joined = plan.project("attention.input", input, modules, biases?.input);
    const [query, key, value = key] = plan.split(joined, Object.fromEntries(parts));
    const turn = (name: string, heads: string, gainFactor: number): string => {
      const normed = headNorms
        ? this.#norm(`${name}.norm`, heads, `${prefix}.${name[0]}_norm`, headWidth, gainFactor)
        : heads;
      return plan.step(`${name}.rope`, {
        op: "rope",
        inputs: [normed],
        frequencies: this.#frequencies.get(rope) as string,
      });
    };
    const turnedQuery = turn("query", query, factor);
    const cache =
      sharesWith === undefined ? this.#store(turn("key", key, 1), value, headWidth) : this.#caches[sharesWith];
    this.#caches[index] = cache;
    const attended = plan.step("attention", {
      op: "attention",
      inputs: [turnedQuery],
      cache,
      window: Math.min(window ?? context, context),
    });
    return plan.project(
      "attention.output",
      attended,
      [{ name: `${prefix}.o_proj`, shape: [width, queryWidth] }],
      biases?.output,
    );
  }

  #store(keys: string, values: string, headWidth: number): string {
    const [plan, { valueNorms, epsilon }] = [this.#plan, this.#decoder];
    const norm = { op: "norm", part: headWidth, epsilon: constantOf(epsilon), gain: null } as const;
    const stored = valueNorms ? plan.step("value.norm", { ...norm, inputs: [values] }) : values;
    return plan.step("cache", { op: "store", inputs: [keys, stored], headWidth });
  }

  #mlp(index: number, input: string): string {
    const [plan, { width, layers, biases, curve }] = [this.#plan, this.#decoder];
    const { inner } = layers[index];
    const prefix = `model.layers.${index}.mlp`;
    const modules = ["gate", "up"].map((name): Source => ({ name: `${prefix}.${name}_proj`, shape: [inner, width] }));
    const inputs = plan.split(plan.project("mlp.input", input, modules, biases?.mlp), { gate: inner, up: inner });
    const gated = plan.step("mlp", { op: "gate", inputs, curve });
    return plan.project("mlp.output", gated, [{ name: `${prefix}.down_proj`, shape: [width, inner] }], biases?.mlp);
  }

  /** Every layer's input, end to end: the token's second embedding, and a projection of its first, over √2. */
  #layerInputs(embedded: string, each: number): string {
    const [plan, { vocabulary, width, layers }] = [this.#plan, this.#decoder];
    const all = layers.length * each;
    const matrix = plan.tensor("embedding", "inputs.embedding.weight", [
      { name: "model.embed_tokens_per_layer.weight", shape: [vocabulary, all], factor: squareRoot(each / 2) },
    ]);
    const own = plan.step("inputs.embedding", { op: "embed", inputs: [], matrix });
    const projected = plan.project("inputs.projection", embedded, [
      { name: "model.per_layer_model_projection", shape: [all, width], factor: 1 / squareRoot(width) },
    ]);
    const normed = this.#norm("inputs.norm", projected, "model.per_layer_projection_norm", each, squareRoot(1 / 2));
    return plan.step("inputs", { op: "add", inputs: [own, normed] });
  }

  /** The block that mixes a layer's own input into the stream. */
  #extra(index: number, stream: string, layerInputs: string): string {
    const [plan, { width, curve, layerInputWidth: each = 0 }] = [this.#plan, this.#decoder];
    const prefix = `model.layers.${index}.per_layer`;
    const gate = plan.project("extra.gate", stream, [{ name: `${prefix}_input_gate`, shape: [each, width] }]);
    const own = plan.step("extra.input", { op: "slice", inputs: [layerInputs], start: index * each, width: each });
    const gated = plan.step("extra", { op: "gate", inputs: [gate, own], curve });
    return plan.project("extra.output", gated, [{ name: `${prefix}_projection`, shape: [width, each] }]);
  }

  /** The last gain takes on the division by the cap, which saves a pass over the vocabulary. */
  #logits(stream: string, tiedMatrix?: string): void {
    const [plan, { vocabulary, width, cap }] = [this.#plan, this.#decoder];
    const normed = this.#norm("output.norm", stream, "model.norm", width, 1 / (cap ?? 1));
    const matrix = tiedMatrix ?? plan.tensor("head", "output.weight", [{ name: HEAD, shape: [vocabulary, width] }]);
    const output = plan.step("output", { op: "linear", inputs: [normed], matrix });
    const capping = cap ? { curve: "tanh", factor: Math.round(cap * 65536) } : null;
    plan.step("logits", { op: "logits", inputs: [output], cap: capping });
  }

  #norm(name: string, input: string, module: string, part = this.#decoder.width, factor = 1): string {
    const { gainOffset: offset, epsilon } = this.#decoder;
    return this.#plan.norm(name, input, { name: `${module}.weight`, shape: [part], offset, factor }, epsilon);
  }
}
