import { expect, test } from "vitest";
import { step } from "../operations/scenario.ts";
import { runPlan } from "./plan.ts";

test("a small plan gives the values worked out from the contract", () => {
  // Row 0 is 3·[1, −2] with shift 0; row 1 is −2·[4, 0] with shift 2. Under exponent 1: [6, −12] and [−4, 0].
  const bytes = Uint8Array.of(1, 0, 3, 0, 1, 0xfe, 0xff, 0xff, 0xfe, 0xff, 4, 0);
  const tensors = [
    { tensor: { type: "matrix", name: "m", rows: 2, width: 2, group: 32, exponent: 1 }, bytes } as const,
  ];
  const plan = [
    step("embed", "x", [], { matrix: "m" }),
    step("store", "cache", ["x", "x"], { headWidth: 2 }),
    step("linear", "y", ["x"], { matrix: "m" }),
    step("logits", "out", ["y"], { cap: null }),
  ];
  const [x, cache, , out] = runPlan(plan, tensors, [0, 1]);
  expect(x).toEqual([
    { digits: [6n << 27n, -12n << 27n], exponent: -27 },
    { digits: [-4n << 28n, 0n], exponent: -28 },
  ]);
  expect(cache).toBeNull();
  expect(out).toEqual([
    { digits: [180n << 16n, -24n << 16n], exponent: -16 },
    { digits: [-24n << 16n, 16n << 16n], exponent: -16 },
  ]);
});
