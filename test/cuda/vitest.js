import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { ROOT } from "./emulator/build.js";

/** Runs the tests that hold a back end to the oracle, on the cuda back end alone. */
export function vitest(environment, flags, stdio) {
  const env = { ...process.env, TEST_CUDA: "1", ...environment };
  const program = join(ROOT, "node_modules/vitest/vitest.mjs");
  return spawnSync(process.execPath, [program, "run", ...flags], { cwd: ROOT, env, stdio, encoding: "utf8" });
}
