import { bytesOf } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { CONTRACT_VERSION } from "../contract/limits.ts";
import type { Tensor } from "../contract/tensor.ts";
import { mapAhead } from "./ahead.ts";
import type { Blueprint, Draft, Importer, Source } from "./blueprint.ts";
import { type Checkpoint, describeFile, missingFile, readSettings, type Settings } from "./checkpoint.ts";
import { columnSizes, importanceOf } from "./columns.ts";
import { type Conversation, readConversation } from "./conversation.ts";
import { ModelWriter } from "./file.ts";
import { LLAMA } from "./llama.ts";
import type { Label, Origin } from "./manifest.ts";
import { groupOf, quantise } from "./q8.ts";
import { narrowReals } from "./real.ts";
import { rowRuns, Safetensors, sameWeights, type Weights } from "./safetensors.ts";

/** Both lists only grow, since a receipt names the version to rebuild with. Later versions come first. */
export const RECIPES = ["q8/1"];
export const IMPORTERS: Importer[] = [LLAMA];

/** The latest version of the recipe that a user named. */
export function recipeNamed(name: string): string {
  const family = (recipe: string): string => recipe.split("/")[0];
  const recipe = RECIPES.find((recipe) => family(recipe) === name);
  if (recipe) return recipe;
  const known = [...new Set(RECIPES.map(family))].join(", ");
  throw new TallystickError("bad-input", `there is no recipe "${name}"; this release has: ${known}`);
}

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
  const config = await readSettings(checkpoint, "config.json");
  if (!config) throw missingFile(checkpoint, "config.json");
  const what = describeFile(checkpoint, "config.json");
  const importer = chooseImporter(config, what, importerName);
  const blueprint = importer.blueprint(config, what);
  const conversation = await readConversation(checkpoint, config);
  return { importer: importer.name, blueprint, conversation, parts: await findWeights(checkpoint, blueprint) };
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
  for (const [index, draft] of drafts.entries()) {
    writer.endTensor(await writeTensor(writer, draft, parts[index], advance));
  }
  const { tokenizer, ...text } = conversation;
  await writer.write(tokenizer);
  writer.endTensor({ type: "bytes", name: "tokenizer", length: tokenizer.length });
  const fields = { contract: CONTRACT_VERSION, plan, context, tokenizer: "tokenizer", ...text } as const;
  return writer.finish(fields, { ...origin, importer });
}

function chooseImporter(config: Settings, what: string, name?: string): Importer {
  const candidates = IMPORTERS.filter((importer) => name === undefined || importer.name === name);
  const importer = candidates.find(({ modelType }) => modelType === config.model_type);
  if (!importer) {
    const type = JSON.stringify(config.model_type) ?? "missing";
    const known = candidates.map(({ modelType }) => modelType).join(", ");
    throw new TallystickError("unsupported", `${what}: model_type is ${type}; these are supported: ${known}`);
  }
  if ((config.quantization_config ?? null) !== null) {
    throw new TallystickError("unsupported", `${what} has a quantization_config; convert the unquantised checkpoint`);
  }
  return importer;
}

type Part = Weights & { factor: number };

/** For each draft, its sources. Every tensor of the checkpoint must be accounted for. */
async function findWeights(checkpoint: Checkpoint, { drafts, repeats, ignored }: Blueprint): Promise<Part[][]> {
  const tensors = await Safetensors.open(checkpoint);
  // Of two tied tensors, a checkpoint may keep either.
  const standIn = (name: string): string | undefined =>
    [...repeats].find(([repeat, source]) => source.name === name && tensors.has(repeat))?.[0];
  const take = ({ name, shape, factor = 1 }: Source): Part => ({
    ...tensors.take(tensors.has(name) ? name : (standIn(name) ?? name), shape),
    factor,
  });
  const parts = drafts.map((draft) => (draft.kind === "table" ? [] : draft.sources.map(take)));
  for (const [name, source] of repeats) {
    if (!tensors.has(name) || (await sameWeights(take({ ...source, name }), take(source)))) continue;
    const fault = `config.json ties ${name} to ${source.name}, but they differ; set tie_word_embeddings to false`;
    throw new TallystickError("bad-model", `${checkpoint.name}: ${fault}`);
  }
  tensors.refuseUnused(ignored);
  return parts;
}

async function writeTensor(
  writer: ModelWriter,
  draft: Draft,
  parts: Part[],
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
      for (const number of await part.read(0, 1)) numbers.push(number * part.factor);
      advance(part.rowBytes);
    }
    const { digits, exponent } = narrowReals(numbers, 32);
    await writer.write(bytesOf(digits));
    return { type: "vector", name, width: digits.length, exponent };
  }
  let exponent = -1024;
  for (const part of parts) {
    const importance = importanceOf(await columnSizes(part), draft.kind === "embedding");
    for await (const [[, rows], numbers] of mapAhead(rowRuns(part), 2, (run) => part.read(...run))) {
      const records = quantise(numbers, importance, part.factor);
      exponent = Math.max(exponent, records.exponent);
      await writer.write(records.bytes);
      advance(rows * part.rowBytes);
    }
  }
  const rows = parts.reduce((sum, part) => sum + part.rows, 0);
  const { width } = parts[0];
  return { type: "matrix", name, rows, width, group: groupOf(width), exponent };
}
