import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Sample } from "../../src/audit/verify/sample.ts";
import { replayedBy, verdictOn } from "../../src/audit/verify/verdicts.ts";
import { decodeEnvelope } from "../../src/evidence/envelope.ts";
import { Trust } from "../../src/evidence/trust.ts";
import { Tape, TapeTable } from "../../src/host/scratch.ts";
import { patched } from "../support/faults.ts";
import { forge } from "../support/forge.ts";
import { fastBackend, hex, loadTiny, signerOf, turnOn, user } from "../support/tiny.ts";
import { check, checkAll, VERIFIED } from "./check.ts";

const model = await loadTiny();
const keyOf = (number) => createHash("sha256").update(String(number)).digest();

test("short receipts share batches, and a common beginning is replayed once", async () => {
  const system = { role: "system", content: "Be brief. ".repeat(33) };
  const turns = await Promise.all(
    Array.from({ length: 40 }, (_, index) => turnOn(model, { messages: [system, user(`${index}`)], max_tokens: 2 })),
  );
  const batches = [];
  const counting = patched(fastBackend, (machine) => ({
    run(from, to, batch) {
      if (from === 0) batches.push(batch.tokens.length);
      return machine.run(from, to, batch);
    },
  }));
  expect(
    await checkAll(
      turns.map(({ receipt }) => receipt),
      { backend: async () => counting },
    ),
  ).toMatchObject(turns.map(({ text }) => ({ ...VERIFIED, text })));
  const positions = turns.reduce((sum, { promptTokens }) => sum + promptTokens.length + 1, 0);
  const common = turns[0].promptTokens.findIndex((token, at) => token !== turns[1].promptTokens[at]);
  expect(common >> 6).toBe(5);
  expect(batches.reduce((sum, rows) => sum + rows)).toBe(positions - 39 * 320);
  expect(batches.length).toBeLessThan(10);
});

test("a child far ahead of its parent is still linked, and holds up only so many others", async () => {
  const parent = await turnOn(model, { max_tokens: 1 });
  const history = (reply) => [user("Hello"), { role: "assistant", content: reply }, user("More")];
  const [child, liar] = await Promise.all(
    [parent.text, "other"].map((reply) =>
      turnOn(model, { messages: history(reply), parent: hex(parent.receiptId), max_tokens: 1 }),
    ),
  );
  const { receipt: filler } = await turnOn(model, { prompt: [1], max_tokens: 1 });
  const found = await checkAll([child.receipt, liar.receipt, ...Array(1100).fill(filler), parent.receipt]);
  expect([found.length, ...found.slice(-3)]).toMatchObject([1103, { chain: "linked" }, { code: "chain" }, VERIFIED]);
});

test("a sample has its exact size, and favours no receipt", () => {
  const counts = Array(20).fill(0);
  for (let seed = 0; seed < 2000; seed++) {
    const sample = new Sample(20, 25, keyOf(seed));
    const drawn = [...counts.keys()].filter(() => sample.drawsNext());
    expect(drawn).toHaveLength(5);
    for (const index of drawn) counts[index]++;
  }
  // Four standard deviations about 500.
  expect(counts.filter((count) => Math.abs(count - 500) > 78)).toEqual([]);
  expect(
    [
      [100, 7],
      [3, 0.0001],
      [1001, 10],
      [0, 50],
    ].map((given) => new Sample(...given).size),
  ).toEqual([7, 1, 101, 0]);
});

test("its bound is the exact hypergeometric one", () => {
  const choose = (n, k) =>
    Array.from({ length: k }).reduce((product, _, i) => (product * BigInt(n - i)) / BigInt(i + 1), 1n);
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2000 }), fc.integer({ min: 1, max: 100 }), (population, percent) => {
      const { size, mostFailing } = new Sample(population, percent);
      // Twenty times the chance that a sample misses this many bad receipts, less one.
      const excess = (bad) => 20n * choose(population - bad, size) - choose(population, size);
      expect([excess(mostFailing) >= 0n, excess(mostFailing + 1) <= 0n]).toEqual([true, true]);
    }),
  );
});

test("a table that outgrows its buffer loses nothing", () => {
  const tape = new Tape();
  const table = new TapeTable(tape);
  const bytesFor = (number) => Buffer.alloc(number % 300, number);
  const numbers = [...Array(50_000).keys()];
  for (const number of numbers) table.set(keyOf(number), bytesFor(number));
  expect(tape.size).toBeGreaterThan(2 ** 23);
  expect(
    numbers.filter((number) => !bytesFor(number).equals(table.get(keyOf(number))) || table.get(keyOf(-1 - number))),
  ).toEqual([]);
  tape.close();
});

test("a worker's result counts only as a trusted key's verdict on the very bytes", async () => {
  const [worker, stranger] = [signerOf(5, "verdicts"), signerOf(6, "verdicts")];
  const trust = new Trust({ keys: [worker.publicKey], revocations: [] });
  const { receipt, text } = await turnOn(model);
  const forged = forge(receipt, ({ output }) => (output.tokens[0] ^= 1));
  const [good, bad] = [(await check(receipt)).finding, (await check(forged)).finding];
  const attempt = (verdict, bytes) => () => replayedBy(verdict, decodeEnvelope(bytes), trust);
  const verdict = verdictOn(good, worker);
  const code = (expected) => expect.objectContaining({ code: expected });

  expect(attempt(verdict, receipt)().text).toBe(text);
  expect(attempt(verdictOn(bad, worker), forged)).toThrow(
    expect.objectContaining({ code: "sampling", blame: "signer", position: bad.refusal.position }),
  );
  expect(attempt(verdictOn(good, stranger), receipt)).toThrow(code("untrusted-key"));
  expect(attempt(verdict, forged)).toThrow(code("verifier-fault"));
  expect(attempt({ ...verdict, attachment: verdictOn(bad, worker).attachment }, receipt)).toThrow(
    code("verifier-fault"),
  );
  expect(attempt({ ...verdict, signature: new Uint8Array(64) }, receipt)).toThrow(code("verifier-fault"));
});
