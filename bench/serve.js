// Times the server over loopback: clients at once, a second turn, and memory under a long load.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import OpenAI from "openai";

const options = new Command("node bench/serve.js")
  .requiredOption("--model <model>", "as for tallystick serve")
  .option("--llama-bench <path>", "llama.cpp's llama-bench, to decode for one client beside it")
  .option("--gguf <path>", "the same model for llama.cpp")
  .option("--history <n>", "tokens before the second turn", Number, 2000)
  .option("--soak <seconds>", "how long 200 clients keep calling", Number, 0)
  .parse()
  .opts();

const env = { ...process.env, TALLYSTICK_HOME: mkdtempSync(join(tmpdir(), "tallystick-bench-")) };
const PROGRAM = fileURLToPath(new URL("../bin/tallystick.js", import.meta.url));
const server = spawn(process.execPath, [PROGRAM, "serve", "--model", options.model, "--port", "0", "--json"], {
  env,
  stdio: ["ignore", "pipe", "inherit"],
});
process.on("exit", () => {
  server.kill("SIGKILL");
  rmSync(env.TALLYSTICK_HOME, { recursive: true });
});
const { url } = JSON.parse((await once(server.stdout, "data"))[0]);
const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });
const report = (fields) => console.log(JSON.stringify(fields));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const tokens = (count, seed) => Array.from({ length: count }, (_, index) => (seed + index * (2 * seed + 7)) % 256);

/** Streams one completion to its end. */
async function complete(prompt, max_tokens) {
  const startedMs = performance.now();
  const result = {};
  for await (const { choices } of await client.completions.create({
    prompt,
    max_tokens,
    ignore_eos: true,
    stream: true,
  })) {
    result.receiptId = choices[0].receipt_id;
  }
  return { ...result, ms: performance.now() - startedMs };
}

/** Output tokens a second, with the time for the prompts counted against it. */
async function together(clients) {
  const startedMs = performance.now();
  await Promise.all(Array.from({ length: clients }, (_, seed) => complete(tokens(4, seed), 128)));
  return Math.round((128_000 * clients) / (performance.now() - startedMs));
}

function peer() {
  const flags = ["-m", options.gguf, "-p", "0", "-n", "128", "-t", "2", "-r", "1", "-fa", "0,1", "-o", "json"];
  const runs = JSON.parse(execFileSync(options.llamaBench, flags, { stdio: ["ignore", "pipe", "ignore"] }));
  return Math.round(Math.max(...runs.map(({ avg_ts }) => avg_ts)));
}

const rounds = [];
for (let round = 0; round < 3; round++) {
  // With one token, the whole call is the time to the first token, and its signing.
  const history = tokens(options.history, 20 + round);
  const coldMs = Math.round((await complete(history, 1)).ms);
  const secondMs = Math.round((await complete([...history, ...tokens(32, 1)], 1)).ms);
  rounds.push({
    one: await together(1),
    twelve: await together(12),
    ...(options.llamaBench && { llamaOne: peer() }),
    coldMs,
    secondMs,
  });
}
report(Object.fromEntries(Object.keys(rounds[0]).map((name) => [name, median(rounds.map((round) => round[name]))])));

if (options.soak > 0) {
  const endMs = performance.now() + 1000 * options.soak;
  const receiptIds = [];
  const keepCalling = async (seed) => {
    for (let turn = 0; performance.now() < endMs; turn++) {
      const prompt = [...tokens(128, seed % 4), seed, turn % 256, ...tokens(turn % 5 === 0 ? 70 : 10, seed)];
      receiptIds.push((await complete(prompt, 8 + (seed % 24))).receiptId);
    }
  };
  const calling = Promise.all(Array.from({ length: 200 }, (_, seed) => keepCalling(seed)));
  const residentMiB = [];
  for (let sample = 0; sample < 10; sample++) {
    await setTimeout(100 * options.soak);
    const metrics = await (await fetch(`${url}/metrics`)).text();
    residentMiB.push(Math.round(/^tallystick_resident_memory_bytes (\d+)/m.exec(metrics)[1] / 2 ** 20));
  }
  await calling;
  const ledger = (...args) =>
    execFileSync(process.execPath, [PROGRAM, "ledger", ...args, "--json"], {
      env,
      maxBuffer: 2 ** 30,
      encoding: "utf8",
      stdio: ["ignore", "pipe", "ignore"],
    });
  ledger("check");
  const stored = new Set(ledger("list", "--limit", "100000000").match(/(?<="receiptId":")\w+/g));
  const missing = receiptIds.filter((id) => !stored.has(id)).length;
  report({ turns: receiptIds.length, missing, residentMiB });
  if (missing > 0) throw new Error(`${missing} receipts are not in the ledger`);
}
server.kill("SIGTERM");
await once(server, "close");
