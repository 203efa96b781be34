import fc from "fast-check";
import { test } from "vitest";
import { OPERATIONS } from "../../src/contract/plan.ts";
import { anyPlan, type PlanBuilder, transformer, VOCABULARY } from "./plans.ts";
import { affordable, holds, size } from "./property.ts";
import { type Random, times } from "./random.ts";
import type { Pass, Scenario } from "./scenario.ts";

/**
 * The same tokens go through the plan three times, in the pages of the time before: as one batch and one range; in
 * other batches, step by step; and in yet other batches and ranges, where only the first rows go on to the end.
 */
function schedules({ steps, tensors }: PlanBuilder, positions: number, sequences: number, random: Random): Scenario {
  const texts = times(sequences, (sequence) =>
    times(sequence === 0 ? positions : random.between(1, positions), () => random.between(0, VOCABULARY - 1)),
  );
  const passes = (round: number, batches: number, ranges: (rows: number) => Pass["ranges"]): Pass[] => {
    const rows = texts.flatMap((tokens, text) =>
      tokens.map((token, position) => ({ sequence: round * sequences + text, position, token })),
    );
    rows.sort((a, b) => a.position - b.position);
    return random
      .runs(rows, batches)
      .map((run) => ({ rows: random.shuffled(run), inputs: {}, ranges: ranges(run.length) }));
  };
  const stored = steps.findLastIndex(({ op }) => op === "store") + 1;
  const uneven = (rows: number) => {
    const cut = random.between(stored, steps.length);
    const first = random.runs(steps.slice(0, cut), random.between(1, 3)).map((run) => ({ steps: run.length, rows }));
    return cut < steps.length ? [...first, { steps: steps.length - cut, rows: random.between(1, rows) }] : first;
  };
  return {
    steps,
    tensors,
    passes: [
      ...passes(0, 1, (rows) => [{ steps: steps.length, rows }]),
      ...passes(1, 2, (rows) => steps.map(() => ({ steps: 1, rows }))),
      ...passes(2, 6, uneven),
    ],
  };
}

const work = { positions: size(12, 80), sequences: size(2, 3) };

test("any plan gives the same values however it is cut into ranges and batches", () => {
  const operations = fc.array(fc.constantFrom(...OPERATIONS), { maxLength: 24, size: "max" });
  return holds({ operations, ...work }, ({ operations, positions, sequences }, random) =>
    schedules(anyPlan(operations, random), positions, affordable(sequences, positions, 100), random),
  );
});

test("so does a transformer", () => {
  const shape = {
    layers: size(2),
    width: size(24, 65),
    hidden: size(24, 65),
    heads: size(2),
    queriesPerHead: size(2),
    pairs: size(4, 8),
  };
  return holds({ ...shape, ...work }, ({ positions, sequences, ...shape }, random) => {
    const plan = transformer(shape, random);
    const bytes = plan.tensors.reduce((total, { bytes }) => total + bytes.length, 0);
    return schedules(plan, affordable(positions, bytes * sequences, 600_000), sequences, random);
  });
});
