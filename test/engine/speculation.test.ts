import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadDrafter } from "../../src/audit/model.ts";
import { Budget, Pace } from "../../src/engine/speculation/budget.ts";
import { Lookup } from "../../src/engine/speculation/lookup.ts";
import { MODULES } from "../../src/host/backends.ts";
import { VARIANTS } from "../support/backends.ts";
import { patched } from "../support/faults.ts";
import { fastBackend, hex, loadTiny, openBytes, tinyBytes, tinyFile, turnOn } from "../support/tiny.ts";

const sequence = Array.from({ length: 200 }, (_, index) => (index * index + 7 * index) % 256);
/** It has sliding windows, whose pages are given back while guesses are in flight. */
const windowed = await openBytes(await tinyBytes({}, "gemma3"));

/** Generates `tokens` from their first `known`. `guessesOf` gets the tokens that are to come. */
async function digestsOf({ engine }, tokens, known, guessesOf = undefined, scope = undefined) {
  const growing = tokens.slice(0, known);
  const digests = [];
  const take = ({ digest }, position) => {
    expect(position).toBe(growing.length - 1);
    digests.push(hex(digest()));
    growing.push(...tokens.slice(growing.length, growing.length + 1));
    return true;
  };
  const guess = (budget) => void budget.guesses.push(...guessesOf(tokens.slice(growing.length)).slice(0, budget.room));
  await engine.run({ tokens: growing, firstLogits: known - 1, take, scope, guess: guessesOf && guess });
  return digests;
}

test("no guess, right or wrong, changes a logit of its own turn or of one that reuses its pages", async () => {
  const expected = await digestsOf(await loadTiny({ file: windowed }), sequence, 1);
  const plans = fc.array(fc.tuple(fc.nat(16), fc.nat(20)), { minLength: 1, maxLength: 6 });
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...VARIANTS),
      fc.array(fc.integer({ min: 1, max: 150 }), { minLength: 1, maxLength: 3 }),
      plans,
      async (variant, knowns, plan) => {
        const model = await loadTiny({ file: windowed, backend: await variant.backend(2) });
        let steps = 0;
        // After a wrong guess the rest are right again, and must still be dropped.
        const guessesOf = (coming) => {
          const [count, wrong] = plan[steps++ % plan.length];
          return [...coming, 1, 2].slice(0, count).map((token, index) => (index === wrong ? token ^ 1 : token));
        };
        const results = await Promise.all(knowns.map((known) => digestsOf(model, sequence, known, guessesOf, "one")));
        expect(results).toEqual(knowns.map((known) => expected.slice(known - 1)));
        expect(await digestsOf(model, sequence, 199, undefined, "one")).toEqual(expected.slice(198));
        model.close();
      },
    ),
    { numRuns: 12 },
  );
});

/** A model that counts its steps, each of which takes as long whatever its rows. The clock moves only then. */
async function counting(file = tinyFile) {
  const count = { steps: 0 };
  let nowMs = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  onTestFinished(() => clock.mockRestore());
  const backend = patched(fastBackend, (machine) => ({
    async run(from, to, batch) {
      count.steps += Number(from === 0);
      nowMs += 5;
      await machine.run(from, to, batch);
    },
  }));
  return { model: await loadTiny({ file, backend }), count };
}

const outcomeOf = ({ text, outputTokens, logitsDigest, stopReason, logprobs }) => ({
  text,
  outputTokens,
  logitsDigest,
  stopReason,
  logprobs,
});

test("an answer that repeats itself takes few steps, and still ends at its limit", async () => {
  const { model, count } = await counting();
  const request = { max_tokens: 61, temperature: 0, logit_bias: { 65: 100 } };
  const plain = await turnOn(model, request, { speculation: false });
  expect(count.steps).toBe(61);
  count.steps = 0;
  expect(outcomeOf(await turnOn(model, request))).toEqual(outcomeOf(plain));
  expect(count.steps).toBeLessThan(25);
});

test.each([
  ["greedy", { temperature: 0 }],
  ["sampled", { temperature: 0.9, top_p: 0.9, seed: 5, logprobs: true }],
  ["penalised", { temperature: 0.5, repetition_penalty: 1.3, frequency_penalty: 0.5, seed: 6, stop: ["zz"] }],
  ["after a long prompt", { temperature: 0, prompt: [...sequence, ...sequence, ...sequence] }],
])("%s: a model that drafts for itself is always right, and another changes nothing", async (_, settings) => {
  const { model, count } = await counting(windowed);
  const request = { max_tokens: 90, ignore_eos: true, ...settings };
  const plain = outcomeOf(await turnOn(model, request, { speculation: false }));
  for (const [file, mostSteps] of [
    [windowed, 40],
    [tinyFile, 93],
  ]) {
    const drafter = await loadDrafter(file, fastBackend, MODULES, model);
    count.steps = 0;
    expect(outcomeOf(await turnOn(model, request, { drafter }))).toEqual(plain);
    expect(count.steps).toBeLessThanOrEqual(mostSteps);
    expect(drafter.pools.map(({ inUse }) => inUse)).toEqual(drafter.pools.map(() => 0));
  }
});

test("a draft model with another tokenizer is refused", async () => {
  const swap = (text) => text.replace(/"([ab])": ?(\d+)/g, (_, letter, id) => `"${letter === "a" ? "b" : "a"}": ${id}`);
  const other = await openBytes(await tinyBytes({ "tokenizer.json": swap }));
  await expect(loadDrafter(other, fastBackend, MODULES, await loadTiny())).rejects.toThrow(/another tokenizer/);
});

test("lookup follows the longest earlier match, and gives up on guesses that keep failing", () => {
  const guessesFor = (lookup) => {
    const budget = new Budget(3, new Pace());
    lookup.guess(budget);
    return budget.guesses;
  };
  const run = Array.from({ length: 20 }, (_, index) => index);
  expect(guessesFor(new Lookup([...run, 50, 51, 52, 18, 19, 60, ...run]))).toEqual([50, 51, 52]);
  expect(guessesFor(new Lookup(run))).toEqual([]);

  const tokens = [1, 2, 100, 1, 2];
  const lookup = new Lookup(tokens);
  expect(guessesFor(lookup)).toEqual([100]);
  for (let fresh = 101; fresh < 140; fresh++) {
    tokens.push(fresh, 1, 2);
    guessesFor(lookup);
  }
  expect(guessesFor(lookup)).toEqual([]);
});
