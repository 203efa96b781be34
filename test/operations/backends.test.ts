import { expect, test } from "vitest";
import { cpuMissing, HOST_VARIANTS, VARIANTS } from "../support/backends.ts";

// Each property covers every variant that runs here, so this is where a missing addon shows.
test("the properties cover the cpu back end", ({ skip }) => {
  if (cpuMissing && !process.env.CI) skip(cpuMissing);
  expect(cpuMissing).toBeUndefined();
  expect(HOST_VARIANTS.map(({ label }) => label)).toContain("cpu ring portable");
});

test.each(VARIANTS)("$label is the back end and arithmetic that were asked for", async ({ label, backend }) => {
  const { name, arithmetic } = await backend(1);
  expect(label.split(" ").slice(0, 2)).toEqual([name, arithmetic]);
});
