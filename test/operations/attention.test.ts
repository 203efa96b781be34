// `store` and `attention`. A cache cannot be read back, so `store` shows only through what attends to it.
import fc from "fast-check";
import { test } from "vitest";
import { LIMITS } from "../../src/contract/limits.ts";
import type { Row } from "../oracle/plan.ts";
import type { Value } from "../oracle/values.ts";
import { affordable, holds, size } from "./property.ts";
import { type Random, times } from "./random.ts";
import { type Pass, type Scenario, step } from "./scenario.ts";
import { anyValue, partedDigits, placed, sized } from "./values.ts";

interface Shape {
  headWidth: number;
  heads: number;
  queriesPerHead: number;
  /** How many positions a sequence has before those that attend. */
  history: number;
  attending: number;
  sequences: number;
  window: number;
}

/** A head whose sum of squares is at one of `fit`'s thresholds or one off, if it has the digits to get there. */
function headAtThreshold(random: Random, width: number): number[] {
  const t = Math.max(0, Math.floor(Math.log2(width / 8) / 2));
  let left = (2 ** 31 - 2 ** 22) * 4 ** random.between(0, t) + random.between(-1, 1);
  return times(width, () => {
    const digit = Math.min(random.between(30_000, 32_767), Math.floor(Math.sqrt(left)));
    left -= digit * digit;
    return random.sign() * digit;
  });
}

function headDigits(random: Random, heads: number, width: number): number[] {
  if (random.chance(0.1)) return times(heads, () => headAtThreshold(random, width)).flat();
  return partedDigits(random, heads, width);
}

function keySource(random: Random, { heads, headWidth }: Shape): () => Value {
  const ordinary = () => sized(headDigits(random, heads, headWidth), random.between(-1, 1));
  // Once scores are huge, only equal keys share the weight.
  const few = times(random.between(1, 3), ordinary);
  const wild = () => placed(random, headDigits(random, heads, headWidth));
  return random.pick([ordinary, ordinary, ordinary, () => random.pick(few), wild]);
}

function valueSource(random: Random, { heads, headWidth }: Shape): () => Value {
  const spread = (reach: number) => () => sized(partedDigits(random, heads, headWidth), random.between(-reach, reach));
  const one = anyValue(random, heads * headWidth);
  return random.pick([
    spread(0),
    spread(2),
    spread(2),
    spread(30),
    () => one,
    () => anyValue(random, heads * headWidth),
  ]);
}

/** Keys have a magnitude near 0, so a query's magnitude is about that of its scores. */
const QUERY_MAGNITUDES = {
  flat: [-40, -12],
  ordinary: [-4, 1],
  steep: [0, 3],
  peaked: [3, 8],
  past32Bits: [16, 34],
  saturating: [36, 70],
};

function query(random: Random, { heads, queriesPerHead, headWidth }: Shape): Value {
  const [low, high] = random.pick(Object.values(QUERY_MAGNITUDES));
  return placed(random, headDigits(random, heads * queriesPerHead, headWidth), low, high);
}

/** Only visible positions need storing, so behind a window a sequence can start anywhere. */
function sequenceRows(random: Random, sequence: number, { history, attending, window }: Shape) {
  const before = sequence === 0 ? history : random.between(0, history);
  const count = sequence === 0 ? attending : random.between(1, attending);
  const last = LIMITS.positions - before - count;
  const start = window <= before + 1 ? random.pick([0, last, random.between(0, 600), random.between(0, last)]) : 0;
  const rows = times(before + count, (i) => ({ sequence, position: start + i, token: 0 }));
  return { stored: rows.slice(0, before), attending: rows.slice(before) };
}

function withinBudget(shape: Shape): Shape {
  const cost = shape.headWidth + 12;
  const heads = affordable(shape.heads, cost * (shape.history + shape.attending), 40_000);
  const history = affordable(shape.history, cost * heads, 40_000) - 1;
  const sequences = affordable(shape.sequences, cost * heads * history, 40_000);
  const visible = Math.min(shape.window, history + shape.attending / 2);
  const each = cost * heads * shape.queriesPerHead * (visible + 16) * sequences;
  return { ...shape, heads, history, sequences, attending: affordable(shape.attending, each, 700_000) };
}

type Sources = (random: Random, shape: Shape) => Record<"key" | "value", (row: Row) => Value>;

const anySources: Sources = (random, shape) => ({ key: keySource(random, shape), value: valueSource(random, shape) });

/**
 * A fold rounds far below the digits that survive, unless the heavy chunks cancel and leave only the light ones.
 * So each chunk has one key, and either large values of alternating sign or small ones.
 */
const cancellingSources: Sources = (random, { heads, headWidth }) => {
  const draw = (magnitude: number) => sized(partedDigits(random, heads, headWidth), magnitude);
  const chunks = times(8, () => ({
    key: draw(0),
    large: times(heads * headWidth, () => random.between(-32767, 32767)),
    magnitude: random.pick([0, random.between(-36, -12), random.between(-36, -12)]),
  }));
  const chunkOf = ({ position }: Row) => chunks[Math.floor(position / 256) % chunks.length];
  const value = (row: Row) => {
    const { large, magnitude } = chunkOf(row);
    return magnitude === 0
      ? sized(
          large.map((digit) => (row.position % 2 ? digit : -digit)),
          0,
        )
      : draw(magnitude);
  };
  return { key: (row) => chunkOf(row).key, value };
};

function scenario(wanted: Shape, random: Random, sources = anySources): Scenario {
  const shape = withinBudget(wanted);
  const { key, value } = sources(random, shape);
  const idle = query(random, shape);
  const pass = (rows: Row[], steps: number): Pass => ({
    rows: random.chance(0.5) ? rows : random.shuffled(rows),
    inputs: { k: rows.map(key), v: rows.map(value), q: rows.map(() => (steps === 1 ? idle : query(random, shape))) },
    ranges: [{ steps, rows: rows.length }],
  });
  const sequences = times(shape.sequences, (sequence) => sequenceRows(random, sequence, shape));
  const passes = (kind: "stored" | "attending", steps: number) => {
    const rows = sequences.flatMap((sequence) => sequence[kind]);
    return random.runs(rows, random.between(1, 3)).map((run) => pass(run, steps));
  };
  // An earlier sequence leaves its keys and values in the pages that the others then get.
  const stale = times(affordable(128, shape.heads * shape.headWidth, 8000), (position) => ({
    sequence: -1,
    position,
    token: 0,
  }));
  return {
    steps: [
      step("store", "cache", ["k", "v"], { headWidth: shape.headWidth }),
      step("attention", "y", ["q"], { cache: "cache", window: shape.window }),
    ],
    tensors: [],
    passes: [pass(stale, 1), ...passes("stored", 1), ...passes("attending", 2)],
  };
}

const everything = fc.constant(LIMITS.positions);
const common = {
  headWidth: size(12, 33),
  heads: size(2, 3),
  queriesPerHead: size(3, 9),
  history: size(300),
  attending: size(8, 70),
  sequences: size(3),
  window: fc.oneof({ withCrossShrink: true }, everything, size(130, 300)),
};
const long = fc.noBias(fc.integer({ min: 1, max: 1300 }));

test.each([
  ["from a sequence's start", { history: size(2, 65), attending: size(70, 300), window: everything }],
  ["over several chunks", { history: long, window: fc.oneof(everything, long) }],
  ["behind a window, at any position", { history: fc.constant(300), window: size(130, 300) }],
  ["with the head widths of real models", { headWidth: fc.constantFrom(64, 80, 128), history: size(400) }],
  ["with wide heads", { headWidth: fc.oneof(size(300, 1024), fc.constantFrom(513, 1023, 1024)) }],
])("attention %s", (_, shape) => holds<Shape>({ ...common, ...shape }, scenario));

test("attention folds its chunks in order", () =>
  holds<Shape>(
    { ...common, headWidth: size(4), history: fc.integer({ min: 600, max: 1300 }), window: everything },
    (shape, random) => scenario(shape, random, cancellingSources),
  ));
