// Model files and checkpoints. Whatever loads must also run, and alike on every back end.
import * as v from "valibot";
import { expect, test } from "vitest";
import { loadMachine } from "../../src/audit/model.ts";
import { bytesOf } from "../../src/contract/digest.ts";
import { pack } from "../../src/contract/pack.ts";
import { stepSchema } from "../../src/contract/plan.ts";
import { compile } from "../../src/contract/program.ts";
import { tensorBytes, tensorSchema, totalBytes } from "../../src/contract/tensor.ts";
import { Forward } from "../../src/engine/forward.ts";
import { PagePool, PageTable } from "../../src/engine/pages.ts";
import { converted, filesOf, modelFileOf, openModel, sharded } from "../model/support.ts";
import { HOST_VARIANTS } from "../support/backends.ts";
import { fastBackend, hex, loadTiny, turnOn } from "../support/tiny.ts";
import { mutateBytes, mutateJson, mutateTree } from "./mutate.ts";
import { attempt, fuzz, REFUSED } from "./property.ts";

const MODEL_FAULTS = ["bad-model", "newer-format"];
const CHECKPOINT_FAULTS = ["bad-model", "unsupported", "limit"];
const BACKENDS = [fastBackend, await HOST_VARIANTS[0].backend(1)];

/** Some rows only fill the caches, as a prompt's do. */
async function logitsOn(backend, file): Promise<string[]> {
  const { machine } = await loadMachine(file, backend);
  try {
    const tables = file.program.poolWindows.map((window) => new PageTable(new PagePool(window)));
    for (const table of tables) table.cover(0, 4);
    const rows = [0, 1, 2, 3].map((position) => ({ token: (97 * position) % file.vocabulary, position, tables }));
    const computed = await new Forward(file.program, machine).pass(rows.slice(2), rows.slice(0, 2));
    return computed.map(({ values }) => hex(bytesOf(values())));
  } finally {
    machine.close();
  }
}

async function expectAlike(file): Promise<void> {
  expect(await logitsOn(BACKENDS[0], file)).toEqual(await logitsOn(BACKENDS[1], file));
}

async function sampleOf(family: string, recipe: string) {
  const bytes = await converted(filesOf(family), recipe);
  const { manifest, label } = await openModel(bytes);
  const startOf = (index: number) => 12 + totalBytes(manifest.tensors.slice(0, index));
  const contents = new Map(
    manifest.tensors.map(({ name }, at) => [name, bytes.subarray(startOf(at), startOf(at + 1))]),
  );
  return { bytes, manifest, label, contents };
}

const MODELS = [await sampleOf("qwen2", "q8/1"), await sampleOf("gemma4-e2b", "q4/1")];

/** With the id that its bytes have, so that it gets past the loader's hash. */
async function relabelled(tensors: Uint8Array, manifest: Uint8Array, label) {
  const { id } = await (await openModel(modelFileOf(tensors, manifest, pack(label)))).read(() => {});
  return openModel(modelFileOf(tensors, manifest, pack({ ...label, id })));
}

test("a damaged model file never loads", () =>
  fuzz(2, MODELS, async ({ bytes }, list) => {
    const changed = mutateBytes(bytes, list);
    const loaded = await attempt(MODEL_FAULTS, async () => loadMachine(await openModel(changed), fastBackend));
    if (loaded === REFUSED) return;
    loaded.machine.close();
    expect(changed.equals(bytes)).toBe(true);
  }));

test("a model with another manifest or label is refused, or runs alike", () =>
  fuzz(3, MODELS, async ({ manifest, label, contents }, list) => {
    const changed = { manifest, label, ...mutateTree({ manifest, label }, list) };
    // Tensors follow their descriptions, so that another shape gets past the check of the file's length.
    const described = v.safeParse(v.array(tensorSchema), changed.manifest?.tensors);
    const tensors = described.success && totalBytes(described.output) < 2 ** 23 ? described.output : manifest.tensors;
    const bytes = Buffer.concat(
      tensors.map((tensor) => Buffer.alloc(tensorBytes(tensor), contents.get(tensor.name) ?? 0)),
    );
    const file = await attempt(MODEL_FAULTS, () => relabelled(bytes, pack(changed.manifest), changed.label));
    if (file !== REFUSED) await expectAlike(file);
  }));

test("a model with other weights or tables is refused, or runs alike", () =>
  fuzz(1, MODELS, async ({ manifest, label, contents }, list) => {
    const changed = [...contents.values()].map((bytes, at) =>
      (list[0].choice >> (at % 28)) % 8 === 0 ? Buffer.concat([mutateBytes(bytes, list)], bytes.length) : bytes,
    );
    const file = await attempt(MODEL_FAULTS, () => relabelled(Buffer.concat(changed), pack(manifest), label));
    if (file !== REFUSED) await expectAlike(file);
  }));

test("a plan that is wired in another way is refused, or runs alike", () =>
  fuzz(5, MODELS, async ({ manifest, label, contents }, list) => {
    // Only steps that pass their schema, so that it is the compiler which decides.
    const plan = mutateTree(manifest.plan, list).filter((step) => v.is(stepSchema, step));
    if ((await attempt(["bad-model"], () => compile(plan, manifest.tensors))) === REFUSED) return;
    const bytes = Buffer.concat([...contents.values()]);
    const file = await attempt(MODEL_FAULTS, () => relabelled(bytes, pack({ ...manifest, plan }), label));
    if (file !== REFUSED) await expectAlike(file);
  }));

const FAMILIES = ["llama3", "mistral", "qwen2", "qwen3", "gemma3", "gemma4-12b", "gemma4-e2b"].map(filesOf);

async function expectConvertedAlike(files) {
  const bytes = await attempt(CHECKPOINT_FAULTS, () => converted(files));
  const file = bytes === REFUSED ? undefined : await openModel(bytes);
  if (file) await expectAlike(file);
  return file;
}

const CONFIGS = FAMILIES.flatMap((files) =>
  ["config.json", "config.as-saved.json"].map((name) => [files, files[name]]),
);

test("a checkpoint with another config.json is refused, or runs alike", () =>
  fuzz(2, CONFIGS, ([files, config], list) =>
    expectConvertedAlike({ ...files, "config.json": mutateJson(config, list) }),
  ));

test("so is one with another header of its weights, or another index of its shards", () =>
  fuzz(1, ["header", "bytes", "index"], (part, list) => {
    const [index, weights] = ["model.safetensors.index.json", FAMILIES[0]["model.safetensors"]];
    if (part === "index") return expectConvertedAlike({ ...sharded(2), [index]: mutateJson(sharded(2)[index], list) });
    if (part === "bytes") return expectConvertedAlike({ "model.safetensors": mutateBytes(weights, list) });
    const end = 8 + weights.readUInt32LE(0);
    const header = mutateJson(weights.subarray(8, end), list);
    const changed = Buffer.concat([bytesOf(BigUint64Array.of(BigInt(header.length))), header, weights.subarray(end)]);
    return expectConvertedAlike({ "model.safetensors": changed });
  }));

test("one with other text files is refused, or answers", () =>
  fuzz(1, ["tokenizer.json", "tokenizer_config.json", "generation_config.json"], async (name, list) => {
    const file = await expectConvertedAlike({ [name]: mutateJson(FAMILIES[0][name], list) });
    const model = file ? await attempt(["bad-model", "unsupported"], () => loadTiny({ file })) : REFUSED;
    if (model === REFUSED) return;
    const turn = await attempt(["bad-model", "bad-input", "limit"], () => turnOn(model, { max_tokens: 1 }));
    model.close();
    if (turn !== REFUSED) expect(turn.outputTokens).toHaveLength(1);
  }));
