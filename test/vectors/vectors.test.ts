// The product against its own conformance vectors.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { pieceDigests, positionDigest } from "../../src/contract/digest.ts";
import { compile } from "../../src/contract/program.ts";
import { batchOf, PagePool, PageTable } from "../../src/engine/pages.ts";
import { Sampler } from "../../src/engine/sampler.ts";
import { logProbability } from "../../src/engine/weights.ts";
import { parsePolicy } from "../../src/evidence/policy.ts";
import { checkAll } from "../audit/check.ts";
import { VARIANTS } from "../support/backends.ts";
import { hex } from "../support/tiny.ts";
import { inProject, readCases } from "./support.ts";

test.each(VARIANTS)("the operations on $label", async ({ backend }) => {
  for (const { name, plan, tensors, tokens, output } of readCases("operations")) {
    const program = compile(
      plan,
      tensors.map(({ tensor }) => tensor),
    );
    const machine = await (await backend(2)).open(program);
    for (const [index, { bytes }] of tensors.entries()) machine.upload(index, 0, Buffer.from(bytes, "base64"));
    const tables = program.poolWindows.map((window) => new PageTable(new PagePool(window)));
    for (const table of tables) table.cover(0, tokens.length);
    await machine.run(
      0,
      plan.length,
      batchOf(tokens.map((token, position) => ({ token, position, tables })).reverse()),
    );
    const { digits, exponents } = machine.read(program.instructions.at(-1).output, 1);
    machine.close();
    expect({ digits: [...digits], exponent: exponents[0] }, name).toEqual(output);
  }
});

test("the sampler", () => {
  for (const { name, settings, seed, choice, prompt, output, ...expected } of readCases("sampler")) {
    const [logits, sampler] = [
      Int32Array.from(expected.logits),
      new Sampler(settings, { seed: BigInt(seed), choice }, prompt),
    ];
    for (const token of output) sampler.accept(token);
    const token = sampler.pick(logits);
    const digest = hex(positionDigest(pieceDigests(logits)));
    expect({ logits: [...logits], token, logProbability: logProbability(logits, token), digest }, name).toEqual(
      expected,
    );
  }
});

test.each(readCases("evidence"))("$name", async ({ name, trust, failures }) => {
  const { keys: trusted, revocations } = parsePolicy(trust.join("\n"), name);
  const results = await checkAll([readFileSync(inProject(`vectors/evidence/${name}.tly`))], { trusted, revocations });
  const found = results
    .filter(({ outcome }) => outcome !== "verified")
    .map(({ outcome, code, blame = null, position = null }) => JSON.stringify({ outcome, code, blame, position }));
  expect(results).not.toEqual([]);
  expect(new Set(found)).toEqual(new Set(failures.map((failure) => JSON.stringify(failure))));
});
