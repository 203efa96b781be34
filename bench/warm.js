// Times one loaded model, after a warm-up: for models whose loading would swamp the command line's benchmark.
// Hashing, the seal, signing and storing are all on.
import { Command } from "commander";
import { replay } from "../dist/audit/verify/replay.js";
import { totalBytes } from "../dist/contract/tensor.js";
import { decodeEnvelope } from "../dist/evidence/envelope.js";
import { decodeStatement } from "../dist/evidence/statement.js";
import { openTranscript } from "../dist/evidence/transcript.js";
import { openModel } from "../dist/library/index.js";
import { home } from "./support.js";

const command = new Command("node bench/warm.js")
  .argument("<model>", "a converted file")
  .option("--backend <name>", "as for tallystick run", "auto")
  .option("--prompt <n>", "tokens to prefill", Number, 1024)
  .option("--output <n>", "tokens to decode and to replay", Number, 256)
  .option("--bandwidth <gb>", "the memory's GB/s, to compare decoding with", Number)
  .parse();
const options = command.opts();

const model = await openModel(command.args[0], {
  home,
  backend: options.backend,
  speculation: false,
  prefixCacheMiB: 0,
  onNotice: console.error,
});
const { backend, origin } = model.loaded;

const speed = (tokens, durationMs) => Math.round((10_000 * tokens) / durationMs) / 10;

function turn(promptTokens, sampler) {
  const prompt = Array.from({ length: promptTokens }, (_, index) => (index * 7919) % 256);
  return model.run({ prompt, max_tokens: options.output + 1, ignore_eos: true, ...sampler });
}

async function decodeAndReplay(sampler) {
  const { timings, receipt } = await turn(1, sampler);
  const { payload, attachment } = decodeEnvelope(receipt);
  const statement = decodeStatement(payload);
  const startedMs = performance.now();
  await replay(model.loaded, statement, openTranscript(attachment, statement, 0));
  return {
    decode: speed(options.output, timings.decodeMs),
    replay: speed(options.output + 1, performance.now() - startedMs),
  };
}

async function round() {
  const { prefillMs, decodeMs } = (await turn(options.prompt, { temperature: 0 })).timings;
  return {
    prefill: speed(options.prompt, prefillMs),
    decodeAfterPrompt: speed(options.output, decodeMs),
    ...(await decodeAndReplay({ temperature: 0 })),
    sampled: await decodeAndReplay({ temperature: 1, top_k: 64, top_p: 0.95, seed: 1 }),
  };
}

await round();
const speeds = await round();
const gigabytes = totalBytes(model.file.program.tensors) / 1e9;
const shareOfBandwidth = options.bandwidth && Number(((speeds.decode * gigabytes) / options.bandwidth).toFixed(3));
const about = { backend: `${backend.name} (${backend.detail})`, recipe: origin.recipe, gigabytes };
console.log(JSON.stringify({ ...about, ...speeds, shareOfBandwidth }));
await model.close();
