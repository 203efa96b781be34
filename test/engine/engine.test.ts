import fc from "fast-check";
import { expect, test } from "vitest";
import { pieceDigests, positionDigest } from "../../src/contract/digest.ts";
import { PagePool, PageTable } from "../../src/engine/pages.ts";
import { runPlan } from "../oracle/plan.ts";
import { VARIANTS } from "../support/backends.ts";
import { hex, loadTiny, tinyFile } from "../support/tiny.ts";

const tokens = Array.from({ length: 300 }, (_, index) => (index * index + 7 * index) % 288);

/** The digest of each wanted position. Only the first `known` tokens are given at the start. */
async function digestsOf({ engine }, sequence: number[], { known = sequence.length, firstLogits = 0 } = {}) {
  const growing = sequence.slice(0, known);
  const digests: string[] = [];
  const take = (logits, position, digest) => {
    expect(position).toBe(firstLogits + digests.length);
    digests.push(hex(positionDigest(pieceDigests(logits))));
    expect(hex(digest())).toBe(digests.at(-1));
    if (position === growing.length - 1) growing.push(...sequence.slice(growing.length, growing.length + 1));
    return true;
  };
  await engine.run({ tokens: growing, firstLogits, take });
  return digests;
}

const expected = await digestsOf(await loadTiny(), tokens);

test("a whole model gives the oracle's logits", async () => {
  const stored = tinyFile.manifest.tensors.map((tensor) => ({ tensor, bytes: new Uint8Array() }));
  await tinyFile.read((index, _, bytes) => (stored[index].bytes = Buffer.concat([stored[index].bytes, bytes])));
  const logits = runPlan(tinyFile.manifest.plan, stored, tokens.slice(0, 70)).at(-1);
  expect(logits.map(({ digits }) => hex(positionDigest(pieceDigests(Int32Array.from(digits, Number)))))).toEqual(
    expected.slice(0, 70),
  );
});

test("no back end, thread count, batch size, chunking or neighbour changes a logit", async () => {
  const jobs = fc
    .tuple(fc.integer({ min: 1, max: tokens.length }), fc.nat(20), fc.nat())
    .map(([length, generated, first]) => {
      const known = Math.max(1, length - generated);
      return { length, known, firstLogits: first % known };
    });
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...VARIANTS),
      fc.integer({ min: 1, max: 4 }),
      fc.integer({ min: 1, max: 320 }),
      fc.array(jobs, { minLength: 1, maxLength: 3 }),
      async (variant, threads, batchRows, all) => {
        const model = await loadTiny({ backend: await variant.backend(threads), batchRows });
        const stranger = digestsOf(model, tokens.slice(-70).reverse());
        const results = await Promise.all(all.map((job) => digestsOf(model, tokens.slice(0, job.length), job)));
        await stranger;
        expect(results).toEqual(all.map(({ length, firstLogits }) => expected.slice(firstLogits, length)));
        expect(model.engine.pagesInUse).toBe(0);
        model.close();
      },
    ),
  );
});

test("one job's failure spoils no other", async () => {
  const model = await loadTiny();
  const take = () => Promise.reject(new Error("its own"));
  const results = await Promise.allSettled([
    model.engine.run({ tokens, firstLogits: 3, take }),
    digestsOf(model, tokens),
  ]);
  expect(results).toMatchObject([{ reason: { message: "its own" } }, { value: expected }]);
});

test("pages behind a window are given back, and those in it never are", () => {
  const pool = new PagePool(100);
  const table = new PageTable(pool);
  for (let position = 0; position < 2000; position++) {
    table.cover(position, position + 1);
    const visible = table.pages.slice(Math.max(0, position - 99) >> 6);
    expect([new Set(visible).size, pool.inUse]).toEqual([visible.length, visible.length]);
  }
  expect(Math.max(...table.pages)).toBe(2);
});
