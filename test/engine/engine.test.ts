import fc from "fast-check";
import { expect, test } from "vitest";
import { pieceDigests, positionDigest } from "../../src/contract/digest.ts";
import { PagePool, PageTable } from "../../src/engine/pages.ts";
import { PrefixCache } from "../../src/engine/prefixes.ts";
import { runPlan } from "../oracle/plan.ts";
import { VARIANTS } from "../support/backends.ts";
import { withFlippedWeight } from "../support/faults.ts";
import { fastBackend, hex, loadTiny, openBytes, tinyBytes, tinyFile } from "../support/tiny.ts";

const tokens = Array.from({ length: 300 }, (_, index) => (index * index + 7 * index) % 288);

/** The digest of each wanted position. Only the first `known` tokens are given at the start. */
async function digestsOf(
  { engine },
  sequence: number[],
  { known = sequence.length, firstLogits = 0, scope = undefined, costs = [] } = {},
) {
  const growing = sequence.slice(0, known);
  const digests: string[] = [];
  const take = ({ values, best, digest }, position) => {
    expect(position).toBe(firstLogits + digests.length);
    digests.push(hex(positionDigest(pieceDigests(values()))));
    expect(best()).toBe(values().indexOf(Math.max(...values())));
    expect(hex(digest())).toBe(digests.at(-1));
    if (position === growing.length - 1) growing.push(...sequence.slice(growing.length, growing.length + 1));
    return true;
  };
  costs.push(await engine.run({ tokens: growing, firstLogits, take, scope }));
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

test("nor does a shared beginning, whether it is being computed or was kept, with a window or without", async () => {
  const windowed = await openBytes(await tinyBytes({}, "gemma3"));
  const branches = fc.array(
    fc.record({ shared: fc.nat(tokens.length), own: fc.integer({ min: 1, max: 70 }), wanted: fc.nat(80) }),
    { minLength: 2, maxLength: 3 },
  );
  let reused = 0;
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...VARIANTS),
      fc.constantFrom(tinyFile, windowed),
      fc.integer({ min: 30, max: 320 }),
      branches,
      async (variant, file, batchRows, drawn) => {
        const [model, alone] = [
          await loadTiny({ file, backend: await variant.backend(2), batchRows }),
          await loadTiny({ file }),
        ];
        const jobs = drawn.map(({ shared, own, wanted }, index) => {
          const sequence = [...tokens.slice(0, shared), ...Array(own).fill(index)];
          return [sequence, { firstLogits: Math.max(0, sequence.length - 1 - wanted) }];
        });
        const expectedDigests = await Promise.all(jobs.map((job) => digestsOf(alone, ...job)));
        const costs = [];
        for (const _ of ["together", "again"]) {
          const shared = await Promise.all(
            jobs.map(([sequence, options]) => digestsOf(model, sequence, { ...options, scope: "one", costs })),
          );
          expect(shared).toEqual(expectedDigests);
        }
        reused += costs.reduce((sum, cost) => sum + cost.reused, 0);
        for (const each of [model, alone]) each.close();
      },
    ),
    { numRuns: Math.ceil(fc.readConfigureGlobal().numRuns / 4) },
  );
  expect(reused).toBeGreaterThan(0);
});

test("a beginning is computed once in a scope, and never for another", async () => {
  const model = await loadTiny();
  const costs = [];
  const run = (scope, sequence = tokens) => digestsOf(model, sequence, { firstLogits: 299, scope, costs });
  await Promise.all([run("a"), run("a"), run("a")]);
  for (const scope of ["b", undefined, "a"]) await run(scope);
  await run("a", tokens.with(130, 1));
  await run("a", tokens.with(0, 1));
  expect(costs.map(({ reused }) => reused)).toEqual([0, 256, 256, 0, 0, 256, 128, 0]);
  // Its later pages have the same tokens as the first sequence's, and other keys and values.
  expect(await run("a", tokens.with(0, 1))).toEqual(await run(undefined, tokens.with(0, 1)));
});

test("a broken seal drops the pages that were kept", async () => {
  const model = await loadTiny({ backend: withFlippedWeight(fastBackend) });
  await expect(digestsOf(model, tokens, { scope: "a" })).rejects.toMatchObject({ code: "seal-broken" });
  expect(model.engine.pagesInUse).toBe(0);
});

test("kept pages are bounded, and a sequence's first pages are the last to go", () => {
  const pool = new PagePool(2 ** 20);
  // A page of this cache takes just under a third of the least capacity.
  const cache = new PrefixCache(
    { caches: [{ heads: 160, headWidth: 1023, pool: 0 }], tensors: [], poolWindows: [2 ** 20] },
    [pool],
  );
  const prefixOf = (sequence) => ({ scope: "", tokens: sequence, tables: [new PageTable(pool)], keys: [] });
  for (const [sequence, end] of [
    [tokens, 300],
    [tokens.toReversed(), 64],
  ]) {
    const prefix = prefixOf(sequence);
    prefix.tables[0].cover(0, end);
    cache.keep(prefix, 0, end);
    prefix.tables[0].release();
    cache.retire(prefix);
    expect(pool.inUse).toBe(3);
  }
  expect(cache.lend(prefixOf(tokens), 0, 300)).toBe(128);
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

test("when a step has no room for every turn, they take turns", async () => {
  const { engine } = await loadTiny({ batchRows: 2 });
  const order = [];
  const job = (name, tokens = [1]) => ({
    tokens,
    firstLogits: 0,
    take: () => order.push(name) > 0 && tokens.push(1) < 6,
  });
  await Promise.all([..."abcd"].map((name) => engine.run(job(name))));
  expect(new Set(order.slice(0, 7)).size).toBe(4);
});
