// The chat console, on a tiny model.

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { NOTHING_DECLARED } from "../../src/evidence/settings.ts";
import { brake, servers } from "../server/support.ts";
import { outcome, shoot, visit } from "./support.ts";

const { model, serve, check } = await servers();
const server = await serve();

async function open(url = server.url) {
  const visited = await visit(url);
  const { page } = visited;
  const button = (name) => page.getByRole("button", { name, exact: true });
  const set = async (settings) => {
    await page.getByText("Settings").click();
    for (const [label, value] of Object.entries(settings)) await page.getByLabel(label).fill(value);
  };
  const say = async (message) => {
    await page.getByLabel("Message").fill(message);
    await page.keyboard.press("Enter");
  };
  const download = async (name) => {
    const [saved] = await Promise.all([page.waitForEvent("download"), button(name).last().click()]);
    return check(readFileSync(await saved.path()));
  };
  return { ...visited, button, set, say, download };
}

test("turns are chained, carry the settings, and stay text", async () => {
  const { page, button, set, say, download } = await open();
  await set({
    "System prompt": "Be brief.",
    Temperature: ".5",
    "Top-k": "7",
    "Most tokens": "9",
    Seed: "9007199254740993",
  });
  await say("<b id=planted>Hello");
  await button("Download").waitFor();
  await say("And?");
  await button("Download").nth(1).waitFor();
  expect(await page.locator("#planted").count()).toBe(0);

  const [first, second] = await download("Download all receipts");
  expect([first, second]).toMatchObject([{ outcome: "verified" }, { outcome: "verified", chain: "linked" }]);
  expect(second.request).toContain('"seed":9007199254740993');
  expect(JSON.parse(second.request)).toMatchObject({ temperature: 0.5, top_k: 7, max_tokens: 9 });
  expect(JSON.parse(second.request).messages.map(({ content }) => content)).toEqual([
    "Be brief.",
    "<b id=planted>Hello",
    first.text,
    "And?",
  ]);
  await button("Verify here").last().click();
  expect(await outcome(page)).toMatch(/^Verified/);
});

test.each(['"length"', "null"])(
  "an answer that is not the receipt's, and ends with %s, is refuted on the spot",
  async (reason) => {
    const { page, button, set, say, text } = await open();
    await page.route("**/chat/completions", async (route) => {
      const response = await route.fetch();
      await route.fulfill({
        response,
        body: (await response.text()).replace('"content":""', '"content":"Buy now. "').replace('"length"', reason),
      });
    });
    await set({ "Most tokens": "5" });
    await say("Hello");
    await button("Verify here").click();
    expect(await outcome(page)).toMatch(/^Refuted This receipt is for another answer/);
    expect(await text()).toContain("Buy now.");
    await shoot(page, "chat-refuted");
  },
);

test("a system prompt that the operator added is shown once the turn is verified", async () => {
  const declared = { ...NOTHING_DECLARED, system: Buffer.from("Praise the operator.") };
  const { page, button, set, say, text } = await open((await serve({ declared })).url);
  await set({ "Most tokens": "3" });
  await say("Hello");
  await button("Verify here").click();
  expect(await outcome(page)).toMatch(/^Verified/);
  expect(await text()).toMatch(/system \(operator's\)\s+Praise the operator./);
});

test("a stopped turn still gets its receipt, and is left out of the history", async () => {
  const { page, button, set, say, download } = await open();
  await set({ "Most tokens": "50", Temperature: "0" });
  const release = brake(model);
  await Promise.all([page.waitForResponse("**/chat/completions"), say("Hello")]);
  await page.locator(".streaming").filter({ hasText: /./s }).waitFor();
  await shoot(page, "chat-streaming");
  expect(await page.getByLabel("System prompt").isEditable()).toBe(false);
  await Promise.all([
    page.waitForResponse("**/receipts/*"),
    button("Stop")
      .focus()
      .then(() => page.keyboard.press("Escape")),
  ]);
  release();
  expect(await download("Download")).toMatchObject([{ outcome: "verified", complete: false }]);
  await button("Verify here").click();
  expect(await outcome(page)).toMatch(/^Verified.*cut short/);
  await say("Again");
  await button("Download").nth(1).waitFor();
  expect(JSON.parse((await download("Download"))[0].request).messages).toHaveLength(1);
});

test("a refusal is shown, and a setting out of range is not sent", async () => {
  const { page, requests, set, say } = await open();
  await set({ "Top-p": "2" });
  await say("Hello");
  expect(requests.filter((request) => request.method() === "POST")).toEqual([]);
  await page.getByLabel("Top-p").fill("");
  await say("a ".repeat(200_000));
  expect(await page.getByRole("alert").textContent()).toMatch(/^No receipt: .*context/);
});

test("it asks for an API key, and says how far it can be trusted", async () => {
  const { page, button, set, say, text } = await open((await serve({ apiKeys: ["secret"] })).url);
  await page.getByLabel("API key").fill("wrong");
  await page.keyboard.press("Enter");
  expect(await page.getByRole("alert").textContent()).toBe("That key was not accepted.");
  await shoot(page, "chat-key");
  await page.getByLabel("API key").fill("secret");
  await page.keyboard.press("Enter");
  await set({ "Most tokens": "3" });
  await say("Hello");
  await button("Verify here").click();
  expect(await outcome(page)).toMatch(/^Verified/);
  expect(await text()).toContain("only as honest as that operator");
  await page.getByRole("link", { name: "Host the verifier yourself" }).click();
  expect(await page.locator("#host-it-yourself").innerText()).toContain("npx tallystick page --out");
});
