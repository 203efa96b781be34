import { bytesOf } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { CONTRACT_VERSION } from "../contract/limits.ts";
import type { Constant, Step } from "../contract/plan.ts";
import type { Tensor } from "../contract/tensor.ts";
import { mapAhead } from "./ahead.ts";
import { balance, multiplied, type Part } from "./balance.ts";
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
  /** Each tensor's sources, by its name. */
  parts: Map<string, Part[]>;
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
  const total = [...parts.values()].flat().reduce((sum, { rows, rowBytes }) => sum + rows * rowBytes, 0);
  let done = 0;
  const advance = (bytes: number): void => {
    done += bytes;
    progress?.(done, total);
  };
  advance(0);
  const writer = await ModelWriter.start(append);
  const { plan, drafts, context } = blueprint;
  const coders = RECIPES.get(origin.recipe) as Record<MatrixKind, Coder>;
  const partsOf = (name: string): Part[] => parts.get(name) ?? [];
  const multipliersOf = balance(plan, partsOf);
  const writeDraft = async (draft: Draft): Promise<Tensor> => {
    if (draft.kind === "table") return writer.write(draft.bytes).then(() => draft.tensor);
    const { name, kind } = draft;
    const job = { writer, name, parts: partsOf(name), multipliers: await multipliersOf(name), advance };
    return kind === "vector" ? writeVector(job) : writeMatrix(job, coders[kind], kind === "embedding");
  };
  for (const draft of drafts) writer.endTensor(await writeDraft(draft));
  const { tokenizer, ...text } = conversation;
  await writer.write(tokenizer);
  writer.endTensor({ type: "bytes", name: "tokenizer", length: tokenizer.length });
  const fields = { contract: CONTRACT_VERSION, plan, context, tokenizer: "tokenizer", ...text } as const;
  return writer.finish(fields, { ...origin, importer });
}

/** Each draft's sources, and the plan with its factors. Every tensor of the checkpoint must be accounted for. */
async function findWeights(
  checkpoint: Checkpoint,
  blueprint: Blueprint,
): Promise<{ plan: Step[]; parts: Map<string, Part[]> }> {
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
  const parts = new Map(
    drafts.flatMap((draft) => (draft.kind === "table" ? [] : [[draft.name, draft.sources.map(take)] as const])),
  );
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

interface TensorJob {
  writer: ModelWriter;
  name: string;
  parts: Part[];
  multipliers?: Float64Array;
  advance(bytes: number): void;
}

async function writeVector({ writer, name, parts, multipliers, advance }: TensorJob): Promise<Tensor> {
  const numbers: number[] = [];
  for (const { read, offset, factor, rowBytes } of parts) {
    for (const [column, number] of (await read(0, 1)).entries()) {
      numbers.push((number + offset) * factor * (multipliers?.[column] ?? 1));
    }
    advance(rowBytes);
  }
  const { digits, exponent } = narrowReals(numbers, 32);
  await writer.write(bytesOf(digits));
  return { type: "vector", name, width: digits.length, exponent };
}

async function writeMatrix(job: TensorJob, coder: Coder, isEmbedding: boolean): Promise<Tensor> {
  const { writer, name, parts, multipliers, advance } = job;
  let exponent = -1024;
  for (const part of parts.map((part) => multiplied(part, multipliers))) {
    const importance = importanceOf(await columnSizes(part), isEmbedding);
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
