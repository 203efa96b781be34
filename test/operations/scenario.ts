// A scenario becomes a script of calls, with the oracle's answers in it. Every back end then plays that script.

import { deepStrictEqual } from "node:assert";
import type { Step } from "../../src/contract/plan.ts";
import { compile, type Program } from "../../src/contract/program.ts";
import { rowBytes } from "../../src/contract/tensor.ts";
import type { Batch, Machine, SealSums, Values } from "../../src/engine/backend.ts";
import { readStored } from "../../src/engine/pages.ts";
import { RUN_ROWS } from "../../src/model/file.ts";
import { Oracle, type Row } from "../oracle/plan.ts";
import type { StoredTensor } from "../oracle/tensors.ts";
import type { Value } from "../oracle/values.ts";
import { expectSealSums, expectValues } from "./compare.ts";
import { paginate } from "./pages.ts";
import { type Random, times } from "./random.ts";
import { vector } from "./tensors.ts";

/** One batch. Its inputs are written into slots, and then the steps run in ranges, each going on from the last. */
export interface Pass {
  rows: Row[];
  /** For each input's name, a value for each row. */
  inputs: Record<string, Value[]>;
  /** By default, one range of all the steps and all the rows. */
  ranges?: { steps: number; rows: number }[];
}

export interface Scenario {
  steps: Step[];
  tensors: StoredTensor[];
  passes: Pass[];
}

export type Call = (machine: Machine) => unknown;

export interface Script {
  program: Program;
  calls: Call[];
}

export function step(op: Step["op"], name: string, inputs: string[], fields: object = {}): Step {
  return { op, name, layer: null, inputs, ...fields } as Step;
}

export function toValues(values: Value[]): Values {
  const width = values[0].digits.length;
  const digits = new Int32Array(values.length * width);
  for (const [row, value] of values.entries()) digits.set(value.digits.map(Number), row * width);
  return { digits, exponents: Int32Array.from(values, ({ exponent }) => exponent) };
}

/** Puts a `constant` step in front for each input. These never run: they only give the inputs their slots. */
export function withInputs(steps: Step[], tensors: StoredTensor[], inputs: Pass["inputs"]) {
  const names = Object.keys(inputs);
  const plan = [...names.map((name) => step("constant", name, [], { vector: name })), ...steps];
  const stored = [...tensors, ...names.map((name) => vector(name, inputs[name][0]))];
  const descriptions = stored.map(({ tensor }) => tensor);
  return { plan, stored, program: compile(plan, descriptions) };
}

export function writeScript({ steps, tensors, passes }: Scenario, random: Random): Script {
  const { plan, stored, program } = withInputs(steps, tensors, passes[0].inputs);
  const slotOf = (name: string) => program.instructions[plan.findIndex((step) => step.name === name)].output;
  const oracle = new Oracle(stored);
  const lists = passes.map(({ rows }) => rows);
  const batches = paginate(lists, program.poolWindows, random);
  const calls = stored.flatMap((tensor, index) => uploads(tensor, index, random));

  for (const [index, { rows, inputs, ranges }] of passes.entries()) {
    let known = new Map(Object.entries(inputs));
    for (const [name, list] of known) {
      const values = toValues(list);
      calls.push((machine) => machine.write(slotOf(name), values));
    }
    let next = plan.length - steps.length;
    for (const range of ranges ?? [{ steps: steps.length, rows: rows.length }]) {
      const [from, to] = [next, next + range.steps];
      const batch = firstRows(batches[index], range.rows, program.poolWindows.length);
      const live = rows.slice(0, range.rows);
      next = to;
      known = oracle.run(plan.slice(from, to), live, known);
      calls.push((machine) => machine.run(from, to, batch));
      for (const [at, { op, cache }] of program.instructions.entries()) {
        if (op !== "store" || at < from || at >= to) continue;
        for (const row of new Set([0, live.length >> 1, live.length - 1])) {
          const expected = oracle.stored(plan[at].name, live[row]);
          calls.push((machine) => {
            const [kept] = readStored(machine, program, cache, batch, [row]);
            deepStrictEqual(
              [...kept],
              expected,
              `${plan[at].name} keeps other numbers for row ${row} of batch ${index}`,
            );
          });
        }
      }
      for (const sure of sureSteps(plan, to)) {
        const expected = toValues((known.get(sure.name) as Value[]).slice(0, live.length));
        const context = { step: sure, rows: live, known, where: `batch ${index}, steps ${from} to ${to}` };
        calls.push((machine) => expectValues(machine.read(slotOf(sure.name), live.length), expected, context));
      }
    }
    if (index === passes.length - 1 || random.chance(0.5)) {
      const expected = takeSealSums(oracle, program);
      calls.push((machine) => expectSealSums(machine.takeSealSums(), expected));
    }
  }
  return { program, calls };
}

/** The outputs that a back end must have in its slots once it has run up to step `to`. */
function sureSteps(plan: Step[], to: number): Step[] {
  const needed = new Set(plan.slice(to).flatMap(({ inputs }) => inputs));
  return plan.slice(0, to).filter(({ op, name }, index) => op !== "store" && (index === to - 1 || needed.has(name)));
}

function firstRows({ tokens, positions, tables, pages }: Batch, rows: number, pools: number): Batch {
  const first = (list: Int32Array, each = 1) => list.subarray(0, rows * each);
  return { tokens: first(tokens), positions: first(positions), tables: first(tables, pools), pages };
}

function uploads({ tensor, bytes }: StoredTensor, index: number, random: Random): Call[] {
  // A view into a file's bytes may start anywhere.
  const view = new Uint8Array(bytes.length + 1).subarray(1);
  view.set(bytes);
  if (tensor.type !== "matrix") return [(machine) => machine.upload(index, 0, view)];
  const run = RUN_ROWS * random.pick([1, 1, 2, 1024]);
  return times(Math.ceil(tensor.rows / run), (i) => {
    const records = view.subarray(i * run * rowBytes(tensor), (i + 1) * run * rowBytes(tensor));
    return (machine) => machine.upload(index, i * run, records);
  });
}

function takeSealSums({ seal }: Oracle, { tensors }: Program): SealSums[] {
  const taken = tensors.flatMap(({ name }, tensor) => {
    const sums = seal.get(name);
    return sums ? [{ tensor, inputs: BigInt64Array.from(sums.inputs), totals: sums.totals }] : [];
  });
  seal.clear();
  return taken;
}

/** A machine whose slot 0 has this width, for what reads a slot. */
export function openWithSlot(backend, width: number) {
  const tensor = { type: "vector", name: "x", width, exponent: 0 };
  return backend.open(compile([step("constant", "x", [], { vector: "x" })], [tensor]));
}
