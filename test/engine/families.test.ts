import { describe, expect, test } from "vitest";
import { converted, filesOf, openModel } from "../model/support.ts";
import { VARIANTS } from "../support/backends.ts";
import { loadTiny, turnOn } from "../support/tiny.ts";

const FAMILIES = ["llama3", "mistral", "qwen2", "qwen3", "gemma3", "gemma4-12b", "gemma4-e2b"];
/** Past the window, and into a second page. */
const REQUEST = { prompt: Array.from({ length: 66 }, (_, index) => 3 * index), max_tokens: 4, temperature: 1, seed: 1 };

describe.each(FAMILIES.flatMap((family) => ["q8/1", "q4/1"].map((recipe) => [family, recipe])))(
  "%s in %s",
  (family, recipe) => {
    test("has the same bytes on every back end", async () => {
      const file = await openModel(await converted(filesOf(family), recipe));
      const { logitsDigest } = await turnOn(await loadTiny({ file }), REQUEST);
      for (const { label, backend } of VARIANTS) {
        const model = await loadTiny({ file, backend: await backend(2) });
        expect((await turnOn(model, REQUEST).finally(model.close)).logitsDigest, label).toEqual(logitsDigest);
      }
    });
  },
);

test("where every layer slides, memory stays flat as the context grows", async () => {
  const { engine } = await loadTiny({ file: await openModel(await converted(filesOf("mistral"))), batchRows: 16 });
  const pages = [];
  await engine.run({ tokens: new Array(1024).fill(1), firstLogits: 0, take: () => pages.push(engine.pagesInUse) > 0 });
  expect([pages.length, Math.max(...pages)]).toEqual([1024, 2]);
});
