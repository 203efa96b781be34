import fc from "fast-check";
import { expect, test } from "vitest";
import { KNOBS, mapKnobs, NEUTRAL_KNOBS, ONE } from "../../src/contract/sampling.ts";
import { Sampler } from "../../src/engine/sampler.ts";
import { bestToken, logProbability } from "../../src/engine/weights.ts";
import * as oracle from "../oracle/sampler.ts";

const SIZE = 48;
const LARGEST = 2 ** 31 - 1;
const token = fc.nat(SIZE - 1);

const logitLists = fc
  .constantFrom(1, 300, 2 ** 17, 2 ** 21, LARGEST)
  .chain((max) => fc.int32Array({ minLength: SIZE, maxLength: SIZE, min: -max, max }));

const settings = fc.record({
  ...mapKnobs((knob) => {
    const { min, max, neutral } = KNOBS[knob];
    const usual = fc.integer({ min, max: knob === "topK" ? SIZE : Math.min(max, 2 * ONE) });
    return fc.oneof(fc.constant(neutral), fc.constant(neutral), usual, usual, fc.integer({ min, max }));
  }),
  logitBias: fc.uniqueArray(fc.tuple(token, fc.integer({ min: -100 * ONE, max: 100 * ONE })), {
    selector: ([t]) => t,
    maxLength: 3,
  }),
});

test("the sampler picks what the oracle picks", () => {
  const draws = fc.record({ seed: fc.bigInt(0n, 2n ** 64n - 1n), choice: fc.nat(127) });
  const steps = fc.array(logitLists, { minLength: 8, maxLength: 8 });
  fc.assert(
    fc.property(settings, draws, fc.array(token, { minLength: 1 }), steps, (chosen, drawn, prompt, all) => {
      const sampler = new Sampler(chosen, drawn, prompt);
      const output: number[] = [];
      for (const logits of all) {
        const untouched = logits.slice();
        output.push(oracle.sample(logits, chosen, drawn, prompt, output));
        if (sampler.takesBest) expect(bestToken(logits)).toBe(output.at(-1));
        expect(sampler.next(logits)).toBe(output.at(-1));
        expect(logits).toEqual(untouched);
      }
    }),
    { numRuns: 20 * fc.readConfigureGlobal().numRuns },
  );
});

test("a log-probability is the oracle's, and within 0.001 of the true one", () => {
  fc.assert(
    fc.property(logitLists, token, (logits, picked) => {
      const result = logProbability(logits, picked);
      expect(BigInt(result)).toBe(oracle.logProbability(logits, picked));
      const top = Math.max(...logits);
      const total = Array.from(logits).reduce((sum, logit) => sum + Math.exp((logit - top) / 65536), 0);
      expect(Math.abs(result / 65536 - ((logits[picked] - top) / 65536 - Math.log(total)))).toBeLessThan(0.001);
    }),
  );
});

test.each([
  [{}, [0.1, 0.4, 0.2, 0.3]],
  [{ temperature: ONE / 2 }, [1 / 30, 16 / 30, 4 / 30, 9 / 30]],
  [{ temperature: 0 }, [0, 1, 0, 0]],
  [{ topK: 3 }, [0, 4 / 9, 2 / 9, 3 / 9]],
  [{ topP: 0.6 * ONE }, [0, 4 / 7, 0, 3 / 7]],
  [{ minP: 0.4 * ONE }, [0, 4 / 9, 2 / 9, 3 / 9]],
])("with %j, tokens come as often as a softmax says", (knobs, shares) => {
  const logits = Int32Array.from([1, 4, 2, 3], (odds) => Math.round(65536 * Math.log(odds)));
  const sampler = new Sampler({ ...NEUTRAL_KNOBS, logitBias: [], ...knobs }, { seed: 1n, choice: 0 }, [0]);
  const counts = [0, 0, 0, 0];
  for (let draw = 0; draw < 20_000; draw++) counts[sampler.next(logits)]++;
  for (const [index, share] of shares.entries()) {
    expect(Math.abs(counts[index] / 20_000 - share)).toBeLessThanOrEqual(share === 0 ? 0 : 0.015);
  }
});
