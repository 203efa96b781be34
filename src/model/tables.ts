import * as v from "valibot";
import { TallystickError } from "../contract/errors.ts";
import { conform } from "../contract/schema.ts";
import { CURVE_POINTS } from "../contract/tensor.ts";
import { divide, exp, LN_2, log, multiply, PI, type Real, toFixed, toNumber, toReal, UNIT } from "./real.ts";

/** The curve of SiLU: `gate` multiplies by x itself. */
export function sigmoidCurve(): Int32Array {
  return Int32Array.from({ length: CURVE_POINTS }, (_, k) => {
    const x = (BigInt(k - 1024) * UNIT) / 64n;
    return Number(toFixed(divide(UNIT, UNIT + exp(-x)), 24n));
  });
}

/** log₂ e / √headWidth, which makes a query's dot product with a key a power of two. */
export function scoreFactor(headWidth: number): number {
  return toNumber(divide(exp(-log(toReal(headWidth)) / 2n), LN_2));
}

const positive = v.pipe(v.number(), v.minValue(1e-9), v.maxValue(1e18));

/** Each scheme reads its settings, and gives a map from a plain frequency to a scaled one, in turns per position. */
const ROPE_SCALINGS = new Map<string, (settings: object, what: string) => (turns: Real) => Real>([
  ["default", () => (turns) => turns],
  ["linear", linearScaling],
  ["llama3", llama3Scaling],
]);

function linearScaling(settings: object, what: string): (turns: Real) => Real {
  const { factor } = conform(v.object({ factor: positive }), settings, what, "bad-model");
  return (turns) => divide(turns, toReal(factor));
}

const llama3Schema = v.pipe(
  v.object({ low_freq_factor: positive, high_freq_factor: positive, original_max_position_embeddings: positive }),
  v.check((rope) => rope.high_freq_factor > rope.low_freq_factor, "high_freq_factor must exceed low_freq_factor"),
);

/** Slow frequencies are scaled as by `linear` and fast ones are kept, with a straight blend between. */
function llama3Scaling(settings: object, what: string): (turns: Real) => Real {
  const slowed = linearScaling(settings, what);
  const rope = conform(llama3Schema, settings, what, "bad-model");
  const [low, high] = [toReal(rope.low_freq_factor), toReal(rope.high_freq_factor)];
  return (turns) => {
    const kept = divide(multiply(turns, toReal(rope.original_max_position_embeddings)) - low, high - low);
    if (kept <= 0n) return slowed(turns);
    return kept >= UNIT ? turns : multiply(kept, turns) + multiply(UNIT - kept, slowed(turns));
  };
}

const ropeSchema = v.object({
  rope_type: v.nullish(v.string()),
  type: v.nullish(v.string()),
  rope_theta: v.pipe(positive, v.minValue(1)),
  partial_rotary_factor: v.nullish(v.number(), 1),
});

/** `settings` is what newer configurations call `rope_parameters`. */
export function ropeFrequencies(settings: object, headWidth: number, what: string): BigUint64Array {
  const rope = conform(ropeSchema, settings, what, "bad-model");
  const type = rope.rope_type ?? rope.type ?? "default";
  const scaling = ROPE_SCALINGS.get(type)?.(settings, what);
  if (!scaling) {
    const known = [...ROPE_SCALINGS.keys()].join(", ");
    throw new TallystickError("unsupported", `${what}: rope_type "${type}" is not supported; these are: ${known}`);
  }
  if (rope.partial_rotary_factor !== 1) {
    throw new TallystickError("unsupported", `${what}: a partial_rotary_factor other than 1 is not supported`);
  }
  const logTheta = log(toReal(rope.rope_theta));
  return BigUint64Array.from({ length: headWidth / 2 }, (_, index) => {
    const radians = exp((-logTheta * BigInt(2 * index)) / BigInt(headWidth));
    return toFixed(scaling(divide(radians, 2n * PI)), 64n);
  });
}
