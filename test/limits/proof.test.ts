import { expect, test } from "vitest";
import { recompute } from "../../src/audit/trace/judge.ts";
import { Layout, leavesOf } from "../../src/audit/trace/layout.ts";
import { suiteWork } from "../../src/audit/trace/suite.ts";
import { bytesOf } from "../../src/contract/digest.ts";
import { LIMITS } from "../../src/contract/limits.ts";
import { compile } from "../../src/contract/program.ts";
import { wasm } from "../../src/host/wasm.ts";
import { step } from "../operations/scenario.ts";

test("the last position of a plan with thousands of windows is judged in little memory", async () => {
  const pairs = Array.from({ length: 2000 }, (_, at) => [
    step("store", `cache${at}`, ["x", "x"], { headWidth: 1 }),
    step("attention", `attention${at}`, ["x"], { cache: `cache${at}`, window: 1 + at }),
  ]);
  const plan = [step("constant", "x", [], { vector: "x" }), ...pairs.flat()];
  const program = compile(plan, [{ type: "vector", name: "x", width: 1, exponent: 0 }]);
  const model = { manifest: { plan, context: LIMITS.positions }, program, vocabulary: LIMITS.vocabulary };
  const layout = new Layout(model, { ...suiteWork(), tokens: new Array(LIMITS.positions).fill(0) });
  const [place, digits] = [{ position: LIMITS.positions - 1, step: 0, piece: 0 }, Int32Array.of(7)];
  const [judge, before] = [await wasm.startJudge(), process.resourceUsage().maxRSS];
  const leaf = await recompute(judge, layout, place, { inputs: [], weights: bytesOf(digits) });
  expect([leaf]).toEqual(leavesOf({ digits, exponent: 0 }));
  expect(process.resourceUsage().maxRSS - before).toBeLessThan(100 * 1024);
});
