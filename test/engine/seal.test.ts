import { expect, test } from "vitest";
import { compile } from "../../src/contract/program.ts";
import { Seal } from "../../src/engine/seal.ts";
import { wasm } from "../../src/host/wasm.ts";
import { step } from "../operations/scenario.ts";
import { matrix } from "../operations/tensors.ts";

test("the seal holds far past 64 bits, and sees an error of one, of 2^64 or of the ring's modulus there", async () => {
  const recipe = () => ({ exponent: 0, scale: () => -32768, code: () => -128 });
  const { tensor, bytes } = matrix({ name: "heavy", rows: 64, width: 128, group: 64 }, 0, recipe);
  const plan = [step("embed", "x", [], { matrix: "heavy" }), step("linear", "y", ["x"], { matrix: "heavy" })];
  const seal = new Seal(compile(plan, [tensor]), await wasm.sealReference());
  seal.addWeights(0, bytes);
  const inputs = new BigInt64Array(128).fill(-(2n ** 62n));
  const totals = 64n * 128n * 2n ** 22n * -(2n ** 62n);
  expect(() => seal.check([{ tensor: 0, inputs, totals }])).not.toThrow();
  for (const error of [1n, 2n ** 64n, 1073738753n * 1073732609n]) {
    expect(() => seal.check([{ tensor: 0, inputs, totals: totals + error }])).toThrow(/seal broke at heavy/);
  }
});
