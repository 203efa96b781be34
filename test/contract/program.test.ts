import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { OPERATIONS, type Step } from "../../src/contract/plan.ts";
import { compile, NONE } from "../../src/contract/program.ts";
import type { Tensor } from "../../src/contract/tensor.ts";
import { anyPlan } from "../operations/plans.ts";
import { Random } from "../operations/random.ts";
import { step } from "../operations/scenario.ts";
import { expectRefusal } from "./refusal.ts";

const tensors: Tensor[] = [
  { type: "vector", name: "twelve", width: 12, exponent: 0 },
  { type: "vector", name: "eight", width: 8, exponent: 0 },
  { type: "matrix", name: "widest", rows: 2 ** 17, width: 12, group: 32, exponent: 0 },
  { type: "matrix", name: "wider", rows: 2 ** 17 + 1, width: 12, group: 32, exponent: 0 },
  { type: "frequencies", name: "four", count: 4 },
  { type: "curve", name: "curve" },
];
const one = { digits: 1, exponent: 0 };
const start = [
  step("constant", "x", [], { vector: "twelve" }),
  step("constant", "z", [], { vector: "eight" }),
  step("linear", "widest", ["x"], { matrix: "widest" }),
  step("linear", "wider", ["x"], { matrix: "wider" }),
  step("store", "cache", ["z", "z"], { headWidth: 4 }),
];
const compileAfterStart = (...steps: Step[]) => compile([...start, ...steps], tensors);

describe("refusals", () => {
  test.each<[Step["op"], string[], object, string]>([
    ["add", ["x", "missing"], {}, "there is no earlier value named missing"],
    ["add", ["x", "y"], {}, "there is no earlier value named y"],
    ["add", ["x", "later"], {}, "there is no earlier value named later"],
    ["add", ["z", "cache"], {}, "there is no earlier value named cache"],
    ["add", ["x", "z"], {}, "its inputs have widths 12 and 8"],
    ["add", ["wider", "wider"], {}, "width 131073 is past the limit of 131072"],
    ["embed", [], { matrix: "missing" }, "there is no tensor named missing"],
    ["embed", [], { matrix: "twelve" }, "twelve is a vector, not a matrix"],
    ["constant", [], { vector: "curve" }, "curve is a curve, not a vector"],
    ["linear", ["z"], { matrix: "widest" }, "its input has width 8 and its matrix 12"],
    ["slice", ["x"], { start: 5, width: 8 }, "it ends past width 12"],
    ["slice", ["wider"], { start: 0, width: 1 }, "width 131073 is past the limit of 131072"],
    ["norm", ["x"], { part: 8, epsilon: one, gain: null }, "8 does not divide width 12"],
    ["norm", ["x"], { part: 4, epsilon: one, gain: "twelve" }, "its parts have width 4 and its gain 12"],
    ["rope", ["x"], { frequencies: "four" }, "8 does not divide width 12"],
    ["gate", ["x", "z"], { curve: "curve" }, "its inputs have widths 12 and 8"],
    ["gate", ["x", "x"], { curve: "four" }, "four is a frequencies, not a curve"],
    ["store", ["x", "z"], { headWidth: 4 }, "its inputs have widths 12 and 8"],
    ["store", ["x", "x"], { headWidth: 5 }, "5 does not divide width 12"],
    ["attention", ["x"], { cache: "cache", window: 1 }, "8 does not divide width 12"],
    ["attention", ["z"], { cache: "z", window: 1 }, "there is no earlier store named z"],
    ["logits", ["x"], { cap: { curve: "eight", factor: 1 } }, "eight is a vector, not a curve"],
  ])("%s of %j with %j", (op, inputs, fields, cause) => {
    const later = step("constant", "later", [], { vector: "twelve" });
    const action = () => compileAfterStart(step(op, "y", inputs, fields), later);
    expectRefusal(action, "bad-model", `step y (${op}) is invalid: ${cause}`);
  });

  test.each(["x", "wider", "cache"])("a second step named %s", (name) => {
    expectRefusal(() => compileAfterStart(step("add", name, ["z", "z"])), "bad-model", "its name is taken");
  });

  test("two tensors with one name", () => {
    expectRefusal(
      () => compile([], [...tensors, { type: "curve", name: "four" }]),
      "bad-model",
      "two tensors have one name",
    );
  });
});

test.each([
  [step("slice", "y", ["x"], { start: 4, width: 8 }), 8, { argument: 4 }],
  [step("add", "y", ["widest", "widest"]), 2 ** 17, { tensor: NONE }],
  [
    step("scale", "y", ["wider"], { factor: { digits: 3, exponent: -2 } }),
    2 ** 17 + 1,
    { constant: { digits: 3, exponent: -2 } },
  ],
  [step("logits", "y", ["wider"], { cap: { curve: "curve", factor: 9 } }), 2 ** 17 + 1, { tensor: 5, argument: 9 }],
  [step("norm", "y", ["widest"], { part: 8, epsilon: one, gain: "eight" }), 2 ** 17, { tensor: 1, argument: 8 }],
  [step("attention", "y", ["widest"], { cache: "cache", window: 7 }), 2 ** 17, { cache: 0, argument: 7 }],
])("$op resolves, at the edge of what is allowed", (last, width, operands) => {
  const { instructions, slotWidths } = compileAfterStart(last);
  expect(instructions[start.length]).toMatchObject({ op: last.op, ...operands });
  expect(slotWidths[instructions[start.length].output]).toBe(width);
});

test("caches share a pool when their widest windows are equal", () => {
  const store = (name: string) => step("store", name, ["z", "z"], { headWidth: 8 });
  const attend = (cache: string, window: number) => step("attention", `${cache}.${window}`, ["z"], { cache, window });
  const { caches, poolWindows } = compileAfterStart(
    ...["same", "other", "unread"].map(store),
    ...[attend("cache", 100), attend("cache", 5), attend("same", 100), attend("other", 5)],
  );
  expect(caches[0]).toEqual({ heads: 2, headWidth: 4, pool: 0 });
  expect(caches.map(({ pool }) => pool)).toEqual([0, 0, 1, 2]);
  expect(poolWindows).toEqual([100, 5, 1]);
});

describe("slots", () => {
  test("a chain of any length needs two", () => {
    const chain = Array.from({ length: 100 }, (_, i) => step("add", `${i + 1}`, [`${i}`, `${i}`]));
    expect(compile([step("constant", "0", [], { vector: "eight" }), ...chain], tensors).slotWidths).toEqual([8, 8]);
  });

  test("each input is still in its slot when it is read, and no output shares one with an input", () => {
    const operations = fc.array(fc.constantFrom(...OPERATIONS), { maxLength: 60, size: "max" });
    fc.assert(
      fc.property(operations, fc.integer(), (operations, seed) => {
        const { steps, tensors, values } = anyPlan(operations, new Random(seed));
        const descriptions = tensors.map(({ tensor }) => tensor);
        const { instructions, slotWidths } = compile(steps, descriptions);
        const holds = new Map<number, string>();
        for (const [index, { first, second, output }] of instructions.entries()) {
          const { name, inputs } = steps[index];
          const slots = [first, second].filter((slot) => slot !== NONE);
          expect(slots.map((slot) => holds.get(slot))).toEqual(inputs);
          expect(slots).not.toContain(output);
          expect(slotWidths[output]).toBe(values.find((value) => value.name === name)?.width);
          holds.set(output, name);
        }
      }),
    );
  });
});
