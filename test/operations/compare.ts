// Comparisons that name the first difference, since a diff of two long lists helps nobody.
import { deepStrictEqual, fail, strictEqual } from "node:assert";
import type { Step } from "../../src/contract/plan.ts";
import type { SealSums, Values } from "../../src/engine/backend.ts";
import type { Row } from "../oracle/plan.ts";
import type { Value } from "../oracle/values.ts";

interface Context {
  step: Step;
  rows: Row[];
  known: Map<string, Value[]>;
  where: string;
}

function show({ digits, exponent }: Value): string {
  return `([${digits.slice(0, 16).join(", ")}${digits.length > 16 ? `, … of ${digits.length}` : ""}], ${exponent})`;
}

export function expectValues(actual: Values, expected: Values, { step, rows, known, where }: Context): void {
  for (const field of ["exponents", "digits"] as const) {
    strictEqual(actual[field].length, expected[field].length, `${where}: ${step.name} has the wrong count of ${field}`);
    const at = expected[field].findIndex((number, index) => number !== actual[field][index]);
    if (at < 0) continue;
    const width = expected[field].length / rows.length;
    const row = Math.floor(at / width);
    const inputs = step.inputs.map((name) => `${name} = ${show((known.get(name) as Value[])[row])}`);
    const difference = `${field}[${at % width}] is ${actual[field][at]}, not ${expected[field][at]}`;
    const place = `in row ${row} of ${rows.length}, ${JSON.stringify(rows[row])}, ${where}`;
    fail([difference, place, JSON.stringify(step), ...inputs].join("\n    "));
  }
}

export function expectSealSums(actual: SealSums[], expected: SealSums[]): void {
  const outline = (list: SealSums[]) => list.map(({ tensor, totals, inputs }) => [tensor, inputs.length, totals]);
  deepStrictEqual(outline(actual), outline(expected));
  for (const [index, { tensor, inputs }] of expected.entries()) {
    const at = inputs.findIndex((sum, column) => sum !== actual[index].inputs[column]);
    if (at >= 0) fail(`the seal's inputs[${at}] of tensor ${tensor} is ${actual[index].inputs[at]}, not ${inputs[at]}`);
  }
}
