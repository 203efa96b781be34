import fc from "fast-check";
import { expect, test } from "vitest";
import { StreamedMachine } from "../../src/engine/streamed.ts";
import { wasm as host } from "../../src/host/wasm.ts";
import { check, refuted, shelfOf, undecided, VERIFIED } from "../audit/check.ts";
import { converted, filesOf, openModel } from "../model/support.ts";
import { patched } from "../support/faults.ts";
import { forge } from "../support/forge.ts";
import { fastBackend, loadTiny, turnOn } from "../support/tiny.ts";

const bytes = await converted(filesOf("gemma4-e2b"), "q4/1");
const file = await openModel(bytes);
const wasm = await host.backend({ arithmetic: "direct", threads: 2 });
const small = { ...wasm, residentBytes: 0 };
const REQUEST = { prompt: Array.from({ length: 70 }, (_, index) => 4 * index), max_tokens: 3, temperature: 1, seed: 1 };
const turn = await turnOn(await loadTiny({ file }), REQUEST);

test("no size of part changes a logit or breaks the seal", async () => {
  const { records } = await file.read(() => {});
  const property = fc.asyncProperty(fc.integer({ min: 500, max: 40_000 }), async (partBytes) => {
    const open = async (program) =>
      new StreamedMachine(fastBackend, program, await fastBackend.open(program), records, partBytes);
    const model = await loadTiny({ file, backend: { ...fastBackend, open } });
    expect((await turnOn(model, REQUEST).finally(model.close)).logitsDigest).toEqual(turn.logitsDigest);
  });
  await fc.assert(property, { numRuns: 8 });
});

test("a model that its back end cannot hold verifies and refutes there, with no matrix kept", async () => {
  const kept = [];
  const watched = patched(small, (machine, { tensors }) => ({
    upload(tensor, firstRow, bytes) {
      if (tensors.length > 1) kept.push(tensors[tensor].type);
      machine.upload(tensor, firstRow, bytes);
    },
  }));
  const options = { shelf: shelfOf([file]), backend: async () => watched, reference: async () => watched };
  expect(await check(turn.receipt, options)).toMatchObject(VERIFIED);
  const forged = forge(turn.receipt, ({ output }) => (output.tokens[2] ^= 1));
  expect(await check(forged, options)).toMatchObject(refuted("sampling", /output token 2/));
  expect(new Set(kept)).toEqual(new Set(["vector", "curve", "frequencies"]));
});

test("a file that changes after it was hashed leaves a receipt undecided", async () => {
  const changing = Uint8Array.from(bytes);
  const backend = patched(small, (machine) => ({
    run(from, to, batch) {
      changing.fill(1, bytes.length >> 1, (bytes.length >> 1) + 8000);
      return machine.run(from, to, batch);
    },
  }));
  const options = { shelf: shelfOf([await openModel(changing)]), backend: async () => backend };
  expect(await check(turn.receipt, options)).toMatchObject(
    undecided("verifier-fault", /has changed since it was loaded/),
  );
});

test("records are read again across the pieces of a large matrix", async () => {
  const whole = await openModel(await converted(filesOf("gemma4-e2b")));
  const index = whole.manifest.tensors.findIndex(({ name }) => name === "inputs.embedding.weight");
  const runs = [];
  const { records } = await whole.read((tensor, _, run) => tensor === index && runs.push(Uint8Array.from(run)));
  const [all, size] = [Buffer.concat(runs), 2 + 8 + 256];
  for (const [first, rows] of [
    [0, 288],
    [246, 1],
    [247, 41],
    [287, 1],
  ]) {
    expect(all.subarray(first * size, (first + rows) * size).equals(await records(index, first, rows))).toBe(true);
  }
});
