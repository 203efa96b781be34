// Times the verifier's page in Chromium, with the model kept: from giving it the receipt to its saying "Verified".
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";
import { give, launchOptions, outcome } from "../test/browser/chromium.js";
import { call, medians, modelFile, path, report, serve, suite, timed } from "./support.js";

const options = suite("browser").option("--output <n>", "tokens in the turn", "200").parse().opts();
const model = modelFile(options.model);
const server = await serve("--model", model);
call([
  "run",
  "Tell me a story.",
  "--model",
  model,
  "--max-tokens",
  options.output,
  "--ignore-eos",
  "--receipt",
  path("turn"),
]);

for (const isIsolated of [true, false]) {
  // A profile on the disk, as a user has.
  const context = await chromium.launchPersistentContext(path(`profile-${isIsolated}`), launchOptions());
  const page = await context.newPage();
  if (!isIsolated) {
    await page.route("**/verify", async (route) => {
      await route.fulfill({ body: await (await route.fetch()).body(), contentType: "text/html" });
    });
  }
  const verify = async () => {
    await page.goto(`${server.url}/verify`);
    await page.evaluate(() => {
      let lastMs = performance.now();
      globalThis.longestMs = 0;
      setInterval(() => {
        globalThis.longestMs = Math.max(globalThis.longestMs, performance.now() - lastMs);
        lastMs = performance.now();
      }, 5);
    });
    const ms = await timed(async () => {
      await give(page, server.key, readFileSync(path("turn")));
      const said = await outcome(page);
      if (!said.startsWith("Verified")) throw new Error(said);
    });
    return { seconds: ms / 1000, longestPauseMs: await page.evaluate(() => globalThis.longestMs) };
  };
  const firstSeconds = (await verify()).seconds;
  const threads = await page.evaluate(() => (crossOriginIsolated ? navigator.hardwareConcurrency : 1));
  report({ threads, firstSeconds, ...(await medians(options.rounds, verify)) });
  await context.close();
}
await server.stop();
