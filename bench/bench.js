// Times prefill, decode and replay through the command line, with hashing, the seal and signing on.
// Given llama-bench and a GGUF file of the same model, it times that too, in turn with ours, so that both meet the
// same load on the machine.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";

const options = new Command("npm run bench --")
  .option("--model <model>", "as for tallystick run")
  .option("--backend <name>", "as for tallystick run", "auto")
  .option("--arithmetic <name>", "as for tallystick run", "direct")
  .option("--threads <n>", "threads on both sides", "2")
  .option("--prompt <n>", "tokens to prefill", Number, 512)
  .option("--output <n>", "tokens to decode", Number, 128)
  .option("--depth <n>", "tokens before the first decoded one", Number, 1)
  .option("--rounds <n>", "rounds to take the median of", Number, 5)
  .option("--llama-bench <file>", "llama.cpp's benchmark program")
  .option("--gguf <file>", "the same model, for llama-bench")
  .option("--json", "print JSON")
  .parse()
  .opts();
if (!options.llamaBench !== !options.gguf) throw new Error("--llama-bench and --gguf go together");

const TALLYSTICK = fileURLToPath(new URL("../bin/tallystick.js", import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "tallystick-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

function callJson(program, flags, env = process.env) {
  return JSON.parse(execFileSync(program, flags, { env, stdio: ["ignore", "pipe", "pipe"], maxBuffer: 2 ** 28 }));
}

// The model comes from the user's store, but the turns stay out of the user's ledger.
const { DEFAULT_MODEL } = await import("../dist/host/models.js");
const model = callJson(process.execPath, [TALLYSTICK, "convert", options.model ?? DEFAULT_MODEL, "--json"]).path;

function tallystick(...flags) {
  const common = ["--model", model, "--backend", options.backend, "--arithmetic", options.arithmetic, "--json"];
  const env = { ...process.env, TALLYSTICK_HOME: join(scratch, "home") };
  return callJson(process.execPath, [TALLYSTICK, ...flags, ...common, "--threads", options.threads], env);
}

function turn(promptTokens, outputTokens) {
  const path = join(scratch, "tokens.json");
  writeFileSync(path, JSON.stringify(Array.from({ length: promptTokens }, (_, index) => (index * 7919) % 256)));
  const result = tallystick("run", "--tokens", path, "--max-tokens", `${outputTokens}`, "--ignore-eos");
  if (result.outputTokens.length !== outputTokens) throw new Error(`the turn ended early: ${result.stopReason}`);
  return result.timings;
}

function ours() {
  const { prefillMs, loadMs } = turn(options.prompt, 1);
  const { decodeMs } = turn(options.depth, options.output + 1);
  const { replayMs } = tallystick("verify", "last").timings;
  const speed = (tokens, durationMs) => (1000 * tokens) / durationMs;
  const replay = speed(options.depth + options.output, replayMs);
  return { prefill: speed(options.prompt, prefillMs), decode: speed(options.output, decodeMs), replay, loadMs };
}

/** With and without flash attention. */
function peer() {
  const bench = (...flags) =>
    callJson(options.llamaBench, [
      "-m",
      options.gguf,
      "-t",
      options.threads,
      "-fa",
      "0,1",
      "-r",
      "1",
      "-o",
      "json",
      ...flags,
    ]).map((result) => result.avg_ts);
  return {
    prefill: bench("-p", `${options.prompt}`, "-n", "0"),
    decode: bench("-p", "0", "-n", `${options.output}`, "-d", `${options.depth}`),
  };
}

function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const rounds = Array.from({ length: options.rounds }, (_, round) => {
  console.error(`round ${round + 1} of ${options.rounds}`);
  return { ours: ours(), peer: options.gguf && peer() };
});

const results = {};
// llama.cpp cannot replay, so replay stands beside the speed at which it generates.
for (const [work, peerWork] of Object.entries({ prefill: "prefill", decode: "decode", replay: "decode" })) {
  const speed = median(rounds.map((round) => round.ours[work]));
  results[work] = { tallystick: Number(speed.toFixed(1)) };
  if (!options.gguf) continue;
  const best = Math.max(...[0, 1].map((setting) => median(rounds.map((round) => round.peer[peerWork][setting]))));
  Object.assign(results[work], { "llama.cpp": Number(best.toFixed(1)), ratio: Number((speed / best).toFixed(2)) });
}

const loadMs = Math.round(median(rounds.map((round) => round.ours.loadMs)));
if (options.json) console.log(JSON.stringify({ ...results, loadMs }));
else {
  console.log(`Tokens a second, median of ${options.rounds}, ${options.threads} threads, ${cpus()[0].model}`);
  console.table(results);
  console.log(`Loading and self-tests: ${loadMs} ms`);
}
