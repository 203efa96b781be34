import { describe, expect, test } from "vitest";
import { digest } from "../../src/contract/digest.ts";
import { leafHash, merkleRoot, pathRanges } from "../../src/contract/merkle.ts";
import { pack } from "../../src/contract/pack.ts";
import { OPERATIONS } from "../../src/contract/plan.ts";
import { encodeHead } from "../../src/evidence/envelope.ts";
import { encodeProof } from "../../src/evidence/proof.ts";
import { firstLeaves } from "../../src/model/id.ts";
import { check, refuted, shelfOf, undecided, VERIFIED } from "../audit/check.ts";
import { withFaultAt, withFlippedWeight } from "../support/faults.ts";
import { withLimits } from "../support/limits.ts";
import { fastBackend, hex, SIGNER, signerOf } from "../support/tiny.ts";
import { crossCheck, layout, openAt, resign, suite, traceOn } from "./support.ts";

const { plan } = suite.file.manifest;
const honest = await traceOn(fastBackend, suite, signerOf(2));
const judge = (proof) => check(encodeProof(proof), { shelf: shelfOf([]) });
const bad = (opening: string) =>
  refuted("bad-proof", new RegExp(`opening of ${opening}.*nothing is shown against the trace's signer`), "file");
const flip = (bytes, at) => Uint8Array.from(bytes).with(at, bytes.at(at) ^ 1);

/** Every field changed in turn; a long one at its ends and in its middle, and a path at each of its hashes. */
function* alterations(value, isPath = false) {
  if (typeof value === "number") return yield* value > 0 ? [value - 1, value + 1] : [1];
  if (value === null) return yield { data: new Uint8Array(), path: new Uint8Array() };
  if (value instanceof Uint8Array) {
    const step = isPath ? 32 * Math.ceil(value.length / 32 / 24) : Math.ceil(value.length / 4);
    for (let at = 0; at < value.length; at += step) yield flip(value, at);
    return yield* [flip(value, -1), value.subarray(0, -32), Buffer.concat([value, new Uint8Array(32)])];
  }
  if (Array.isArray(value))
    yield value.length > 0 ? value.slice(1) : [{ data: new Uint8Array(), path: new Uint8Array() }];
  for (const [key, item] of Object.entries(value)) {
    for (const altered of alterations(item, key === "path"))
      yield Array.isArray(value) ? value.with(key, altered) : { ...value, [key]: altered };
  }
}

// The first step of each operation at the start, and the last one past a window and in attention's second chunk.
const PLANTED = OPERATIONS.flatMap((op) => [
  { op, position: 0, step: plan.findIndex((step) => step.op === op) },
  { op, position: 271, step: plan.findLastIndex((step) => step.op === op) },
]).concat({ op: "attention", position: 230, step: plan.findIndex((step) => step.op === "attention") });

test.each(PLANTED)(
  "a flipped bit in $op at position $position is located, and proved",
  async ({ op, position, step }) => {
    const faulty = await traceOn(withFaultAt(fastBackend, position, step));
    const place = { position, layer: plan[step].layer, operation: op, step: plan[step].name };
    const ruling = await crossCheck(...(position === 0 ? [faulty, honest] : [honest, faulty]));
    expect(ruling).toMatchObject({ ...place, wrongSide: position === 0 ? "A" : "B" });

    const proof = await ruling.prove();
    const found = await judge(proof);
    expect(found).toMatchObject({ ...VERIFIED, kind: "proof", ...place, isTrusted: true });
    expect(hex(found.key)).toBe(hex(SIGNER.publicKey.bytes));
    for (const altered of alterations(proof))
      expect(await judge(altered)).toMatchObject({ outcome: "refuted", code: "bad-proof" });
    const { piece } = proof;
    expect(await judge(await openAt(honest, { position, step, piece }))).toMatchObject(
      refuted("no-fault", /nothing is shown/, "file"),
    );
  },
);

test("a wrong pick of the sampler is located, and proved", async () => {
  const place = { position: 250, step: layout.sampleStep, piece: 0 };
  const faulty = await resign(
    honest,
    {},
    (leaves) => (leaves[layout.indexOf(place)] = leaves[layout.indexOf({ ...place, position: 249 })]),
  );
  const ruling = await crossCheck(honest, faulty);
  expect(ruling).toMatchObject({ position: 250, layer: null, operation: "sample", wrongSide: "B" });
  expect(await judge(await ruling.prove())).toMatchObject({ ...VERIFIED, operation: "sample" });
  for (const position of [0, 228, 229, 250, 299])
    expect((await judge(await openAt(honest, { ...place, position }))).code).toBe("no-fault");
});

test("a proof about attention is judged up to a limit on its digits, and is undecided past that", async () => {
  const step = plan.findIndex(({ op }) => op === "attention");
  const proof = await (await crossCheck(honest, await traceOn(withFaultAt(fastBackend, 2, step)))).prove();
  const digits = 3 * layout.widthOf(step);
  withLimits({ proofDigits: digits });
  expect(await judge(proof)).toMatchObject(VERIFIED);
  withLimits({ proofDigits: digits - 1 });
  expect(await judge(proof)).toMatchObject(undecided("local-limit", /proofDigits/));
});

test("a flipped weight is located at its matrix", async () => {
  const ruling = await crossCheck(await traceOn(withFlippedWeight(fastBackend, 2, 0, 3)), honest);
  expect(ruling).toMatchObject({ position: 0, step: plan.filter(({ op }) => op === "linear")[2].name, wrongSide: "A" });
  expect(await judge(await ruling.prove())).toMatchObject(VERIFIED);
});

describe("more than one machine is faulty", () => {
  const early = withFaultAt(fastBackend, 3, 4);

  test("both sides, at one place or already before they part", async () => {
    const [a, b] = [await traceOn(early), await traceOn(withFaultAt(fastBackend, 3, 4, 0))];
    expect(await crossCheck(a, b)).toMatchObject({ position: 3, step: plan[4].name, wrongSide: "both" });
    const ruling = await crossCheck(a, await traceOn(withFaultAt(early, 100, 7)));
    expect(ruling).toMatchObject({ position: 3, step: plan[4].name, wrongSide: "both" });
    expect(await judge(await ruling.prove())).toMatchObject(VERIFIED);
  });

  test("the witness: nobody else is blamed", async () => {
    const late = await traceOn(withFaultAt(fastBackend, 100, 7));
    await expect(crossCheck(honest, late, { witness: early })).rejects.toMatchObject({ code: "backend-fault" });
  });
});

test("traces of different work are refused, by the field", async () => {
  const short = { ...suite.work, tokens: suite.work.tokens.slice(0, 3), prompt: 2 };
  const a = await traceOn(fastBackend, { ...suite, work: short });
  const others = {
    "tokens, from position 2": { tokens: short.tokens.with(2, 0) },
    choice: { choice: 0 },
    sampler: { sampler: { ...short.sampler, topK: 1 } },
  };
  for (const [field, change] of Object.entries(others)) {
    const b = await traceOn(fastBackend, { ...suite, work: { ...short, ...change } });
    await expect(crossCheck(a, b)).rejects.toMatchObject({
      code: "bad-input",
      message: expect.stringContaining(`differ in ${field}`),
    });
  }
  await expect(crossCheck(a, await resign(a, { model: new Uint8Array(32) }))).rejects.toThrow(/differ in model/);
});

describe("an honest trace cannot be blamed with the true openings of", async () => {
  const at = (name, position = 120, piece = 0) => openAt(honest, { position, step: layout.stepNamed(name), piece });
  const attention = await at("layer.0.attention");
  const linear = await at("layer.0.mlp.input");

  test("another position's input", async () => {
    expect(await judge({ ...linear, inputs: (await at("layer.0.mlp.input", 121)).inputs })).toMatchObject(
      bad("the input layer.0.mlp.norm"),
    );
  });

  test("other keys or values", async () => {
    const { inputs } = await at("layer.0.attention", 121);
    expect(await judge({ ...attention, inputs: attention.inputs.with(1, inputs[1]) })).toMatchObject(
      bad("the input layer.0.key.rope"),
    );
    expect(await judge({ ...attention, inputs: attention.inputs.with(2, attention.inputs[1]) })).toMatchObject(
      bad("the input layer.0.value"),
    );
  });

  test("another token", async () => {
    const work = pack({ ...suite.work, tokens: suite.work.tokens.with(120, 1) });
    expect(await judge({ ...(await at("embedding")), work })).toMatchObject(bad("the tokens"));
  });

  test("another position's or step's output", async () => {
    expect(await judge({ ...linear, output: (await at("layer.0.mlp.input", 121)).output })).toMatchObject(
      bad("the output"),
    );
    expect(await judge({ ...linear, step: layout.stepNamed("layer.1.mlp.input") })).toMatchObject(bad("the output"));
  });

  test("other weights or tables", async () => {
    expect(await judge({ ...linear, tensor: (await at("layer.1.mlp.input")).tensor })).toMatchObject(
      bad("the tensor layer.0.mlp.input.weight"),
    );
    expect(await judge({ ...(await at("layer.0.mlp")), tensor: (await at("logits")).tensor })).toMatchObject(
      bad("the tensor gelu"),
    );
  });

  test("another plan", async () => {
    const data = pack({
      ...suite.file.manifest,
      plan: plan.map((step) => (step.op === "attention" ? { ...step, window: 99 } : step)),
    });
    expect(await judge({ ...attention, manifest: { ...attention.manifest, data } })).toMatchObject(bad("the plan"));
  });
});

test("weights that break the loader's bounds prove nothing, even under the trace's own model id", async () => {
  const proof = await openAt(honest, { position: 0, step: layout.stepNamed("layer.0.mlp"), piece: 0 });
  const { tensors } = suite.file.manifest;
  const index = firstLeaves(tensors)[tensors.findIndex(({ name }) => name === "gelu")];
  const data = Uint8Array.from(proof.tensor.data).with(3, 0x7f);
  const leaves = (await suite.file.read(() => {})).leaves.with(index, leafHash(data));
  const pathOf = (leaf) =>
    Buffer.concat(pathRanges([0, leaves.length], [leaf]).map((range) => merkleRoot(leaves, range)));
  const trace = encodeHead((await resign(honest, { model: digest("model", merkleRoot(leaves)) })).envelope);
  const forged = {
    ...proof,
    trace,
    manifest: { ...proof.manifest, path: pathOf(0) },
    tensor: { data, path: pathOf(index) },
  };
  expect(await judge(forged)).toMatchObject(bad("the tensor gelu fails .*out of a curve's bounds"));
});

test("a proof under a later contract is undecided", async () => {
  const proof = await openAt(honest, { position: 0, step: 0, piece: 0 });
  const trace = encodeHead((await resign(honest, { contract: 2, more: 1 })).envelope);
  expect(await judge({ ...proof, trace })).toMatchObject(undecided("newer-format", /contract version 2/));
});
