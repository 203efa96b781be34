// What every parser promises for any input: only the failures that it names, in little time and memory.
import fc from "fast-check";
import { expect } from "vitest";
import { type ErrorCode, TallystickError } from "../../src/contract/errors.ts";
import { isRefusal } from "../../src/evidence/refusal.ts";
import { edits } from "./mutate.ts";

/** Samples have kilobytes, and take milliseconds. */
const MOST_CPU_MS = 10_000;
const MOST_GROWTH_KIB = 256 * 1024;
const MOST_WAIT_MS = 120_000;

/** The engine's own words, which show through when a bug is caught and passed off as a refusal. */
const BUG =
  /Cannot (read|set) prop|Cannot (convert|destructure)|is not (a function|iterable)|Invalid (typed array|array|string) length|call stack|outside the bounds|out of bounds|to a BigInt|Division by zero|\[object |unreachable/;

export function expectNoBug({ code, message }: { code?: string; message?: string }): void {
  expect(code, message).not.toBe("verifier-fault");
  expect(message ?? "").not.toMatch(BUG);
  expect(message?.length ?? 0, message?.slice(0, 200)).toBeLessThan(4000);
}

export const REFUSED = Symbol("refused");

/** The result, unless it is refused: by a refusal of evidence, or with one of these codes. */
export async function attempt<Result>(codes: ErrorCode[], action: () => Result) {
  try {
    return await action();
  } catch (error) {
    if (!isRefusal(error) && !(error instanceof TallystickError && codes.includes(error.code))) throw error;
    expectNoBug(error);
    return REFUSED;
  }
}

/** `check` gets edits and one of the samples. `weight` multiplies the usual number of runs. */
export function fuzz<Sample>(weight: number, samples: Sample[], check: (sample: Sample, list) => Promise<unknown>) {
  const index = fc.noBias(fc.nat(samples.length - 1));
  const property = fc.asyncProperty(index, edits, async (at, list) => {
    const before = process.resourceUsage();
    await check(samples[at], list);
    const after = process.resourceUsage();
    expect((after.userCPUTime - before.userCPUTime) / 1000).toBeLessThan(MOST_CPU_MS);
    expect(after.maxRSS - before.maxRSS).toBeLessThan(MOST_GROWTH_KIB);
  });
  const numRuns = weight * fc.readConfigureGlobal().numRuns;
  return fc.assert(property, { numRuns, timeout: MOST_WAIT_MS, includeErrorInReport: true });
}
