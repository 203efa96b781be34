import * as v from "valibot";
import { LIMITS } from "./limits.ts";
import { integer } from "./schema.ts";

/** Decimal settings are held in millionths. */
export const ONE = 1_000_000;

/** The numbers that steer the sampler: their names in a request, their ranges, and the values that do nothing. */
export const KNOBS = {
  temperature: { field: "temperature", unit: ONE, min: 0, max: 100 * ONE, neutral: ONE },
  topK: { field: "top_k", unit: 1, min: 0, max: LIMITS.vocabulary, neutral: 0 },
  topP: { field: "top_p", unit: ONE, min: 0, max: ONE, neutral: ONE },
  minP: { field: "min_p", unit: ONE, min: 0, max: ONE, neutral: 0 },
  repetitionPenalty: { field: "repetition_penalty", unit: ONE, min: 1, max: 10 * ONE, neutral: ONE },
  frequencyPenalty: { field: "frequency_penalty", unit: ONE, min: -2 * ONE, max: 2 * ONE, neutral: 0 },
  presencePenalty: { field: "presence_penalty", unit: ONE, min: -2 * ONE, max: 2 * ONE, neutral: 0 },
} as const;

export type Knob = keyof typeof KNOBS;
export type Knobs = Record<Knob, number>;

export function mapKnobs<Result>(each: (knob: Knob) => Result): Record<Knob, Result> {
  return Object.fromEntries(Object.keys(KNOBS).map((knob) => [knob, each(knob as Knob)])) as Record<Knob, Result>;
}

export const NEUTRAL_KNOBS: Knobs = mapKnobs((knob) => KNOBS[knob].neutral);

export const knobsSchema = v.strictObject(mapKnobs((knob) => integer(KNOBS[knob].min, KNOBS[knob].max)));

/**
 * A JSON number's text times `unit`, a power of ten, rounded half up with no float in between.
 * Undefined if the text is no such number or has over 64 characters, or if `unit` is 1 and it is not whole.
 */
export function parseDecimal(text: string, unit: number): bigint | undefined {
  const match = /^(-?(?:0|[1-9]\d*))(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/.exec(text);
  if (!match || text.length > 64) return undefined;
  const [, whole, fraction = "", power = "0"] = match;
  // With at most 64 digits, a power beyond ±200 acts as ±200 does.
  const places = Math.min(Math.max(Number(power), -200), 200) - fraction.length;
  const numerator = BigInt(whole + fraction) * BigInt(unit) * 10n ** BigInt(Math.max(places, 0));
  const denominator = 10n ** BigInt(Math.max(-places, 0));
  if (unit === 1 && numerator % denominator !== 0n) return undefined;
  return divideRounding(numerator, denominator);
}

/** a / b for b > 0, rounded half up. */
export function divideRounding(a: bigint, b: bigint): bigint {
  const numerator = 2n * a + b;
  return numerator / (2n * b) - (numerator % (2n * b) < 0n ? 1n : 0n);
}
