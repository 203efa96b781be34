import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    setupFiles: ["test/support/seed.ts"],
    // Time limits only catch hangs: speed is for the benchmark to judge.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
