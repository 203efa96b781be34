import { fail } from "node:assert";
import fc from "fast-check";
import { messageOf } from "../../src/contract/errors.ts";
import type { Step } from "../../src/contract/plan.ts";
import type { Row } from "../oracle/plan.ts";
import type { StoredTensor } from "../oracle/tensors.ts";
import type { Value } from "../oracle/values.ts";
import { VARIANTS } from "../support/backends.ts";
import { Random, times } from "./random.ts";
import { type Scenario, type Script, writeScript } from "./scenario.ts";

/** Plays a script on every back end, and names each one that differs from the oracle. */
export async function play({ program, calls }: Script, threads: number): Promise<void> {
  const faults: string[] = [];
  for (const { label, backend } of VARIANTS) {
    const machine = await (await backend(threads)).open(program);
    try {
      for (const call of calls) await call(machine);
    } catch (error) {
      faults.push(`${label}, threads ${threads}: ${messageOf(error)}`);
    } finally {
      machine.close();
    }
  }
  if (faults.length > 0) fail(faults.join("\n"));
}

/** Holds every back end to the oracle, on scenarios built from a shape that can shrink and from seeded data. */
export async function holds<Shape>(
  shape: { [Field in keyof Shape]: fc.Arbitrary<Shape[Field]> },
  build: (shape: Shape, random: Random) => Scenario,
): Promise<void> {
  const environment = fc.record({ threads: fc.constantFrom(1, 2, 3, 7), seed: fc.noShrink(fc.noBias(fc.integer())) });
  const property = fc.asyncProperty(fc.record(shape), environment, (drawn, { threads, seed }) => {
    const random = new Random(seed);
    return play(writeScript(build(drawn as Shape, random), random), threads);
  });
  await fc.assert(property, { includeErrorInReport: true });
}

/** Mostly up to `usual`; sometimes up to `most`, or at or beside a tile's edge. Shrinks to 1. */
export function size(usual: number, most = usual): fc.Arbitrary<number> {
  const edges = [4, 8, 16, 32, 64, 128, 256, 512, 1024].flatMap((edge) => [edge - 1, edge, edge + 1]);
  return fc.oneof(
    { withCrossShrink: true },
    { arbitrary: fc.noBias(fc.integer({ min: 1, max: usual })), weight: 5 },
    { arbitrary: fc.constantFrom(1, ...edges.filter((edge) => edge <= most)), weight: 4 },
    { arbitrary: fc.noBias(fc.integer({ min: 1, max: most })), weight: 1 },
  );
}

export const batchSize = size(70, 300);

/** Cuts a count down so that the oracle, which pays `each` for one, stays within its budget. */
export function affordable(count: number, each: number, budget: number): number {
  return Math.max(1, Math.min(count, Math.floor(budget / each)));
}

/** One step on `count` unrelated rows, and then on a few more, in slots that still hold the first ones. */
export function oneStep(
  step: Step,
  tensors: StoredTensor[],
  count: number,
  draw: () => Partial<Row> & { inputs?: Value[] },
): Scenario {
  const passes = [count, (count % 3) + 1].map((length) => {
    const drawn = times(length, draw);
    return {
      rows: drawn.map(({ position = 0, token = 0 }, sequence) => ({ sequence, position, token })),
      inputs: Object.fromEntries(step.inputs.map((name, i) => [name, drawn.map(({ inputs = [] }) => inputs[i])])),
    };
  });
  return { steps: [step], tensors, passes };
}
