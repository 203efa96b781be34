import { defineConfig } from "vitest/config";

// test/cuda/run.js sets these. AddressSanitizer must be loaded first, but only the workers need it.
const { TEST_CUDA, TEST_PRELOAD } = process.env;
if (TEST_PRELOAD) process.env.LD_PRELOAD = TEST_PRELOAD;

// The tests in test/peers need Valkey, Go, OpenSSL and Python.
const { TEST_PEERS } = process.env;

const CUDA_TESTS = ["cuda/*", "operations/*", "engine/engine", "engine/families", "engine/self-test", "trace/trace"];

export default defineConfig({
  test: {
    include: (TEST_CUDA ? CUDA_TESTS : [TEST_PEERS ? "peers/*" : "**/*"]).map((name) => `test/${name}.test.ts`),
    exclude: TEST_CUDA || TEST_PEERS ? [] : ["test/cuda/**", "test/peers/**"],
    setupFiles: ["test/support/seed.ts"],
    // Time limits only catch hangs: speed is for the benchmark to judge.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
