import { once } from "node:events";
import { createReadStream, existsSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { Readable } from "node:stream";
import { afterAll, expect, onTestFinished } from "vitest";
import { give, launch, outcome } from "./chromium.js";

export { give, outcome };

const browser = await launch();
const listening = [];
afterAll(async () => {
  await browser.close();
  for (const server of listening) server.close().closeAllConnections();
});

/** A page in a browser that has kept nothing. The test fails if it throws, or breaks its own security policy. */
export async function visit(url: string, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1180, height: 800 }, ...options });
  const page = await context.newPage();
  const [faults, requests] = [[], []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  context.on("request", (request) => requests.push(request));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  const check = (key: string, receipt: Uint8Array, name = undefined) =>
    give(page, key, receipt, name).then(() => outcome(page));
  const text = () => page.locator("main").innerText();
  return { page, requests, check, text };
}

/** With SCREENSHOTS set to a folder, saves the page as it is: wide in light, and at a phone's width in dark. */
export async function shoot(page, name: string) {
  const { SCREENSHOTS } = process.env;
  if (!SCREENSHOTS) return;
  for (const [colorScheme, width] of [
    ["dark", 390],
    ["light", 1180],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    await page.screenshot({ path: join(SCREENSHOTS, `${name}-${colorScheme}.png`), fullPage: true });
  }
}

async function listen(answer) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  listening.push(server);
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };

/** The plainest of web servers: no isolation and no policy, and the page is not at its root. */
export async function host(folder: string) {
  const origin = await listen(({ url }, response) => {
    const path = join(folder, url.replace("/some/where/", "") || "index.html");
    if (!existsSync(path)) return response.writeHead(404).end();
    return createReadStream(path).pipe(response.writeHead(200, { "content-type": TYPES[extname(path)] ?? "" }));
  });
  return `${origin}/some/where/`;
}

/** A mirror of a hub that lets any page read it. `spoil` may change a body on its way. */
export async function mirror(endpoint: () => string, spoil = (_path, body) => body) {
  return listen(async ({ url }, response) => {
    const { status, headers, body } = await fetch(endpoint() + url);
    response.writeHead(status, {
      "access-control-allow-origin": "*",
      "access-control-expose-headers": "link",
      link: headers.get("link") ?? "",
    });
    spoil(url, Readable.fromWeb(body)).pipe(response);
  });
}
