import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { merkleRoot } from "../../src/contract/merkle.ts";
import { OPERATIONS } from "../../src/contract/plan.ts";
import { checkLeaves, openTrace } from "../../src/evidence/trace.ts";
import { decodeSeed } from "../../src/evidence/transcript.ts";
import { memorySource } from "../../src/model/file.ts";
import { Oracle } from "../oracle/plan.ts";
import { logProbability, sample } from "../oracle/sampler.ts";
import { VARIANTS } from "../support/backends.ts";
import { fastBackend, hex } from "../support/tiny.ts";
import { bytesOf, suite, traceOn } from "./support.ts";

/** Stored traces have it, so it must never change. The last test holds shorter work to the oracle. */
const SUITE_ROOT = "ee0142c87c5ec8595f3a117e8f53550d32bc48a1dd2548335e641188c4dbc682";

test("the suite has every operation, both widths of weight and every sampler setting", () => {
  const { plan, tensors } = suite.file.manifest;
  expect(new Set(plan.map(({ op }) => op))).toEqual(new Set(OPERATIONS));
  const linears = plan
    .filter(({ op }) => op === "linear")
    .map(({ matrix }) => tensors.find(({ name }) => name === matrix));
  expect(new Set(linears.map(({ levels }) => (levels ? 4 : 8)))).toEqual(new Set([4, 8]));
  expect(Object.values(suite.work.sampler).filter((value) => value === 0 || value === 1e6)).toEqual([]);
});

test.each(VARIANTS)("$label gives the suite's root", async ({ backend }) => {
  expect(hex((await traceOn(await backend(2))).claim.root)).toBe(SUITE_ROOT);
});

test("so does a model that is streamed", async () => {
  expect(hex((await traceOn({ ...fastBackend, residentBytes: 0 })).claim.root)).toBe(SUITE_ROOT);
});

test("a file reads back, and no change to it does", async () => {
  const work = { ...suite.work, tokens: suite.work.tokens.slice(0, 2), prompt: 1 };
  const trace = await traceOn(fastBackend, { ...suite, work });
  const bytes = await bytesOf(trace);
  const read = async (file) => {
    const opened = await openTrace(memorySource(file), () => expect.unreachable());
    await checkLeaves(opened);
    return opened;
  };
  expect(await read(bytes)).toMatchObject({ work: { tokens: work.tokens }, claim: { leaves: trace.claim.leaves } });
  const changed = [...bytes.keys()].map((at) => Uint8Array.from(bytes).with(at, bytes[at] ^ (1 << (at % 8))));
  for (const file of [...changed, bytes.subarray(0, -1), bytes.subarray(0, 10), Buffer.concat([bytes, bytes])]) {
    await expect(read(file)).rejects.toMatchObject({
      code: expect.stringMatching(/^(format|signature|newer-format)$/),
    });
  }
});

test("the leaves are those that the contract describes, from the oracle", async () => {
  const work = { ...suite.work, tokens: suite.work.tokens.slice(0, 12), prompt: 5 };
  const { plan, tensors } = suite.file.manifest;
  const stored = tensors.map((tensor) => ({ tensor, bytes: new Uint8Array() }));
  await suite.file.read((index, _, bytes) => (stored[index].bytes = Buffer.concat([stored[index].bytes, bytes])));
  const rows = work.tokens.map((token, position) => ({ sequence: 0, position, token }));
  const oracle = new Oracle(stored);
  const outputs = oracle.run(plan, rows);

  const leaves = [];
  const add = (exponent, digits) => {
    for (let start = 0; start < digits.length; start += 1024) {
      const numbers = Int32Array.from([exponent, ...digits.slice(start, start + 1024)], Number);
      leaves.push(createHash("sha256").update(Uint8Array.of(0)).update(numbers).digest());
    }
  };
  for (const row of rows) {
    for (const { op, name } of plan) {
      if (op === "store") add(0, oracle.stored(name, row));
      else add(outputs.get(name)[row.position].exponent, outputs.get(name)[row.position].digits);
    }
    const logits = Int32Array.from(outputs.get("logits")[row.position].digits, Number);
    const [prompt, output] = [work.tokens.slice(0, work.prompt), work.tokens.slice(work.prompt, row.position + 1)];
    const token = sample(logits, work.sampler, { seed: decodeSeed(work.seed), choice: work.choice }, prompt, output);
    add(0, row.position < work.prompt - 1 ? [0, 0] : [token, logProbability(logits, token)]);
  }
  expect(hex((await traceOn(fastBackend, { ...suite, work })).claim.root)).toBe(hex(merkleRoot(leaves)));
});
