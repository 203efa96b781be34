// Times the server over loopback: clients at once, a second turn, and memory under a long load.
import { setTimeout } from "node:timers/promises";
import OpenAI from "openai";
import { call, llamaBench, medians, modelFile, report, serve, suite } from "./support.js";

const options = suite("serve")
  .option("--history <n>", "tokens before the second turn", Number, 2000)
  .option("--soak <seconds>", "how long 200 clients keep calling", Number, 0)
  .parse()
  .opts();

// The answers to these prompts repeat themselves, so speculation would flatter us. A soak runs as a server does.
const flags = options.soak > 0 ? [] : ["--no-speculation"];
const { url, stop } = await serve("--model", modelFile(options.model), "--threads", options.threads, ...flags);
const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });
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

const figures = await medians(options.rounds, async (round) => {
  // With one token, the whole call is the time to the first token, and its signing.
  const history = tokens(options.history, 20 + round);
  const coldMs = (await complete(history, 1)).ms;
  const secondMs = (await complete([...history, ...tokens(32, 1)], 1)).ms;
  const [one, twelve] = [await together(1), await together(12)];
  return { one, twelve, peerOne: Math.max(...llamaBench(options, "-p", 0, "-n", 128)), coldMs, secondMs };
});
report(figures);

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
  const ledger = (...args) => call(["ledger", ...args, "--json"]).stdout;
  ledger("check");
  const stored = new Set(ledger("list", "--limit", "100000000").match(/(?<="receiptId":")\w+/g));
  const missing = receiptIds.filter((id) => !stored.has(id)).length;
  report({ turns: receiptIds.length, missing, residentMiB });
  if (missing > 0) throw new Error(`${missing} receipts are not in the ledger`);
}
await stop();
