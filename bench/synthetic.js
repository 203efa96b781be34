// Writes a model with a real shape and seeded noise for weights, far faster than a conversion could.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { bytesOf } from "../dist/contract/digest.js";
import { CONTRACT_VERSION } from "../dist/contract/limits.js";
import { rowBytes } from "../dist/contract/tensor.js";
import { writeAtomically } from "../dist/host/files.js";
import { folderCheckpoint } from "../dist/host/folder.js";
import { readConversation } from "../dist/model/conversation.js";
import { decoderBlueprint } from "../dist/model/families/decoder.js";
import { chooseImporter } from "../dist/model/families/index.js";
import { ModelWriter } from "../dist/model/file.js";
import { RECIPES, recipeNamed } from "../dist/model/recipes/index.js";

const command = new Command("node bench/synthetic.js")
  .argument("<config>", "a config.json, such as those in bench/shapes")
  .argument("<out>", "the model file to write")
  .option("--recipe <name>", "q8 or q4", "q8")
  .option("--layers <n>", "fewer layers than the configuration has", Number)
  .parse();
const [[configPath, out], options] = [command.args, command.opts()];

let state = 1;
function random() {
  state = (state * 48_271) % 2_147_483_647;
  return state;
}

const NOISE = Uint8Array.from({ length: 2 ** 22 }, random);
const RUN_ROWS = 1024;

/** Its weights have a size of about 1 / √width, so values keep theirs from layer to layer. */
async function writeMatrix(writer, name, rows, coding) {
  const [size, groups] = [rowBytes(coding), Math.ceil(coding.width / coding.group)];
  const widthBits = Math.ceil(Math.log2(coding.width));
  const exponent = -20 - (widthBits >> 1);
  const head = bytesOf(
    Int16Array.from([exponent, ...Array.from({ length: groups }, () => 12_000 + (random() % 8000))]),
  );
  const run = new Uint8Array(RUN_ROWS * size);
  for (let done = 0; done < rows; done += RUN_ROWS) {
    const count = Math.min(RUN_ROWS, rows - done);
    for (let row = 0; row < count; row++) {
      const start = random() % (NOISE.length - size);
      run.set(NOISE.subarray(start, start + size), row * size);
      run.set(head, row * size);
    }
    await writer.write(run.subarray(0, count * size));
  }
  return { type: "matrix", name, rows, ...coding, exponent: exponent + widthBits + 6 };
}

async function writeDraft(writer, { kind, name, sources, tensor, bytes }, coders) {
  if (kind === "table") return writer.write(bytes).then(() => tensor);
  const count = sources.reduce((sum, { shape }) => sum + shape[0], 0);
  if (kind !== "vector") return writeMatrix(writer, name, count, coders[kind].coding(sources[0].shape[1]));
  await writer.write(bytesOf(Int32Array.from({ length: count }, () => 2 ** 29 + (random() >> 2))));
  return { type: "vector", name, width: count, exponent: -30 + Math.round(Math.log2(sources[0].factor ?? 1)) };
}

const config = JSON.parse(readFileSync(configPath, "utf8"));
config.num_hidden_layers = options.layers ?? config.num_hidden_layers;
const importer = chooseImporter(config, configPath);
const { plan, drafts, context } = decoderBlueprint(importer.describe(config, configPath), configPath);
const recipe = recipeNamed(options.recipe);
const fixture = fileURLToPath(new URL("../test/fixtures/llama3", import.meta.url));
const { tokenizer, ...text } = await readConversation(folderCheckpoint(fixture), {});

await writeAtomically(out, async (append) => {
  const writer = await ModelWriter.start(append);
  for (const draft of drafts) writer.endTensor(await writeDraft(writer, draft, RECIPES.get(recipe)));
  await writer.write(tokenizer);
  writer.endTensor({ type: "bytes", name: "tokenizer", length: tokenizer.length });
  const fields = { contract: CONTRACT_VERSION, plan, context, tokenizer: "tokenizer", ...text };
  await writer.finish(fields, { repository: null, commit: null, recipe, importer: importer.name });
});
