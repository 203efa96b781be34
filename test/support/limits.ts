import { onTestFinished } from "vitest";
import { LOCAL_LIMITS, setLimits } from "../../src/contract/local-limits.ts";

const USUAL = { ...LOCAL_LIMITS };

/** The usual limits with these changes, until the next call or the test's end. */
export function withLimits(changes = {}) {
  setLimits({ ...USUAL, ...changes });
  onTestFinished(() => setLimits(USUAL));
}
