// The switches. MUTANT names the one that is off. With MUTANT_LOG, each check that refuses notes the test that made it.
import { appendFileSync } from "node:fs";
import { expect } from "vitest";

const { MUTANT, MUTANT_LOG } = process.env;
const noted = new Set();

function note(id) {
  const { testPath, currentTestName } = expect.getState();
  const line = `${JSON.stringify({ id, testPath, name: currentTestName })}\n`;
  if (MUTANT_LOG && !noted.has(line)) appendFileSync(MUTANT_LOG, line);
  noted.add(line);
}

globalThis.checks = {
  refuses(id) {
    note(id);
    return id !== MUTANT;
  },
  /** A check refuses by throwing, or by giving false. */
  call:
    (id, check) =>
    (...given) => {
      if (id === MUTANT) return true;
      let result = false;
      try {
        result = check(...given);
        if (result instanceof Promise) result.catch(() => note(id));
        return result;
      } finally {
        if (result === false) note(id);
      }
    },
};
