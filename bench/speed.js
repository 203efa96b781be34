// Prefill, plain decode and replay through the command line, with hashing, the seal and signing on; beside llama.cpp.
import { spawn } from "node:child_process";
import { callJson, llamaBench, medians, modelFile, report, suite, write } from "./support.js";

const options = suite("speed")
  .option("--backend <name>", "as for tallystick run", "auto")
  .option("--arithmetic <name>", "as for tallystick run", "direct")
  .option("--prompt <n>", "tokens to prefill", Number, 512)
  .option("--output <n>", "tokens to decode", Number, 128)
  .option("--depth <n>", "tokens before the first decoded one", Number, 1)
  .option("--wllama <folder>", "the package @wllama/wllama, to time in Chromium in place of llama-bench")
  .option("--rivals <n>", "other processes that each keep a core busy meanwhile", Number, 0)
  .parse()
  .opts();
const { prompt, output, depth } = options;
const common = [
  "--model",
  modelFile(options.model),
  "--backend",
  options.backend,
  "--arithmetic",
  options.arithmetic,
  "--threads",
  options.threads,
];

for (let rival = 0; rival < options.rivals; rival++) {
  const child = spawn(process.execPath, ["-e", "for (;;);"], { stdio: "ignore" });
  child.unref();
  process.on("exit", () => child.kill("SIGKILL"));
}

function turn(promptTokens, outputTokens) {
  const tokens = write(
    "tokens.json",
    JSON.stringify(Array.from({ length: promptTokens }, (_, index) => (index * 7919) % 256)),
  );
  // The answer to such a prompt repeats itself, so speculation would flatter us.
  const result = callJson([
    "run",
    "--tokens",
    tokens,
    "--max-tokens",
    `${outputTokens}`,
    "--ignore-eos",
    "--no-speculation",
    ...common,
  ]);
  if (result.outputTokens.length !== outputTokens) throw new Error(`the turn ended early: ${result.stopReason}`);
  return result.timings;
}

/** Each side's run of one work comes right after the other's. */
async function round() {
  const { prefillMs, loadMs } = turn(prompt, 1);
  const [prefillPlain, prefillFlash] = llamaBench(options, "-p", prompt, "-n", 0);
  const { decodeMs } = turn(depth, output + 1);
  const [decodePlain, decodeFlash] = llamaBench(options, "-p", 0, "-n", output, "-d", depth);
  const { replayMs } = callJson(["verify", "last", ...common]).timings;
  const ours = {
    prefill: (1000 * prompt) / prefillMs,
    decode: (1000 * output) / decodeMs,
    replay: (1000 * (depth + output)) / replayMs,
  };
  if (options.wllama) {
    const { prefill, decode } = await (await import("./wllama.js")).timeWllama(options);
    return { ...ours, loadMs, prefillPlain: prefill, decodePlain: decode };
  }
  return { ...ours, loadMs, prefillPlain, prefillFlash, decodePlain, decodeFlash };
}

const figures = await medians(options.rounds, round);
// llama.cpp cannot replay, so replay stands beside the speed at which it generates.
for (const [work, peerWork] of Object.entries({ prefill: "prefill", decode: "decode", replay: "decode" })) {
  const peer = Math.max(figures[`${peerWork}Plain`], figures[`${peerWork}Flash`] ?? 0);
  report({ work, tokensASecond: figures[work], ...(peer && { peer, ratio: figures[work] / peer }) });
}
report({ work: "load", ms: figures.loadMs });
