// The sizes at which the contract's bounds are tight.
import { expect, test } from "vitest";
import { LIMITS } from "../../src/contract/limits.ts";
import type { Step } from "../../src/contract/plan.ts";
import { PAGE_POSITIONS } from "../../src/engine/backend.ts";
import { attention, store } from "../oracle/attention.ts";
import { Oracle } from "../oracle/plan.ts";
import type { StoredTensor } from "../oracle/tensors.ts";
import type { Value } from "../oracle/values.ts";
import { expectSealSums } from "./compare.ts";
import { play } from "./property.ts";
import { Random, times } from "./random.ts";
import { type Call, step, toValues, withInputs, writeScript } from "./scenario.ts";
import { curveOf, frequencies, GROUPS, matrix, vector } from "./tensors.ts";
import { LARGEST } from "./values.ts";

const width = LIMITS.rowWidth;

/** The largest digits, all of one sign. */
function level(sign: number, length = width, exponent = 0): Value {
  return { digits: new Array(length).fill(BigInt(sign * LARGEST)), exponent };
}

function playOnce(only: Step, tensors: StoredTensor[], values: Value[]): Promise<void> {
  const rows = values.map((_, sequence) => ({ sequence, position: 1, token: 0 }));
  const inputs = Object.fromEntries(only.inputs.map((name) => [name, values]));
  return play(writeScript({ steps: [only], tensors, passes: [{ rows, inputs }] }, new Random(1)), 2);
}

function heaviest(rows: number, group: 32 | 64 | 128, shift: (row: number) => number): StoredTensor {
  const recipe = (row: number) => ({ exponent: -shift(row), scale: () => -32768, code: () => -128 });
  return matrix({ name: "matrix", rows, width, group }, 0, recipe);
}

const linear = step("linear", "y", ["x"], { matrix: "matrix" });

test.each(GROUPS)("linear on the widest and heaviest rows, in groups of %i", (group) =>
  playOnce(linear, [heaviest(3, group, (row) => [22, 24, 54][row])], [level(1), level(-1)]),
);

test.each([
  [step("embed", "y", [], { matrix: "matrix" }), [heaviest(1, 64, () => 0)]],
  [step("add", "y", ["x", "z"]), []],
  [
    step("norm", "y", ["x"], { part: width, epsilon: { digits: 1, exponent: -17 }, gain: "gain" }),
    [vector("gain", level(-1))],
  ],
  [step("rope", "y", ["x"], { frequencies: "eighth" }), [frequencies("eighth", [2n ** 61n])]],
  [step("gate", "y", ["x", "z"], { curve: "one" }), [curveOf("one", () => 1)]],
])("$op on the widest value, with the largest digits", (only, tensors) => playOnce(only, tensors, [level(-1)]));

test.each([
  step("scale", "y", ["x"], { factor: { digits: LARGEST, exponent: -31 } }),
  step("logits", "y", ["x"], { cap: null }),
])("$op on a value wider than any other operation takes", (only) => {
  const random = new Random(1);
  const rows = width + 65;
  const recipe = () => ({ exponent: -random.between(0, 8), scale: () => 32767, code: () => random.between(-128, 127) });
  const tensors = [matrix({ name: "matrix", rows, width: 1, group: 32 }, 0, recipe)];
  const passes = [{ rows: [{ sequence: 0, position: 0, token: 0 }], inputs: { h: [level(1, 1, -33)] } }];
  const steps = [step("linear", "x", ["h"], { matrix: "matrix" }), only];
  return play(writeScript({ steps, tensors, passes }, random), 3);
});

function batchAt(positions: number[], pages: Int32Array, pools: number) {
  const zeros = (each: number) => new Int32Array(each * positions.length);
  return { tokens: zeros(1), positions: Int32Array.from(positions), tables: zeros(pools), pages };
}

test.each([1, -1])("the seal's totals pass 64 bits, with sign %i", async (sign) => {
  // Every row of the matrix and of the batch is the same, so the oracle multiplies once.
  const [rows, batch, runs] = [65, 8, 2];
  const oracle = new Oracle([heaviest(1, 128, () => 0)]);
  oracle.run([linear], [{ sequence: 0, position: 0, token: 0 }], new Map([["x", [level(sign)]]]));
  const once = oracle.seal.get("matrix") as { inputs: bigint[]; totals: bigint };
  const inputs = BigInt64Array.from(once.inputs, (sum) => sum * BigInt(batch * runs));
  const totals = once.totals * BigInt(rows * batch * runs);
  expect(totals * BigInt(sign)).toBeGreaterThan(2n ** 64n);

  const { program, stored } = withInputs([linear], [heaviest(rows, 128, () => 0)], { x: [level(sign)] });
  const values = toValues(new Array(batch).fill(level(sign)));
  const call: Call = async (machine) => {
    machine.upload(0, 0, stored[0].bytes);
    machine.write(program.instructions[0].output, values);
    for (let run = 0; run < runs; run++)
      await machine.run(1, 2, batchAt(new Array(batch).fill(0), new Int32Array(), 0));
    expectSealSums(machine.takeSealSums(), [{ tensor: 0, inputs, totals }]);
    expectSealSums(machine.takeSealSums(), []);
  };
  await play({ program, calls: [call] }, sign > 0 ? 1 : 3);
});

test("attention over every position, with the largest weights and values", async () => {
  // Each score is 4095 in Q12, whose power is the largest. One page stands for all of them.
  const k = { digits: [4095n, 0n], exponent: -12 };
  const q = { digits: [1n, 0n], exponent: 0 };
  const v = { digits: [BigInt(LARGEST), BigInt(-LARGEST)], exponent: 0 };
  const window = LIMITS.positions;
  const heads = store(k, v, 2);
  const expected = attention(q, new Map(times(window, (j) => [j, heads])), window - 1, window);

  const steps = [
    step("store", "cache", ["k", "v"], { headWidth: 2 }),
    step("attention", "y", ["q"], { cache: "cache", window }),
  ];
  const { program } = withInputs(steps, [], { k: [k], v: [v], q: [q] });
  const slots = program.instructions.map(({ output }) => output);
  const pages = new Int32Array(window / PAGE_POSITIONS);
  const firstPage = times(PAGE_POSITIONS, (position) => position);
  const call: Call = async (machine) => {
    for (const [i, input] of [k, v, q].entries()) machine.write(slots[i], toValues(firstPage.map(() => input)));
    await machine.run(3, 4, batchAt(firstPage, pages, 1));
    await machine.run(4, 5, batchAt([window - 1], pages, 1));
    expect(machine.read(slots[4], 1)).toEqual(toValues([expected]));
  };
  await play({ program, calls: [call] }, 2);
});
