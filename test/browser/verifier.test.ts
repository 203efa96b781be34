// The verifier's page, on a tiny model.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { decodeEnvelope, encodeEnvelope, encodeHead } from "../../src/evidence/envelope.ts";
import { formatKey } from "../../src/evidence/keys.ts";
import { formatPem } from "../../src/evidence/policy.ts";
import { COMMIT, MockHub, REPOSITORY } from "../host/mock-hub.ts";
import { servers } from "../server/support.ts";
import { forge } from "../support/forge.ts";
import { signerOf, TINY, tinyBytes, user } from "../support/tiny.ts";
import { give, host, mirror, outcome, shoot, visit } from "./support.ts";

const { model, serve, call, path } = await servers();
const [server, signer, { key }] = [await serve(), await model.signer(), model];
const served = `${server.url}/verify`;
const ask = (request = {}) => model.run({ messages: [user("Hello")], max_tokens: 12, seed: 1, ...request });
const { receipt, text: answer, receiptId } = await ask();
const resign = (edit) => forge(receipt, edit, { signer });
const file = (name, content) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });

let sites = 0;
async function staticSite(...flags) {
  const out = `site${sites++}`;
  const { status, stderr } = await call(["page", "--out", out, ...flags]);
  expect(status, stderr).toBe(0);
  return host(path(out));
}

test("an unknown key is undecided, and nothing is downloaded for it", async () => {
  const { page, requests, check, text } = await visit(served);
  expect(await check(formatKey(signerOf(9).publicKey), receipt)).toMatch(/^Undecided/);
  expect(await text()).toContain(`untrusted-key it is signed by ${key}`);
  expect(await text()).not.toContain("--trust");
  expect(await page.locator(".checklist .passed").count()).toBe(2);
  expect(requests.filter((request) => /models|wasm/.test(request.url()))).toEqual([]);
  await shoot(page, "undecided");

  await page.getByLabel("Trusted key").fill(key);
  expect(await outcome(page)).toMatch(/^Verified/);
  expect(requests.filter((request) => request.method() !== "GET" || !request.url().startsWith(server.url))).toEqual([]);
});

test("an earlier result is gone as soon as the input changes", async () => {
  const { page, check } = await visit(served);
  await check(key, receipt);
  await page.getByLabel("Trusted key").fill(`${key}0`);
  expect(await page.getByRole("status").textContent()).not.toMatch(/^Verified/);
  expect(await outcome(page)).toMatch(/^Undecided.*is not a public key/);
  await page.getByLabel("Trusted key").fill("");
  expect(await page.getByRole("status").textContent()).toMatch(/^Waiting/);
});

const envelope = decodeEnvelope(Uint8Array.from(receipt));
const flipped = (bytes) => bytes.map((byte, index) => (index === bytes.length - 1 ? byte ^ 1 : byte));
const IDENTITY = Uint8Array.from({ length: 32 }, (_, index) => +(index === 0));

test.each([
  [
    "a changed signature",
    encodeEnvelope({ ...envelope, signature: flipped(envelope.signature) }),
    "Refuted",
    "signature",
  ],
  [
    "the identity key",
    encodeEnvelope({ ...envelope, key: IDENTITY, signature: Buffer.concat([IDENTITY], 64) }),
    "Refuted",
    "signature",
  ],
  ["a cut file", receipt.subarray(0, -3), "Refuted", "format"],
  ["a changed transcript", flipped(receipt), "Refuted", "transcript"],
  ["another temperature", resign(({ inputs }) => (inputs.settings.temperature = 5)), "Refuted", "settings"],
  ["a hidden token", resign(({ inputs }) => inputs.prompt.unshift(5)), "Refuted", "prompt"],
  ["other logits", resign(({ output }) => (output.marks = flipped(output.marks))), "Refuted", "logits"],
  ["a false stop", resign(({ output }) => (output.stop = "eos")), "Refuted", "stop"],
  ["a withheld transcript", encodeHead(envelope), "Undecided", "transcript-withheld"],
  ["a newer contract", resign(({ statement }) => (statement.contract = 99)), "Undecided", "newer-format"],
  ["a model that is nowhere", resign(({ statement }) => statement.model.fill(1)), "Undecided", "model-unavailable"],
])("%s ends as on the command line", async (_, evidence, heading, code) => {
  const { page, check } = await visit(served);
  expect(await check(key, evidence)).toMatch(new RegExp(`^${heading} \\w`));
  expect(await page.locator(".reason code").textContent()).toBe(code);
  expect(await page.locator("main").innerText()).not.toContain("certified");
  const { json } = await call(["verify", "-", "--trust", key, "--json"], { input: evidence });
  expect(json).toMatchObject({ outcome: heading.toLowerCase(), code });
  await shoot(page, `code-${code}`);
});

test.each([
  ["a file cut in its head", receipt.subarray(0, 20), 0],
  [
    "a request that is none, of a model that is nowhere",
    resign(({ inputs, statement }) => Object.assign(inputs, { request: Buffer.from("{}") }) && statement.model.fill(1)),
    4,
  ],
  ["a false stop", resign(({ output }) => (output.stop = "eos")), 7],
])("for %s, only the checks that ran are shown as passed", async (_, evidence, passed) => {
  const { page, check } = await visit(served);
  expect(await check(key, evidence)).toMatch(/^Refuted/);
  expect(await page.locator(".checklist .passed").count()).toBe(passed);
});

test("a fork has a card of its own, and so has a refutation behind many undecided receipts", async () => {
  const { page, check } = await visit(served);
  expect(await check(key, Buffer.concat([receipt, resign(({ statement }) => statement.timeMs++)]))).toMatch(
    /^Refuted.*one place/,
  );
  expect(await page.locator(".card > summary b").allTextContents()).toEqual(["Verified", "Verified", "Refuted"]);
  const withheld = Array.from({ length: 230 }, () => encodeHead(envelope));
  expect(await check(key, Buffer.concat([...withheld, flipped(receipt)]))).toMatch(
    /230 undecided. The conversation in this file/,
  );
});

test("what is no receipt is never verified, nor refuted", async () => {
  const { page, check } = await visit(served);
  expect(await check(key, Buffer.from("a photo"), "photo.jpg")).toMatch(/^Undecided.*photo.jpg is not a receipt/);
  await shoot(page, "unusable");
  expect(await check(key, Buffer.alloc(0))).toMatch(/^Undecided.*is empty/);
  await call(["trace", "--out", "a.trace"]);
  expect(await check(key, readFileSync(path("a.trace")), "a.trace")).toMatch(/^Undecided.*no receipt in a.trace/);
  await page.getByLabel("Receipt").setInputFiles([file("good", receipt), file("bad", "text")]);
  expect(await outcome(page)).toMatch(/^Undecided.*bad is not a receipt/);
});

test("it takes pasted base64, a saved response, a key in PEM, and a key file as Windows saves it", async () => {
  const { page, text } = await visit(served);
  const saved = Buffer.from(`\uFEFF${formatPem(signer.publicKey).replaceAll("\n", "\r\n")}\r\n`, "utf16le");
  await page.getByLabel("open its file").setInputFiles(file("key.pem", saved));
  await page
    .getByLabel("Or paste it")
    .fill(`"${Buffer.from(receipt).toString("base64url").replace(/.{64}/g, "$&\n")}"`);
  expect(await outcome(page)).toMatch(/^Verified/);

  const completion = await (await server.post({ messages: [user("Hi")], max_tokens: 4 })).json();
  await page.getByLabel("Or paste it").fill(JSON.stringify(completion));
  expect(await outcome(page)).toMatch(/^Verified/);
  completion.choices[0].message.content += "!";
  await page.getByLabel("Or paste it").fill(JSON.stringify(completion));
  expect(await outcome(page)).toMatch(/^Refuted/);
  expect(await text()).toContain("not-this-response");
});

test("dropped files go where they belong, but a key that comes with a receipt is not trusted", async () => {
  const { page, text } = await visit(served);
  const drop = (files) =>
    page.evaluate(
      (given) => {
        const dataTransfer = new DataTransfer();
        for (const [name, bytes] of given) dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
      },
      Object.entries(files).map(([name, content]) => [name, [...Buffer.from(content)]]),
    );
  await page.getByLabel("Trusted key").waitFor();
  await drop({ "a.receipt": receipt, "a.pub": key });
  await page.getByRole("alert").waitFor();
  expect(await text()).toContain("a.pub came along with the receipt");
  expect(await page.getByLabel("Trusted key").inputValue()).toBe("");
  await drop({ "a.pub": key });
  expect(await outcome(page)).toMatch(/^Verified/);
});

test.each([
  ["Promised model's id", "1".repeat(64), model.id, "wrong-model"],
  [
    "Request that you sent",
    "{}",
    JSON.stringify({ messages: [user("Hello")], max_tokens: 12, seed: 1 }),
    "not-this-request",
  ],
  [
    "Answer that you got",
    "another",
    JSON.stringify({ receiptId, text: answer, stopReason: "length" }),
    "not-this-response",
  ],
])("the field %s is held against the receipt", async (label, wrong, right, code) => {
  const { page, check, text } = await visit(served);
  await page.getByText("Compare with what you hold").click();
  await page.getByLabel(label).fill(wrong);
  expect(await check(key, receipt)).toMatch(/^Refuted/);
  expect(await text()).toContain(code);
  await page.getByLabel(label).fill(right);
  expect(await outcome(page)).toMatch(/^Verified/);
});

test("markup, controls and overrides in a receipt stay text", async () => {
  const content = '<img src=x onerror="alert(1)"><b id="planted">\u001b[2J\u202Egnp.exe';
  const named = forge(
    (await ask({ messages: [user(content)] })).receipt,
    ({ statement }) => (statement.origin.repository = "<i>a</i>"),
    { signer },
  );
  const { page, check, text } = await visit(served);
  expect(await check(key, named, "<u>name")).toMatch(/^Verified/);
  expect(await text()).toContain('<img src=x onerror="alert(1)"><b id="planted">\\u001b[2J\\u202egnp.exe');
  expect(await text()).toContain("That they are <i>a</i> is only the signer's word");
  expect(await page.locator("main :is(img, i, u, #planted)").count()).toBe(0);
});

test("several receipts each get a card, a chain links, and the worst outcome leads", async () => {
  const messages = [user("Hello"), { role: "assistant", content: answer }, user("And?")];
  const second = await ask({ messages, parent: receiptId });
  const { page, check, text } = await visit(served);
  expect(await check(key, second.receipt)).toMatch(/^Verified/);
  expect(await text()).toContain("does not prove that it was said");
  expect(await check(key, Buffer.concat([second.receipt, receipt]))).toMatch(/^Verified 2 verified, 0 refuted/);
  expect(await page.locator(".passed").filter({ hasText: "the turn before" }).count()).toBe(1);
  expect(await check(key, Buffer.concat([receipt, flipped(second.receipt)]))).toMatch(/^Refuted 1 verified, 1 refuted/);
  await shoot(page, "several");
});

test("a whole export is counted, though only its first receipts are listed", async () => {
  for (let seed = 0; seed < 30; seed++) await ask({ seed });
  await call(["ledger", "export", "--out", "all.export"]);
  const size = model.ledgers.read(model.ledgers.choose(), (ledger) => ledger.size);
  const { check, text } = await visit(served);
  expect(await check(key, readFileSync(path("all.export")))).toMatch(
    `Verified ${size} verified, 0 refuted, 0 undecided.`,
  );
  expect(await text()).toContain(`${size - 20} more were checked`);
});

test("a static page takes a converted file, a checkpoint's files, or a model beside it; and keeps it", async () => {
  const bare = await staticSite();
  const checkpoint = readdirSync(TINY).map((name) => file(name, readFileSync(join(TINY, name))));
  for (const files of [[file("tiny.tlm", await tinyBytes())], checkpoint]) {
    const { page, check, text } = await visit(bare);
    expect(await check(key, receipt)).toMatch(/^Undecided The model could not be fetched/);
    await page.getByLabel("Model files").setInputFiles(files);
    expect(await outcome(page)).toMatch(/^Verified/);
    expect(await text()).toContain("Origin claimed");
    await page.reload();
    expect(await check(key, receipt)).toMatch(/^Verified/);
    await page.getByText("Model", { exact: true }).click();
    await page.getByText("Compare with what you hold").click();
    await shoot(page, "options");
    await page.getByRole("button", { name: "Remove" }).click();
    await page.getByRole("button", { name: "Remove" }).waitFor({ state: "detached" });
    expect(await check(key, receipt)).toMatch(/^Undecided/);
  }
  expect(await (await visit(await staticSite("--model", TINY))).check(key, receipt)).toMatch(/^Verified/);
});

test("another model is passed over, and a damaged one neither refutes nor is kept", async () => {
  const { page, check, text } = await visit(await staticSite());
  await page.getByLabel("Model files").setInputFiles(file("other.tlm", await tinyBytes({}, "qwen2")));
  expect(await check(key, receipt)).toMatch(/^Undecided/);
  expect(await text()).toContain("Passed over other.tlm: it is model");
  const damaged = await tinyBytes();
  damaged[5000] ^= 1;
  await page.getByLabel("Model files").setInputFiles(file("damaged.tlm", damaged));
  expect(await outcome(page)).toMatch(/^Undecided Something failed in this browser/);
  await page.getByLabel("Model files").setInputFiles(file("sound.tlm", await tinyBytes()));
  expect(await outcome(page)).toMatch(/^Verified/);
});

test("a claimed origin is confirmed or refuted by the hub, and a damaged download blames nobody", async () => {
  const hub = await MockHub.start();
  let isSpoilt = true;
  const spoil = (url, body) => (isSpoilt && url.endsWith("safetensors") ? Readable.from(body).map(flipped) : body);
  const site = await staticSite("--hub", await mirror(() => hub.endpoint, spoil), "--model", TINY);
  const fromHub = (edit = (_statement) => {}) =>
    resign(({ statement }) =>
      edit(Object.assign(statement, { origin: { ...statement.origin, repository: REPOSITORY, commit: COMMIT } })),
    );
  const { page, check, text } = await visit(site);
  const confirm = () =>
    page
      .getByRole("button", { name: "Confirm with the hub" })
      .click()
      .then(() => outcome(page));

  await check(key, fromHub());
  expect(hub.requests).toEqual([]);
  expect(await confirm()).toMatch(/^Undecided/);
  expect(await text()).toContain("its hash is not the one listed");
  isSpoilt = false;
  await check(key, fromHub());
  expect(await confirm()).toMatch(/^Verified/);
  expect(await text()).toContain("Origin confirmed");
  expect(
    await check(
      key,
      fromHub(({ model: id }) => id.fill(7)),
    ),
  ).toMatch(/^Refuted The weights are not those/);
});

test("a server with API keys gives its model only for one", async () => {
  const { page, check, text } = await visit(`${(await serve({ apiKeys: ["secret"] })).url}/verify`);
  expect(await check(key, receipt)).toMatch(/^Undecided/);
  expect(await text()).toContain("needs one of that server's API keys");
  await page.getByText("Model", { exact: true }).click();
  await page.getByLabel("API key").fill("secret");
  expect(await outcome(page)).toMatch(/^Verified/);
});

test("it works by keyboard alone, and fits a phone", async () => {
  const { page } = await visit(served, { viewport: { width: 320, height: 640 } });
  await page.getByLabel("Trusted key").waitFor();
  for (const text of [undefined, undefined, undefined, undefined, Buffer.from(receipt).toString("base64"), key]) {
    await page.keyboard.press("Tab");
    if (text) await page.keyboard.insertText(text);
  }
  expect(await outcome(page)).toMatch(/^Verified/);
  await page.getByText("Signer, model and settings").press("Enter");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);
});

test.each([
  ["serve", async () => served],
  ["a static host", staticSite],
])("on %s, the policy stops markup and other hosts", async (_, site) => {
  const { page } = await visit(await site());
  const elsewhere = await mirror(() => server.url);
  await give(page, key, receipt);
  page.removeAllListeners("console");
  await expect(page.evaluate(() => (document.body.innerHTML = "<b>"))).rejects.toThrow("TrustedHTML");
  await expect(page.evaluate((url) => fetch(url), `${elsewhere}/health`)).rejects.toThrow("Failed to fetch");
});
