import { expect, test } from "vitest";
import { bytesOf } from "../../src/contract/digest.ts";
import { LIMITS } from "../../src/contract/limits.ts";
import { pack } from "../../src/contract/pack.ts";
import { readTextFile } from "../../src/model/checkpoint.ts";
import { prepareConversion } from "../../src/model/convert.ts";
import { decoderBlueprint } from "../../src/model/families/decoder.ts";
import { LLAMA } from "../../src/model/families/llama.ts";
import { memorySource, readLabel } from "../../src/model/file.ts";
import { decodeManifest } from "../../src/model/manifest.ts";
import { Safetensors } from "../../src/model/safetensors.ts";
import { checkpointOf, FILES, modelFileOf, safetensors } from "../model/support.ts";
import { step } from "../operations/scenario.ts";
import { tinyFile } from "../support/tiny.ts";
import { expectLimit } from "./support.ts";

const { manifest, label } = tinyFile;
const decode = (changes: object) => decodeManifest(pack({ ...manifest, ...changes }), "the manifest");
const withTensor = (tensor: object) => decode({ tensors: [...manifest.tensors, { name: "extra", ...tensor }] });
const matrix = (shape: object) => withTensor({ type: "matrix", rows: 1, width: 1, group: 32, exponent: 0, ...shape });

/** Each is of another width and is never read, which is the compiler's worst case. */
function planOf(steps: number) {
  const slices = Array.from({ length: steps - manifest.plan.length - 1 }, (_, at) =>
    step("slice", `s${at}`, ["wide"], { start: 0, width: 1 + at }),
  );
  return {
    plan: [step("constant", "wide", [], { vector: "wide" }), ...slices, ...manifest.plan],
    tensors: [...manifest.tensors, { type: "vector", name: "wide", width: LIMITS.rowWidth, exponent: 0 }],
  };
}

test.each<[string, number, (size: number) => unknown]>([
  ["context", LIMITS.positions, (context) => decode({ context })],
  ["rows", LIMITS.vocabulary, (rows) => matrix({ rows })],
  ["row width", LIMITS.rowWidth, (width) => matrix({ width })],
  ["last layer", LIMITS.layers - 1, (layer) => decode({ plan: manifest.plan.map((each) => ({ ...each, layer })) })],
  ["steps", LIMITS.planSteps, (steps) => decode(planOf(steps))],
  ["tokenizer", LIMITS.tokenizerBytes, (length) => withTensor({ type: "bytes", length })],
  ["template", LIMITS.templateBytes, (size) => decode({ template: new Uint8Array(size) })],
  ["special token", LIMITS.nameBytes, (size) => decode({ specialTokens: { eos_token: new Uint8Array(size) } })],
])("a manifest's %s", (_, limit, attempt) => expectLimit(limit, attempt, "bad-model"));

test("a manifest's bytes, in a model file and alone, as a proof has it", async () => {
  const tokens = Array.from({ length: 32_400 }, (_, at) => [
    `${at
      .toString(26)
      .replace(/\d/g, (digit) => "qrstuvwxyz"[digit])
      .padStart(1018, "_")}_token`,
    new Uint8Array(1024),
  ]);
  const padded = (size: number) =>
    pack({ ...manifest, specialTokens: Object.fromEntries(tokens), template: new Uint8Array(size) });
  const spare = LIMITS.manifestBytes - padded(2 ** 16).length + 2 ** 16;
  const manifests = [padded(spare), padded(spare + 1)];
  const of = (size: number) => manifests[size - LIMITS.manifestBytes];
  await expectLimit(LIMITS.manifestBytes, (size) => decodeManifest(of(size), "it"), "bad-model");
  const fileOf = (size: number) => memorySource(modelFileOf(new Uint8Array(), of(size), pack(label)));
  await expectLimit(LIMITS.manifestBytes, (size) => readLabel(fileOf(size), "it"), "bad-model");
});

const CONFIG = JSON.parse(`${FILES["config.json"]}`);

test.each([
  ["vocab_size", LIMITS.vocabulary, "bad-model"],
  ["hidden_size", LIMITS.rowWidth, "bad-model"],
  ["num_hidden_layers", LIMITS.layers, "bad-model"],
  ["intermediate_size", LIMITS.rowWidth / 2, "limit"],
])("%s in config.json", (key, limit, code) =>
  expectLimit(limit, (size) => decoderBlueprint(LLAMA.describe({ ...CONFIG, [key]: size }, "it"), "it"), code),
);

test("a longer context than the format's is cut down to it", () => {
  const contextOf = (size: number) => LLAMA.describe({ ...CONFIG, max_position_embeddings: size }, "it").context;
  expect([2 ** 20 - 1, 2 ** 20, 2 ** 20 + 1].map(contextOf)).toEqual([2 ** 20 - 1, 2 ** 20, 2 ** 20]);
});

test("a checkpoint's template", () =>
  expectLimit(
    LIMITS.templateBytes,
    (size) => prepareConversion(checkpointOf({ "chat_template.jinja": "x".repeat(size) })),
    "limit",
  ));

test("a checkpoint's tokenizer", () => {
  const checkpoint = (size: number) => ({ name: "tiny", open: async () => memorySource(new Uint8Array(size)) });
  return expectLimit(LIMITS.tokenizerBytes, (size) => readTextFile(checkpoint(size), "tokenizer.json"), "limit");
});

const openWeights = (files) => Safetensors.open(checkpointOf(files), (name) => name);

test("a safetensors header", () => {
  const fileOf = (size: number) =>
    Buffer.concat([
      bytesOf(BigUint64Array.of(BigInt(size))),
      Buffer.from(`{"__metadata__":{"a":"${"a".repeat(size - 25)}"}}`),
    ]);
  return expectLimit(100_000_000, (size) => openWeights({ "model.safetensors": fileOf(size) }), "local-limit");
});

test("the shards of a checkpoint", () => {
  const filesOf = (count: number) => {
    const names = Array.from({ length: count }, (_, at) => `${at}.safetensors`);
    const index = JSON.stringify({ weight_map: { ...names } });
    const shards = Object.fromEntries(names.map((name) => [name, safetensors({})]));
    return { ...shards, "model.safetensors": undefined, "model.safetensors.index.json": index };
  };
  return expectLimit(4096, (count) => openWeights(filesOf(count)), "local-limit");
});
