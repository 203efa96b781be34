// A list keeps 16 bits of its largest number, so one loud channel costs all the others their precision. Where a
// model makes a channel loud only to multiply it by something small, powers of two move from one factor to the other.
// No product changes.
import type { Step } from "../contract/plan.ts";
import { bitsOf, powerOfTwo } from "./real.ts";
import { rowRuns, type Weights } from "./safetensors.ts";

/** A source of a tensor. Each number of it is (stored + offset) × factor. */
export type Part = Weights & { offset: number; factor: number };

/** A power of two for each column of a tensor, or undefined to leave it as it is. */
export type Multipliers = (tensor: string) => Promise<Float64Array | undefined>;

/** Smaller imbalances are ordinary, and are left alone. */
const LEAST_SHIFT = 3;
const MOST_SHIFT = 12;

export function balance(plan: Step[], partsOf: (tensor: string) => Part[]): Multipliers {
  const steps = new Map(plan.map((step) => [step.name, step]));
  const inputOf = (step?: Step): Step | undefined => steps.get(step?.inputs[0] as string);
  const gainOf = (step?: Step): string | null => (step?.op === "norm" ? step.gain : null);
  const embeddings = new Set(plan.flatMap((step) => (step.op === "embed" ? [step.matrix] : [])));
  const shifts = new Map<string, { sign: number; find(): Promise<number[]> }>();
  const move = (from: string, to: string, search: () => Promise<number[]>): void => {
    let found: Promise<number[]> | undefined;
    // Layers that share a cache follow the first that read it.
    const find = shifts.get(from)?.find ?? (() => (found ??= search()));
    shifts.set(from, { sign: -1, find }).set(to, { sign: 1, find });
  };

  // In a decoder, each of these norms has no other reader.
  for (const step of plan) {
    if (step.op === "linear" && !embeddings.has(step.matrix)) {
      const gain = gainOf(inputOf(step));
      if (gain) move(gain, step.matrix, () => columnShifts(partsOf(step.matrix)));
    } else if (step.op === "attention") {
      const [query, key] = [step, steps.get(step.cache)].map((reader) => gainOf(inputOf(inputOf(reader))));
      if (query && key) move(key, query, () => pairShifts(partsOf(query)[0], partsOf(key)[0]));
    }
  }
  return async (tensor) => {
    const entry = shifts.get(tensor);
    const found = await entry?.find();
    return entry && found?.some(Boolean)
      ? Float64Array.from(found, (shift) => powerOfTwo(entry.sign * shift))
      : undefined;
  };
}

/** The most doublings of `small` that stay within `large`, up to twice MOST_SHIFT. */
function doublings(small: number, large: number): number {
  if (large <= small) return 0;
  return small === 0 ? 2 * MOST_SHIFT : Math.min(bitsOf(large / small) - 1, 2 * MOST_SHIFT);
}

function notable(shift: number): number {
  return Math.abs(shift) < LEAST_SHIFT ? 0 : Math.min(shift, MOST_SHIFT);
}

/** A column grows only while it stays within the median column in every source, so no other weight loses a bit. */
async function columnShifts(parts: Part[]): Promise<number[]> {
  let shifts = new Array<number>(parts[0].width).fill(MOST_SHIFT);
  for (const part of parts) {
    const peaks = new Float32Array(part.width);
    for (const run of rowRuns(part)) raisePeaks(peaks, await part.read(...run));
    const median = peaks.toSorted()[part.width >> 1];
    shifts = shifts.map((shift, column) => Math.min(shift, doublings(peaks[column], median)));
  }
  return shifts.map(notable);
}

function raisePeaks(peaks: Float32Array, rows: Float32Array): void {
  for (let start = 0; start < rows.length; start += peaks.length) {
    for (let column = 0; column < peaks.length; column++) {
      const magnitude = Math.abs(rows[start + column]);
      if (magnitude > peaks[column]) peaks[column] = magnitude;
    }
  }
}

/** Evens out the gains of queries and keys. Rope mixes the two channels of a pair, so they move together. */
async function pairShifts(query: Part, key: Part): Promise<number[]> {
  const half = query.width / 2;
  const peaksOf = async ({ read, offset }: Part): Promise<number[]> => {
    const gains = Array.from(await read(0, 1), (gain) => Math.abs(gain + offset));
    return gains.map((_, column) => Math.max(gains[column % half], gains[(column % half) + half]));
  };
  const [queries, keys] = [await peaksOf(query), await peaksOf(key)];
  return queries.map((q, column) => notable((doublings(q, keys[column]) >> 1) - (doublings(keys[column], q) >> 1)));
}

/** The same source of a matrix, with each column multiplied. */
export function multiplied(part: Part, multipliers?: Float64Array): Part {
  if (!multipliers) return part;
  const read: Part["read"] = async (...run) => {
    const numbers = (await part.read(...run)).slice();
    for (let start = 0; start < numbers.length; start += part.width) {
      for (let column = 0; column < part.width; column++) numbers[start + column] *= multipliers[column];
    }
    return numbers;
  };
  return { ...part, read };
}
