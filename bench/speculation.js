// Decoding with speculation beside decoding without, through the library. The two must give the same logits.
import { readFileSync } from "node:fs";
import { openModel } from "../dist/library/index.js";
import { home, medians, modelFile, report, suite } from "./support.js";

const options = suite("speculation")
  .option("--draft <model>", "as for tallystick run")
  .option("--backend <name>", "as for tallystick run", "auto")
  .option("--temperature <t>", "as for tallystick run", Number, 0)
  .option("--only <pattern>", "the tasks to time", "")
  .parse()
  .opts();

const read = (name) => readFileSync(new URL(`../${name}`, import.meta.url), "utf8");
const licence = read("LICENSE")
  .split("\n\n")
  .slice(2, 4)
  .join("\n\n")
  .replaceAll(/(?<!\n)\n(?!\n)/g, " ");
const code = read("src/model/ahead.ts").replace(/^\s*\/[/*].*\n/gm, "");
/** A small model needs the start of its answer, to do as it is told. */
const TASKS = {
  "quote prose": { prompt: `Text:\n${licence}\n\nThe same text again, word for word:\n` },
  "edit code": { prompt: `// Before:\n${code}\n// After renaming "started" to "queue":\n${code.slice(0, 30)}` },
  "chat: explain": { messages: [{ role: "user", content: "Why is the sky blue?" }] },
  "chat: story": { messages: [{ role: "user", content: "Write a short story about a lighthouse keeper." }] },
  "chat: advice": { messages: [{ role: "user", content: "How should I prepare for a job interview?" }] },
  "chat: code": {
    messages: [{ role: "user", content: "Write a Python function that checks whether a number is prime." }],
  },
};

const common = { home, backend: options.backend, threads: Number(options.threads) };
const file = modelFile(options.model);
const plain = await openModel(file, { ...common, speculation: false });
const guessing = await openModel(file, { ...common, draft: options.draft && modelFile(options.draft) });
for (const [task, prompt] of Object.entries(TASKS).filter(([name]) => name.match(options.only))) {
  const figures = await medians(options.rounds, async (seed) => {
    const request = { ...prompt, max_tokens: 128, temperature: options.temperature, seed };
    const [without, withIt] = [await plain.run(request), await guessing.run(request)];
    if (without.logitsDigest !== withIt.logitsDigest) throw new Error(`speculation changed the logits of "${task}"`);
    const tokens = without.outputTokens.length;
    const [before, after] = [without, withIt].map(({ timings }) => (1000 * (tokens - 1)) / timings.decodeMs);
    return { tokens, plain: before, speculative: after, ratio: after / before };
  });
  report({ task, ...figures });
}
await Promise.all([plain.close(), guessing.close()]);
