import { defineConfig } from "vitest/config";
import { plugin } from "./test/mutants/instrument.js";

// test/cuda/run.js sets these. AddressSanitizer must be loaded first, but only the workers need it.
const { TEST_CUDA, TEST_PRELOAD } = process.env;
if (TEST_PRELOAD) process.env.LD_PRELOAD = TEST_PRELOAD;

// These folders run only when named: peers needs Valkey, Go, OpenSSL and Python, and browser needs Chromium.
const APART = ["cuda", "peers", "browser"];
const { TEST_FOLDER } = process.env;

const CUDA_TESTS = [
  "cuda/*",
  "operations/*",
  "engine/engine",
  "engine/families",
  "engine/self-test",
  "engine/speculation",
  "trace/trace",
  "vectors/vectors",
];

// test/mutants/run.js sets this.
const { MUTANT } = process.env;

export default defineConfig({
  plugins: MUTANT ? [plugin] : [],
  test: {
    include: (TEST_CUDA ? CUDA_TESTS : [`${TEST_FOLDER ?? "**"}/*`]).map(
      (name) => `test/${name}.${TEST_FOLDER === "vectors/make" ? "make" : "test"}.ts`,
    ),
    exclude: TEST_CUDA || TEST_FOLDER ? [] : APART.map((folder) => `test/${folder}/**`),
    setupFiles: ["test/support/seed.ts", ...(MUTANT ? ["test/mutants/switches.js"] : [])],
    // Time limits only catch hangs: speed is for the benchmark to judge.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
