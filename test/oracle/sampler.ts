// CONTRACTS.md, section 10.
import { createHash } from "node:crypto";
import { power } from "./attention.ts";
import { bits, div, max, round, saturate, sum } from "./notation.ts";

const MILLION = 1_000_000n;
const ratio = (a: bigint, b: bigint) => div(2n * a + b, 2n * b);
const fixed = (millionths: number) => ratio(BigInt(millionths) << 16n, MILLION);
const highest = (L: bigint[]) => L.reduce(max);

function weights(L: bigint[], temperature: bigint): bigint[] {
  const rate = ratio(1549082005n * MILLION, 64n * temperature);
  const top = highest(L);
  return L.map((logit) => {
    const depth = round((top - logit) * rate, 28);
    const shift = -div(-depth, 4096n);
    return shift > 64n ? 0n : round(power(-depth) << 17n, Number(shift));
  });
}

function adjust(logits: Int32Array, settings, prompt: number[], output: number[]): bigint[] {
  const L = Array.from(logits, BigInt);
  for (const [t, bias] of settings.logitBias) L[t] = saturate(L[t] + fixed(bias), 32);
  const r = BigInt(settings.repetitionPenalty);
  for (const t of new Set([...prompt, ...output])) {
    L[t] = saturate(L[t] > 0n ? ratio(L[t] * MILLION, r) : ratio(L[t] * r, MILLION), 32);
  }
  for (const t of new Set(output)) {
    const c = output.filter((token) => token === t).length;
    L[t] = saturate(L[t] - fixed(c * settings.frequencyPenalty + settings.presencePenalty), 32);
  }
  return L;
}

function draw(seed: bigint, choice: number, position: number): bigint {
  const bytes = Buffer.alloc(16);
  bytes.writeBigUInt64LE(seed);
  bytes.writeUInt32LE(choice, 8);
  bytes.writeUInt32LE(position, 12);
  return createHash("sha256").update("tallystick/draw\0").update(bytes).digest().readBigUInt64LE();
}

export function sample(logits: Int32Array, settings, { seed, choice }, prompt: number[], output: number[]): number {
  const L = adjust(logits, settings, prompt, output);
  const ranked = [...L.keys()].sort((a, b) => Number(L[b] - L[a]) || a - b);
  if (settings.temperature === 0) return ranked[0];
  const W = weights(L, BigInt(settings.temperature));
  const total = (tokens: number[]) => sum(tokens.map((t) => W[t]));

  let kept = ranked.filter((t) => W[t] > 0n);
  if (settings.topK > 0) kept = kept.slice(0, settings.topK);
  const needed = BigInt(settings.topP) * total(kept);
  kept = kept.slice(0, 1 + kept.findIndex((_, i) => total(kept.slice(0, i + 1)) * MILLION >= needed));
  kept = kept.filter((t) => W[t] * MILLION >= BigInt(settings.minP) << 32n).sort((a, b) => a - b);
  const point = (draw(seed, choice, prompt.length + output.length) * total(kept)) >> 64n;
  return kept[kept.findIndex((_, i) => total(kept.slice(0, i + 1)) > point)];
}

export function logProbability(logits: Int32Array, t: number): bigint {
  const L = Array.from(logits, BigInt);
  const S = sum(weights(L, MILLION));
  let y = BigInt(bits(S) - 33);
  let m = S >> y;
  for (let i = 0; i < 24; i++) {
    m = (m * m) >> 32n;
    const c = m >> 33n;
    m >>= c;
    y = 2n * y + c;
  }
  return L[t] - highest(L) - round(y * 744261118n, 38);
}
