// A small fixed piece of work that uses every operation, for the known-answer test.
import { bytesOf } from "../contract/digest.ts";
import type { Step } from "../contract/plan.ts";
import { type Coding, CURVE_POINTS, rowBytes, type Tensor } from "../contract/tensor.ts";

export interface KnownWork {
  plan: Step[];
  tensors: { tensor: Tensor; bytes: Uint8Array }[];
  tokens: number[];
}

const VOCABULARY = 40;
/** Not a multiple of any tile or group. */
const WIDTH = 72;
const HEAD_WIDTH = 18;
/** Reaches into attention's second chunk. */
const POSITIONS = 270;

/** Gives signed numbers of as many bits as are asked for. */
export function xorshift(seed: number): (bits: number) => number {
  let state = seed;
  return (bits) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return state >> (32 - bits);
  };
}

export function knownWork(): KnownWork {
  const random = xorshift(0x7a11);
  const matrix = (name: string, rows: number, coding: Omit<Coding, "width">): KnownWork["tensors"][number] => {
    const size = rowBytes({ width: WIDTH, ...coding });
    const bytes = Uint8Array.from({ length: rows * size }, () => random(8));
    const view = new DataView(bytes.buffer);
    for (let row = 0; row < rows; row++) view.setInt16(row * size, -23 + random(2), true);
    return { tensor: { type: "matrix", name, rows, width: WIDTH, ...coding, exponent: -10 }, bytes };
  };
  const vector = (name: string, width: number): KnownWork["tensors"][number] => ({
    tensor: { type: "vector", name, width, exponent: -28 },
    bytes: bytesOf(Int32Array.from({ length: width }, () => random(30))),
  });
  const curve = Int32Array.from({ length: CURVE_POINTS }, (_, k) => (k - 1024) * 15_000 + random(14));
  const frequencies = Int32Array.from({ length: HEAD_WIDTH }, () => random(32));

  return {
    plan: knownPlan(),
    tensors: [
      matrix("embedding", VOCABULARY, { group: 32 }),
      matrix("projection", 2 * WIDTH, { group: 64 }),
      matrix("mixing", WIDTH, { group: 32, levels: Array.from({ length: 16 }, () => random(8)) }),
      vector("gain", WIDTH),
      vector("bias", WIDTH),
      { tensor: { type: "curve", name: "curve" }, bytes: bytesOf(curve) },
      { tensor: { type: "frequencies", name: "frequencies", count: HEAD_WIDTH / 2 }, bytes: bytesOf(frequencies) },
    ],
    tokens: Array.from({ length: POSITIONS }, () => (random(16) + 2 ** 15) % VOCABULARY),
  };
}

function knownPlan(): Step[] {
  const from = (name: string, ...inputs: string[]) => ({ name, inputs, layer: null });
  const epsilon = { digits: 5, exponent: -19 };
  return [
    { op: "embed", ...from("embedded"), matrix: "embedding" },
    { op: "norm", ...from("normed", "embedded"), part: WIDTH, epsilon, gain: "gain" },
    { op: "linear", ...from("projected", "normed"), matrix: "projection" },
    { op: "slice", ...from("query", "projected"), start: 0, width: WIDTH },
    { op: "slice", ...from("key", "projected"), start: WIDTH, width: WIDTH / 2 },
    { op: "slice", ...from("value", "projected"), start: 1.5 * WIDTH, width: WIDTH / 2 },
    { op: "norm", ...from("normed-key", "key"), part: HEAD_WIDTH, epsilon, gain: null },
    { op: "rope", ...from("turned-key", "normed-key"), frequencies: "frequencies" },
    { op: "scale", ...from("scaled-query", "query"), factor: { digits: 1234567, exponent: -22 } },
    { op: "store", ...from("cache", "turned-key", "value"), headWidth: HEAD_WIDTH },
    { op: "attention", ...from("attended", "scaled-query"), cache: "cache", window: 260 },
    { op: "constant", ...from("bias"), vector: "bias" },
    { op: "linear", ...from("mixed", "attended"), matrix: "mixing" },
    { op: "add", ...from("sum", "mixed", "bias") },
    { op: "gate", ...from("gated", "sum", "query"), curve: "curve" },
    { op: "logits", ...from("capped", "gated"), cap: { curve: "curve", factor: 30 << 16 } },
    { op: "linear", ...from("unembedded", "capped"), matrix: "embedding" },
    { op: "logits", ...from("logits", "unembedded"), cap: null },
  ];
}
