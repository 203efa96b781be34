import { defineConfig } from "vitest/config";

// test/cuda/run.js sets these. AddressSanitizer must be loaded first, but only the workers need it.
const { TEST_CUDA, TEST_PRELOAD } = process.env;
if (TEST_PRELOAD) process.env.LD_PRELOAD = TEST_PRELOAD;

const CUDA_TESTS = ["cuda/*", "operations/*", "engine/engine", "engine/families", "engine/self-test"];

export default defineConfig({
  test: {
    include: (TEST_CUDA ? CUDA_TESTS : ["**/*"]).map((name) => `test/${name}.test.ts`),
    exclude: TEST_CUDA ? [] : ["test/cuda/**"],
    setupFiles: ["test/support/seed.ts"],
    // Time limits only catch hangs: speed is for the benchmark to judge.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
