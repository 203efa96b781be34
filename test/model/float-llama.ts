// A Llama in doubles, written from the architecture and not from the importer. It covers what the fixture lacks.

export interface FloatConfig {
  num_hidden_layers: number;
  head_dim: number;
  rms_norm_eps: number;
}

const dot = (a: number[], b: number[], start = 0): number => a.reduce((sum, x, i) => sum + x * b[start + i], 0);
const plus = (a: number[], b: number[]): number[] => a.map((x, i) => x + b[i]);
const cut = (list: number[], width: number): number[][] =>
  Array.from({ length: list.length / width }, (_, i) => list.slice(i * width, (i + 1) * width));

/** Llama 3's frequencies in radians, as Meta's reference computes them. A factor of 1 gives the plain ones. */
export function llama3Radians(headWidth: number, theta: number, factor: number, original: number): number[] {
  return Array.from({ length: headWidth / 2 }, (_, i) => {
    const radians = theta ** ((-2 * i) / headWidth);
    const wavelength = (2 * Math.PI) / radians;
    if (wavelength < original / 4) return radians;
    if (wavelength > original) return radians / factor;
    const smooth = (original / wavelength - 1) / (4 - 1);
    return ((1 - smooth) * radians) / factor + smooth * radians;
  });
}

export function floatLogits(
  config: FloatConfig,
  weights: Record<string, number[]>,
  radians: number[],
  tokens: number[],
): number[] {
  const linear = (module: string, x: number[]): number[] => {
    const matrix = weights[`${module}.weight`];
    const bias = weights[`${module}.bias`];
    return Array.from({ length: matrix.length / x.length }, (_, r) => dot(x, matrix, r * x.length) + (bias?.[r] ?? 0));
  };
  const norm = (module: string, x: number[]): number[] => {
    const root = Math.sqrt(dot(x, x) / x.length + config.rms_norm_eps);
    return x.map((number, i) => (number / root) * weights[`${module}.weight`][i]);
  };
  const rotate = (head: number[], position: number): number[] =>
    head.map((x, i) => {
      const half = radians.length;
      const angle = position * radians[i % half];
      return x * Math.cos(angle) + (i < half ? -head[i + half] : head[i - half]) * Math.sin(angle);
    });
  const embeddings = cut(weights["model.embed_tokens.weight"], weights["model.norm.weight"].length);
  const caches = Array.from(
    { length: config.num_hidden_layers },
    () => [] as { keys: number[][]; values: number[][] }[],
  );

  return tokens.flatMap((token, position) => {
    let x = embeddings[token];
    for (const [index, cache] of caches.entries()) {
      const layer = `model.layers.${index}`;
      const input = norm(`${layer}.input_layernorm`, x);
      const [queries, keys, values] = ["q", "k", "v"].map((name) =>
        cut(linear(`${layer}.self_attn.${name}_proj`, input), config.head_dim),
      );
      cache.push({ keys: keys.map((key) => rotate(key, position)), values });
      const heads = queries.flatMap((plain, head) => {
        const [query, shared] = [rotate(plain, position), Math.floor((head * keys.length) / queries.length)];
        const shares = cache.map((past) => Math.exp(dot(query, past.keys[shared]) / Math.sqrt(query.length)));
        const total = shares.reduce((a, b) => a + b);
        return query.map((_, i) => cache.reduce((sum, past, j) => sum + shares[j] * past.values[shared][i], 0) / total);
      });
      x = plus(x, linear(`${layer}.self_attn.o_proj`, heads));
      const middle = norm(`${layer}.post_attention_layernorm`, x);
      const up = linear(`${layer}.mlp.up_proj`, middle);
      const gated = linear(`${layer}.mlp.gate_proj`, middle).map((gate, i) => (gate / (1 + Math.exp(-gate))) * up[i]);
      x = plus(x, linear(`${layer}.mlp.down_proj`, gated));
    }
    return linear(weights["lm_head.weight"] ? "lm_head" : "model.embed_tokens", norm("model.norm", x));
  });
}
