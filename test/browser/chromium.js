// Starts the Chromium on PATH, or the one that CHROMIUM names. The benchmark uses this too.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export function launchOptions() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return { executablePath, args: ["--disable-gpu", "--disable-background-networking"] };
}

export const launch = () => chromium.launch(launchOptions());

/** Gives the page a key and a receipt, as the docs tell scripts to. */
export async function give(page, key, receipt, name = "turn.receipt") {
  await page.getByLabel("Trusted key").fill(key);
  await page
    .getByLabel("Receipt")
    .setInputFiles({ name, mimeType: "application/octet-stream", buffer: Buffer.from(receipt) });
}

export async function outcome(page) {
  // A locator would look only every half second, after its first few tries.
  const read = () => /^(Verified|Refuted|Undecided).*/s.exec(document.querySelector("[role=status]")?.textContent)?.[0];
  return (await page.waitForFunction(read, undefined, { timeout: 300_000, polling: 20 })).jsonValue();
}
