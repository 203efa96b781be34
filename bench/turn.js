// All that is around the model's own work: start-up, memory, converting, tokenizing, sampling, and the audit's share.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { cacheBytes } from "../dist/engine/pages.js";
import { Sampler } from "../dist/engine/sampler.js";
import { Seal } from "../dist/engine/seal.js";
import { openModel } from "../dist/library/index.js";
import { call, env, home, medians, modelFile, PROGRAM, path, peakOf, report, suite, timed } from "./support.js";

const options = suite("turn").parse().opts();
const { rounds, threads } = options;
const file = modelFile(options.model);
const PROSE = readFileSync(new URL("../CONTRACTS.md", import.meta.url), "utf8");
const run = ["run", "What is the capital of France?", "--model", file, "--threads", threads];

async function firstTokenMs() {
  const child = spawn(process.execPath, [PROGRAM, ...run, "--max-tokens", "8"], {
    env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  const [ms] = await Promise.all([timed(() => once(child.stdout, "data")), once(child, "close")]);
  return ms;
}

await firstTokenMs();
report({
  work: "start",
  ...(await medians(3 * rounds, async () => ({
    versionMs: call(["--version"]).ms,
    firstTokenMs: await firstTokenMs(),
  }))),
});
if (options.model !== file)
  report({ work: "convert", seconds: call(["convert", options.model, "--out", path("out")]).ms / 1000 });

const model = await openModel(file, { home, threads: Number(threads), speculation: false });
const { text, engine, manifest } = model.loaded;
for (const characters of [30, 6000]) {
  const prompt = PROSE.slice(0, characters);
  const positions = text.encodeRaw(prompt).length + 128;
  const beyond = ({ peakBytes }) => (peakBytes - statSync(file).size - cacheBytes(model.file.program, positions)) / 1e6;
  const runMB = beyond(peakOf(["run", "--raw", prompt, "--model", file, "--max-tokens", "128", "--ignore-eos"]));
  report({
    work: "memory beyond the file and KV",
    positions,
    runMB,
    verifyMB: beyond(peakOf(["verify", "last", "--model", file])),
  });
}

for (const [kind, sample] of Object.entries({
  short: PROSE.slice(0, 200),
  prose: PROSE.repeat(10),
  spaces: " ".repeat(1e6),
  letter: "a".repeat(1e6),
})) {
  report({
    work: "tokenize",
    kind,
    characters: sample.length,
    ...(await medians(rounds, async () => ({ ms: await timed(() => text.encodePlain(sample)) }))),
  });
}

// About as spread as a model's: a deviation of 2.5, and a few far above the rest.
const noise = () => Math.random() + Math.random() + Math.random() - 1.5;
const logits = Int32Array.from(
  { length: 262_144 },
  (_, token) => 65_536 * (5 * noise() + (token % 50_000 === 7 ? 16 : 0)),
);
const SAMPLERS = {
  greedy: { temperature: 0 },
  plain: { temperature: 1e6, topK: 0, topP: 1e6 },
  "top-p": { temperature: 0.8e6, topK: 0, topP: 0.95e6 },
  "top-k and top-p": { temperature: 1e6, topK: 64, topP: 0.95e6 },
  "min-p": { temperature: 1e6, topK: 0, topP: 1e6, minP: 0.05e6 },
};
for (const [kind, knobs] of Object.entries(SAMPLERS)) {
  const sampler = new Sampler({ ...manifest.defaults, logitBias: [], ...knobs }, { seed: 1n, choice: 0 }, [1]);
  report({
    work: "sample",
    kind,
    vocabulary: logits.length,
    ...(await medians(99, async () => ({ ms: await timed(() => sampler.next(logits)) }))),
  });
}

// The kernels' own additions for the seal cannot be timed apart.
const spent = { hashing: 0, seal: 0, signing: 0 };
const metered = (part, action) =>
  function (...given) {
    const startedMs = performance.now();
    const stop = () => (spent[part] += performance.now() - startedMs);
    const result = action.apply(this, given);
    if (result instanceof Promise) return result.finally(stop);
    stop();
    return result;
  };
const runJob = engine.run.bind(engine);
engine.run = (job) =>
  runJob({
    ...job,
    take: (logits, position) => job.take({ ...logits, digest: metered("hashing", logits.digest) }, position),
  });
Seal.prototype.check = metered("seal", Seal.prototype.check);
model.ledgers.append = metered("signing", model.ledgers.append);
for (const [characters, max_tokens] of [
  [30, 16],
  [1500, 128],
]) {
  const shares = await medians(3 * rounds, async (round) => {
    Object.assign(spent, { hashing: 0, seal: 0, signing: 0 });
    const turnMs = await timed(() =>
      model.run({ prompt: `${round} ${PROSE.slice(0, characters)}`, max_tokens, ignore_eos: true }),
    );
    return {
      turnMs,
      ...Object.fromEntries(Object.entries(spent).map(([part, ms]) => [`${part}Percent`, (100 * ms) / turnMs])),
    };
  });
  report({ work: "the audit's share of a turn", outputTokens: max_tokens, ...shares });
}
await model.close();
