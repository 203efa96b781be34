// Every scheme of rope ends as a table of frequencies, so the kernels know of none.
import * as v from "valibot";
import { TallystickError } from "../contract/errors.ts";
import { conform } from "../contract/schema.ts";
import { divide, exp, log, multiply, PI, type Real, toFixed, toNumber, toReal, UNIT } from "./real.ts";

export interface Rope {
  frequencies: BigUint64Array;
  /** Multiplies the scores. */
  scoreGain: number;
  /** How far it is meant to reach. */
  positions: number;
}

/** What a scheme is given. */
interface Plain {
  read<Entries extends v.ObjectEntries>(entries: Entries): v.InferOutput<v.ObjectSchema<Entries, undefined>>;
  headWidth: number;
  logTheta: Real;
  positions: number;
}

/** `scale` maps the plain frequency of each pair to its own, in turns per position. */
type Scheme = (plain: Plain) => { scale(turns: Real, pair: number): Real } & Partial<Omit<Rope, "frequencies">>;

const positive = v.pipe(v.number(), v.minValue(1e-9), v.maxValue(1e18));
const share = v.nullish(v.pipe(v.number(), v.minValue(0), v.maxValue(1)), 1);

/** Keeps a share of a frequency, from none to all, and slows the rest by `factor`. */
function blend(turns: Real, kept: Real, factor: number): Real {
  const slowed = divide(turns, toReal(factor));
  if (kept <= 0n) return slowed;
  return kept >= UNIT ? turns : multiply(kept, turns) + multiply(UNIT - kept, slowed);
}

const linear: Scheme = ({ read }) => {
  const { factor } = read({ factor: positive });
  return { scale: (turns) => blend(turns, 0n, factor) };
};

/** Only the fastest pairs turn. */
const proportional: Scheme = ({ read, headWidth }) => {
  const { factor, partial_rotary_factor } = read({ factor: v.nullish(positive, 1), partial_rotary_factor: share });
  const turning = Math.floor((partial_rotary_factor * headWidth) / 2);
  return { scale: (turns, pair) => (pair < turning ? blend(turns, 0n, factor) : 0n) };
};

/** Slow frequencies are slowed and fast ones are kept, with a straight blend by turns in the original context. */
const llama3: Scheme = ({ read, positions }) => {
  const { factor, low_freq_factor } = read({ factor: positive, low_freq_factor: positive });
  const rope = read({
    high_freq_factor: v.pipe(positive, v.gtValue(low_freq_factor)),
    original_max_position_embeddings: v.nullish(positive, positions),
  });
  const [low, high, original] = [low_freq_factor, rope.high_freq_factor, rope.original_max_position_embeddings].map(
    toReal,
  );
  return { scale: (turns) => blend(turns, divide(multiply(turns, original) - low, high - low), factor) };
};

/** Likewise, with the blend straight in the pair's index, and with sharper scores. */
const yarn: Scheme = ({ read, headWidth, logTheta, positions }) => {
  const optional = v.nullish(positive);
  const rope = read({
    factor: v.nullable(positive),
    original_max_position_embeddings: v.nullish(positive, positions),
    beta_fast: v.nullish(positive, 32),
    beta_slow: v.nullish(positive, 1),
    truncate: v.nullish(v.boolean(), true),
    attention_factor: optional,
    mscale: optional,
    mscale_all_dim: optional,
  });
  const { original_max_position_embeddings: original, mscale, mscale_all_dim: divisor, truncate } = rope;
  const factor = rope.factor ?? positions / original;
  const pairWith = (turns: number): number =>
    toNumber(divide(BigInt(headWidth) * (log(toReal(original / turns)) - log(2n * PI)), 2n * logTheta));
  const [fast, slow] = [pairWith(rope.beta_fast), pairWith(rope.beta_slow)];
  const low = Math.max(truncate ? Math.floor(fast) : fast, 0);
  const high = Math.min(truncate ? Math.ceil(slow) : slow, headWidth - 1);
  const gainAt = (weight: number): number => (factor <= 1 ? 1 : 0.1 * weight * toNumber(log(toReal(factor))) + 1);
  const gain = rope.attention_factor ?? (mscale && divisor ? gainAt(mscale) / gainAt(divisor) : gainAt(1));
  return {
    scale: (turns, pair) => blend(turns, toReal(1 - (pair - low) / (high - low || 0.001)), factor),
    scoreGain: gain * gain,
    positions: Math.max(positions, Math.floor(original * factor)),
  };
};

/** Those that depend on the sequence's length are left out: a position's result must not depend on what follows. */
const SCHEMES = new Map<string, Scheme>(
  Object.entries({ default: () => ({ scale: (turns: Real) => turns }), linear, proportional, llama3, yarn }),
);

/** `settings` is what newer configurations call `rope_parameters`. */
export function readRope(settings: object, headWidth: number, positions: number, what: string): Rope {
  const read: Plain["read"] = (entries) => conform(v.object(entries), settings, what, "bad-model");
  const rope = read({
    rope_type: v.nullish(v.string()),
    type: v.nullish(v.string()),
    rope_theta: v.pipe(positive, v.gtValue(1)),
    partial_rotary_factor: share,
  });
  const type = rope.rope_type ?? rope.type ?? "default";
  const scheme = SCHEMES.get(type);
  if (!scheme) {
    const known = [...SCHEMES.keys()].join(", ");
    throw new TallystickError("unsupported", `${what}: rope_type "${type}" is not supported; these are: ${known}`);
  }
  if (rope.partial_rotary_factor !== 1 && scheme !== proportional) {
    throw new TallystickError(
      "unsupported",
      `${what}: a partial_rotary_factor is not supported with rope_type "${type}"`,
    );
  }
  const logTheta = log(toReal(rope.rope_theta));
  const { scale, ...effects } = scheme({ read, headWidth, logTheta, positions });
  const frequencies = BigUint64Array.from({ length: headWidth / 2 }, (_, pair) => {
    const radians = exp((-logTheta * BigInt(2 * pair)) / BigInt(headWidth));
    return toFixed(scale(divide(radians, 2n * PI), pair), 64n);
  });
  return { frequencies, scoreGain: 1, positions, ...effects };
}
