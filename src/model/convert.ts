import { bytesOf } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { CONTRACT_VERSION } from "../contract/limits.ts";
import type { Constant, Step } from "../contract/plan.ts";
import type { Tensor } from "../contract/tensor.ts";
import { mapAhead } from "./ahead.ts";
import { type Blueprint, constantOf, type Draft, type MatrixKind, type Source } from "./blueprint.ts";
import { type Checkpoint, describeFile, missingFile, readSettings } from "./checkpoint.ts";
import { type Conversation, readConversation } from "./conversation.ts";
import { decoderBlueprint } from "./families/decoder.ts";
import { chooseImporter, textConfig, textTensorName } from "./families/index.ts";
import { ModelWriter } from "./file.ts";
import type { Label, Origin } from "./manifest.ts";
import { narrowReals } from "./real.ts";
import { columnSizes, importanceOf } from "./recipes/columns.ts";
import { RECIPES } from "./recipes/index.ts";
import { type Coder, quantise } from "./recipes/rows.ts";
import { rowRuns, Safetensors, sameWeights, type Weights } from "./safetensors.ts";

/** A checkpoint whose configuration, text files and shapes are sound, and so is ready to convert. */
export interface Conversion {
  importer: string;
  blueprint: Blueprint;
  conversation: Conversation;
  /** For each draft, its sources. */
  parts: Part[][];
}

/** Unless an importer is named, the checkpoint's configuration picks one. */
export async function prepareConversion(checkpoint: Checkpoint, importerName?: string): Promise<Conversion> {
  const whole = await readSettings(checkpoint, "config.json");
  if (!whole) throw missingFile(checkpoint, "config.json");
  const what = describeFile(checkpoint, "config.json");
  const config = textConfig(whole, what);
  const importer = chooseImporter(config, what, importerName);
  const blueprint = decoderBlueprint(importer.describe(config, what), what);
  const conversation = await readConversation(checkpoint, config);
  const { plan, parts } = await findWeights(checkpoint, blueprint);
  return { importer: importer.name, blueprint: { ...blueprint, plan }, conversation, parts };
}

/** Writes the model file, holding only a few rows at a time. `progress` counts bytes of the checkpoint's tensors. */
export async function convert(
  { importer, blueprint, conversation, parts }: Conversion,
  origin: Omit<Origin, "importer">,
  append: (bytes: Uint8Array) => Promise<void>,
  progress?: (done: number, total: number) => void,
): Promise<Label> {
  const total = parts.flat().reduce((sum, { rows, rowBytes }) => sum + rows * rowBytes, 0);
  let done = 0;
  const advance = (bytes: number): void => {
    done += bytes;
    progress?.(done, total);
  };
  advance(0);
  const writer = await ModelWriter.start(append);
  const { plan, drafts, context } = blueprint;
  const coders = RECIPES.get(origin.recipe) as Record<MatrixKind, Coder>;
  for (const [index, draft] of drafts.entries()) {
    writer.endTensor(await writeTensor(writer, draft, parts[index], coders, advance));
  }
  const { tokenizer, ...text } = conversation;
  await writer.write(tokenizer);
  writer.endTensor({ type: "bytes", name: "tokenizer", length: tokenizer.length });
  const fields = { contract: CONTRACT_VERSION, plan, context, tokenizer: "tokenizer", ...text } as const;
  return writer.finish(fields, { ...origin, importer });
}

type Part = Weights & { offset: number; factor: number };

/** Each draft's sources, and the plan with its factors. Every tensor of the checkpoint must be accounted for. */
async function findWeights(checkpoint: Checkpoint, blueprint: Blueprint): Promise<{ plan: Step[]; parts: Part[][] }> {
  const { drafts, factors, repeats, ignored } = blueprint;
  const tensors = await Safetensors.open(checkpoint, textTensorName);
  // Of two tied tensors, a checkpoint may keep either.
  const standIn = (name: string): string | undefined =>
    [...repeats].find(([repeat, source]) => source.name === name && tensors.has(repeat))?.[0];
  const take = ({ name, shape, offset = 0, factor = 1 }: Source): Part => ({
    ...tensors.take(tensors.has(name) ? name : (standIn(name) ?? name), shape),
    offset,
    factor,
  });
  const parts = drafts.map((draft) => (draft.kind === "table" ? [] : draft.sources.map(take)));
  for (const [name, source] of repeats) {
    if (!tensors.has(name) || (await sameWeights(take({ ...source, name }), take(source)))) continue;
    const fault = `config.json ties ${name} to ${source.name}, but they differ; set tie_word_embeddings to false`;
    throw new TallystickError("bad-model", `${checkpoint.name}: ${fault}`);
  }
  const plan: Step[] = [];
  for (const step of blueprint.plan) {
    const source = factors.get(step.name);
    plan.push(step.op === "scale" && source ? { ...step, factor: await readFactor(take(source), checkpoint) } : step);
  }
  tensors.refuseUnused(ignored);
  return { plan, parts };
}

async function readFactor({ name, read }: Weights, checkpoint: Checkpoint): Promise<Constant> {
  const [factor] = await read(0, 1);
  if (factor > 0) return constantOf(factor);
  throw new TallystickError(
    "unsupported",
    `${name} in ${checkpoint.name} is ${factor}, and only positive factors are supported`,
  );
}

async function writeTensor(
  writer: ModelWriter,
  draft: Draft,
  parts: Part[],
  coders: Record<MatrixKind, Coder>,
  advance: (bytes: number) => void,
): Promise<Tensor> {
  if (draft.kind === "table") {
    await writer.write(draft.bytes);
    return draft.tensor;
  }
  const { name } = draft;
  if (draft.kind === "vector") {
    const numbers: number[] = [];
    for (const part of parts) {
      for (const number of await part.read(0, 1)) numbers.push((number + part.offset) * part.factor);
      advance(part.rowBytes);
    }
    const { digits, exponent } = narrowReals(numbers, 32);
    await writer.write(bytesOf(digits));
    return { type: "vector", name, width: digits.length, exponent };
  }
  const coder = coders[draft.kind];
  let exponent = -1024;
  for (const part of parts) {
    const importance = importanceOf(await columnSizes(part), draft.kind === "embedding");
    for await (const [[, rows], numbers] of mapAhead(rowRuns(part), 2, (run) => part.read(...run))) {
      const records = quantise(coder, numbers, importance, part.factor);
      exponent = Math.max(exponent, records.exponent);
      await writer.write(records.bytes);
      advance(rows * part.rowBytes);
    }
  }
  const rows = parts.reduce((sum, part) => sum + part.rows, 0);
  return { type: "matrix", name, rows, ...coder.coding(parts[0].width), exponent };
}
