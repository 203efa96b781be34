import { expect, test } from "vitest";
import { OPERATIONS } from "../../src/contract/plan.ts";
import { knownWork } from "../../src/engine/known-work.ts";
import { fingerprint, KNOWN_ANSWERS, selfTest } from "../../src/engine/self-test.ts";
import { toValues } from "../operations/scenario.ts";
import { runPlan } from "../oracle/plan.ts";
import { HOST_VARIANTS, VARIANTS } from "../support/backends.ts";
import { patched, withFault } from "../support/faults.ts";

const { plan, tensors, tokens } = knownWork();
const outputs = runPlan(plan, tensors, tokens).flatMap((values, step) =>
  values ? [[plan[step], toValues(values)]] : [],
);

test("the known answers are the oracle's", () => {
  const answers = outputs.map(([{ name }, values]) => [name, fingerprint([values])]);
  expect(KNOWN_ANSWERS).toEqual(Object.fromEntries(answers));
});

test("the known work uses every operation, on values that are not saturated or flat", () => {
  expect(new Set(plan.map(({ op }) => op))).toEqual(new Set(OPERATIONS));
  for (const [{ name }, { digits }] of outputs) {
    expect(new Set(digits).size, name).toBeGreaterThan(70);
    expect(digits.filter((digit) => digit === 0 || Math.abs(digit) === 2 ** 31 - 1).length, name).toBeLessThan(
      digits.length / 20,
    );
  }
});

test.each(VARIANTS)("$label passes", async ({ backend }) => {
  await expect(selfTest(await backend(2))).resolves.toBeUndefined();
});

test.each(OPERATIONS.filter((op) => op !== "store"))("one wrong bit from %s is caught, by name", async (op) => {
  await expect(selfTest(withFault(await HOST_VARIANTS[0].backend(1), op))).rejects.toMatchObject({
    code: "backend-fault",
    message: expect.stringMatching(new RegExp(`at ${op}$`)),
  });
});

test.each([
  ["a whole plan", (machine) => ({ run: (from, to, batch) => machine.run(from, to - from > 1 ? to - 1 : to, batch) })],
  ["reading a row of logits", (machine) => ({ readRow: (slot, _, digits) => machine.readRow(slot, 0, digits) })],
  ["the best tokens", () => ({ bestTokens: (_, rows) => new Int32Array(rows) })],
  ["the digests of logits", () => ({ digestPieces: (_, rows) => new Uint8Array(32 * rows) })],
])("a fault that shows only in %s is caught", async (place, patch) => {
  await expect(selfTest(patched(await HOST_VARIANTS[0].backend(1), patch))).rejects.toThrow(`at ${place}`);
});
