// A real model's receipts, made on the cpu back end and replayed in Chromium.
import { afterAll, expect, test } from "vitest";
import { SigningModel } from "../../src/library/model.ts";
import { startServer } from "../../src/server/server.ts";
import { KEPT_HOME, SMOLLM, workspace } from "../support/cli.ts";
import { forge } from "../support/forge.ts";
import { give, host, mirror, outcome, shoot, visit } from "./support.ts";

const { call, path } = workspace();
const model = await SigningModel.open(SMOLLM, { home: KEPT_HOME, backend: "cpu" });
const server = await startServer(model, {
  home: KEPT_HOME,
  host: "127.0.0.1",
  port: 0,
  names: ["SmolLM2-135M-Instruct"],
  maxRunning: 4,
  maxQueued: 4,
});
afterAll(() => server.close(0).then(() => model.close()));

const messages = [{ role: "user", content: "What is the capital of France? Say one thing about it." }];
const turn = await model.run({ messages, max_tokens: 80, temperature: 0 });

test("under serve it verifies, on threads, with the served model", async () => {
  const { page, check, text } = await visit(`${server.url}/verify`);
  await shoot(page, "waiting");
  expect(await page.evaluate(() => crossOriginIsolated)).toBe(true);
  expect(await check(model.key, turn.receipt)).toMatch(/^Verified/);
  expect(await page.locator(".answer p").textContent()).toBe(turn.text);
  expect(await text()).toContain("Origin claimed");
  await shoot(page, "claimed");
});

test("a changed token, signed again, is refuted at that token", async () => {
  const [lyon] = model.loaded.text.encodePlain(" Lyon");
  const at = turn.outputTokens.indexOf(model.loaded.text.encodePlain(" Paris")[0]);
  const forged = forge(turn.receipt, ({ output }) => output.tokens.splice(at, 1, lyon), {
    signer: await model.signer(),
  });
  const { page, text } = await visit(`${server.url}/verify`);
  await give(page, model.key, forged);
  await page.getByRole("status").filter({ hasText: "Confirming" }).waitFor();
  await shoot(page, "confirming");
  expect(await outcome(page)).toMatch(/^Refuted/);
  expect(await page.locator("mark").textContent()).toBe(Buffer.from(model.loaded.text.tokenBytes(lyon)).toString());
  expect(await page.locator(".answer p > span").first().textContent()).toBe("The capital of France is");
  expect(await text()).toContain(`at position ${turn.promptTokens.length + at} (output token ${at})`);
  expect(await page.locator(".divergence .token").textContent()).toBe(" Paris");
  await shoot(page, "refuted");
});

test("a static page converts the checkpoint to the id that Node got, on one thread, and keeps it", async () => {
  const hub = await mirror(() => process.env.HF_ENDPOINT ?? "https://huggingface.co");
  expect((await call(["page", "--out", "site", "--hub", hub])).status).toBe(0);
  const { page, requests, check, text } = await visit(await host(path("site")));
  expect(await page.evaluate(() => crossOriginIsolated)).toBe(false);
  await give(page, model.key, turn.receipt, "paris.receipt");
  await page.getByRole("status").filter({ hasText: "Converting" }).waitFor({ timeout: 300_000 });
  await shoot(page, "converting");
  expect(await outcome(page)).toMatch(/^Verified/);
  expect(await text()).toContain("Origin confirmed");
  expect(await page.locator(".facts").textContent()).toContain(model.id);
  await shoot(page, "verified");

  const long = await model.run({ messages, max_tokens: 200, ignore_eos: true, seed: 1, temperature: 0.7 });
  await page.reload();
  requests.length = 0;
  await page.evaluate(() => {
    globalThis.counts = new Set();
    const note = () => counts.add(document.querySelector(".meter span")?.textContent);
    new MutationObserver(note).observe(document.body, { subtree: true, characterData: true, childList: true });
  });
  expect(await check(model.key, long.receipt)).toMatch(/^Verified/);
  expect(requests.map((request) => request.url()).filter((url) => !url.includes("/assets/"))).toEqual([]);
  const counts = await page.evaluate(() => [...counts].filter((count) => count?.endsWith("of 200 tokens")));
  expect(counts.length).toBeGreaterThan(3);

  await give(page, model.key, long.receipt);
  await page
    .locator(".meter")
    .filter({ hasText: /^\d\d of 200/ })
    .waitFor();
  await shoot(page, "replaying");
});

test("the console streams an answer, and verifies it on the spot", async () => {
  const { page } = await visit(server.url);
  await page.getByLabel("Message").waitFor();
  await shoot(page, "chat-empty");
  await page.getByText("Settings").click();
  await page.getByLabel("Temperature").fill("0");
  await page.getByLabel("Most tokens").fill("80");
  await shoot(page, "chat-settings");
  await page.getByText("Settings").click();
  await page.getByLabel("Message").fill(messages[0].content);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Verify here" }).click();
  expect(await outcome(page)).toMatch(/^Verified/);
  expect(await page.locator(".theirs .bubble").textContent()).toBe(turn.text);
  await shoot(page, "chat");
});
