import fc from "fast-check";
import { expect, test } from "vitest";
import { score } from "../../src/audit/score.ts";
import { decodeEnvelope } from "../../src/evidence/envelope.ts";
import { withFlippedWeight } from "../support/faults.ts";
import { takeApart } from "../support/forge.ts";
import { fastBackend, loadTiny, memoryNotary, turnOn, user } from "../support/tiny.ts";
import { check, VERIFIED } from "./check.ts";

const model = await loadTiny();

test.each([
  [{ prompt: new Array(1025).fill(1) }, /1025 tokens, and the context holds 1024/],
  [{ prompt: [1, 288] }, /token 1 of the prompt is 288.* 0 to 287/],
  [{ logit_bias: { 288: 1 } }, /logit_bias is 288/],
])("nothing is signed for what the model cannot take, case %#", async (request, message) => {
  const notary = memoryNotary();
  await expect(turnOn(model, request, { notary })).rejects.toThrow(message);
  expect(notary.stored).toEqual([]);
});

test("one flipped weight bit, anywhere, breaks the seal: no turn in flight is signed, and no page is kept", async () => {
  await fc.assert(
    fc.asyncProperty(fc.nat(8), fc.nat(63), fc.nat(7), async (nth, fromEnd, bit) => {
      const faulty = await loadTiny({ backend: withFlippedWeight(fastBackend, nth, fromEnd, bit) });
      const notary = memoryNotary();
      const turns = [2, 50].map((max_tokens) => turnOn(faulty, { max_tokens, ignore_eos: true }, { notary }));
      const broken = { status: "rejected", reason: { code: "seal-broken" } };
      expect(await Promise.allSettled(turns)).toMatchObject([broken, broken]);
      expect([notary.stored.length, faulty.engine.pagesInUse]).toEqual([0, 0]);
      faulty.close();
    }),
  );
});

test("a cancelled turn stops at once, frees its pages, and verifies", async () => {
  const cancel = new AbortController();
  const request = { max_tokens: 500, logit_bias: { 0: 100 } };
  const turn = await turnOn(model, request, { signal: cancel.signal, onText: () => cancel.abort() });
  expect(turn).toMatchObject({ stopReason: "cancelled", text: "!" });
  expect(model.engine.pagesInUse).toBe(0);
  expect(await check(turn.receipt)).toMatchObject(VERIFIED);
});

test("a statement tells nothing of the turn, even to one who guesses it", async () => {
  const request = { messages: [user("a secret")], seed: 1 };
  const [first, second] = [await turnOn(model, request), await turnOn(model, request)];
  expect(first.logitsDigest).toEqual(second.logitsDigest);
  for (const field of ["inputs", "logits", "output"]) {
    expect(takeApart(first.receipt).statement[field]).not.toEqual(takeApart(second.receipt).statement[field]);
  }
  expect(Buffer.from(decodeEnvelope(first.receipt).payload).includes("secret")).toBe(false);
});

test("a score in windows is the sum of the windows' own", async () => {
  const tokens = Array.from({ length: 25 }, (_, index) => 3 * index);
  const positions = [];
  const whole = await score(model, tokens, { context: 10, onLogits: (_, position) => void positions.push(position) });
  // The eleventh token is predicted by the first window, but is no part of it.
  const parts = await Promise.all([0, 10, 20].map((start) => score(model, tokens.slice(start, start + 11))));
  expect(whole.logProbability).toBe(parts.reduce((sum, part) => sum + part.logProbability, 0));
  expect(positions).toEqual([...tokens.keys()]);
  expect(whole.bitsPerByte).toBeCloseTo(Math.log2(whole.perplexity), 9);
});
