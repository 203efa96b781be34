import { expect, test } from "vitest";
import { pieceDigests } from "../../src/contract/digest.ts";
import { cpuMissing, HOST_VARIANTS, VARIANTS } from "../support/backends.ts";
import { hex } from "../support/tiny.ts";
import { openWithSlot } from "./scenario.ts";

// Each property covers every variant that runs here, so this is where a missing addon shows.
test("the properties cover the cpu back end", ({ skip }) => {
  if (cpuMissing && !process.env.CI) skip(cpuMissing);
  expect(cpuMissing).toBeUndefined();
  expect(HOST_VARIANTS.map(({ label }) => label)).toContain("cpu ring portable");
});

test.each(VARIANTS)("$label is the back end and arithmetic that were asked for", async ({ label, backend }) => {
  const { name, arithmetic } = await backend(1);
  expect(label.split(" ").slice(0, 2)).toEqual([name, arithmetic]);
});

test.each(VARIANTS.filter(({ label }) => /avx|cuda.* direct$/.test(label)))(
  "$label hashes pieces of logits as Node does, at every length",
  async ({ backend }) => {
    for (const width of [1, 13, 14, 16, 1023, 1024, 1025, 2048, 17 * 1024 + 29]) {
      const machine = await openWithSlot(await backend(2), width);
      const digits = Int32Array.from({ length: 19 * width }, (_, index) => Math.imul(index + 1, 2654435761));
      const expected = Buffer.concat(
        Array.from({ length: 19 }, (_, row) => pieceDigests(digits.subarray(row * width, (row + 1) * width))),
      );
      machine.write(0, { digits, exponents: new Int32Array(19) });
      expect(hex(machine.digestPieces(0, 19))).toBe(hex(expected));
      machine.close();
    }
  },
);

test.each(VARIANTS.filter(({ label }) => /^cpu direct|cuda.* direct$/.test(label)))(
  "$label finds the first of a row's highest logits",
  async ({ backend }) => {
    const TOP = 2 ** 31 - 1;
    for (const width of [1, 31, 1024, 5 * 1024 + 29]) {
      const machine = await openWithSlot(await backend(2), width);
      const rows = [
        () => -TOP,
        (at) => at - width,
        (at) => (at % 700 === 20 ? TOP : TOP - 1),
        (at) => Math.imul(at + 1, 2654435761) >> 24,
      ].map((digitAt) => Array.from({ length: width }, (_, at) => digitAt(at)));
      machine.write(0, { digits: Int32Array.from(rows.flat()), exponents: new Int32Array(rows.length) });
      expect([...machine.bestTokens(0, rows.length)]).toEqual(rows.map((row) => row.indexOf(Math.max(...row))));
      machine.close();
    }
  },
);
