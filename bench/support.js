// What the suites share: their common flags, a scratch home, and ways to time a command.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";

export const PROGRAM = fileURLToPath(new URL("../bin/tallystick.js", import.meta.url));

const scratch = mkdtempSync(join(tmpdir(), "tallystick-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));
export const path = (name) => join(scratch, name);
/** The turns stay out of the user's ledger. */
export const home = path("home");
export const env = { ...process.env, TALLYSTICK_HOME: home };

export function write(name, content) {
  writeFileSync(path(name), content);
  return path(name);
}

/** Every suite takes these flags, so that `all` can pass them on. */
export function suite(name) {
  return new Command(`npm run bench -- ${name}`)
    .option("--model <model>", "as for tallystick run", "HuggingFaceTB/SmolLM2-135M-Instruct")
    .option("--threads <n>", "threads on both sides", "2")
    .option("--rounds <n>", "rounds to take the median of", Number, 3)
    .option("--llama-bench <file>", "llama.cpp's benchmark program")
    .option("--gguf <file>", "the same model, for llama.cpp")
    .hook("preAction", (command) => {
      if (command.opts().llamaBench && !command.opts().gguf) command.error("--llama-bench needs --gguf");
    })
    .action(() => {});
}

/** Runs to its end, and gives its output and the time that it took. */
export function execute(program, args, { expected = 0, ...options } = {}) {
  const startedMs = performance.now();
  const { status, stdout, stderr, output } = spawnSync(program, args, {
    env,
    maxBuffer: 2 ** 30,
    encoding: "utf8",
    ...options,
  });
  if (status !== expected) throw new Error(`${args.join(" ").slice(0, 300)} gave ${status}: ${stderr}`);
  return { stdout, output, ms: performance.now() - startedMs };
}

export const call = (args, options) => execute(process.execPath, [PROGRAM, ...args], options);
export const callJson = (args, options) => JSON.parse(call([...args, "--json"], options).stdout);

const REPORT_PEAK = `data:text/javascript,import {writeSync} from "node:fs"; process.on("exit", () => writeSync(3, String(process.resourceUsage().maxRSS)))`;

/** A command's time, and the most memory that it held. */
export function peakOf(args) {
  const { output, ms } = execute(process.execPath, ["--import", REPORT_PEAK, PROGRAM, ...args], {
    stdio: ["ignore", "ignore", "pipe", "pipe"],
  });
  return { ms, peakBytes: 1024 * Number(output[3]) };
}

/** The converted file, from the user's own store. */
export const modelFile = (model) => callJson(["convert", model], { env: process.env }).path;

/** It is ended when this process is. */
export async function serve(...flags) {
  const server = spawn(process.execPath, [PROGRAM, "serve", "--port", "0", "--json", ...flags], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.prependListener("exit", () => server.kill("SIGKILL"));
  const stop = () => server.kill("SIGTERM") && once(server, "close");
  return { ...JSON.parse((await once(server.stdout, "data"))[0]), stop };
}

/** Tokens a second, without flash attention and with it. Both are 0 if there is no peer. */
export function llamaBench({ llamaBench: program, gguf, threads }, ...flags) {
  if (!program) return [0, 0];
  const { stdout } = execute(program, [
    "-m",
    gguf,
    "-t",
    threads,
    "-fa",
    "0,1",
    "-r",
    "1",
    "-o",
    "json",
    ...flags.map(String),
  ]);
  return JSON.parse(stdout).map(({ avg_ts }) => avg_ts);
}

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median of each figure. All are taken in each round, so that they meet the same load on the machine. */
export async function medians(rounds, measure) {
  const all = [];
  for (let round = 0; round < rounds; round++) all.push(await measure(round));
  return Object.fromEntries(Object.keys(all[0]).map((name) => [name, median(all.map((each) => each[name]))]));
}

export async function timed(action) {
  const startedMs = performance.now();
  await action();
  return performance.now() - startedMs;
}

/** A line of JSON, to four digits. */
export function report(fields) {
  const round = (_, value) =>
    typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value;
  console.log(JSON.stringify(fields, round));
}
