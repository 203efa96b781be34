import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { TINY, user } from "../support/tiny.ts";
import { bytesOf, servers } from "./support.ts";

const { serve, check, call, start, write, path, model, stored } = await servers();
const ASK = { messages: [user("A secret. ".repeat(20))], max_tokens: 2 };

test("without keys, no other site's page or name gets an answer", async () => {
  const { raw, url } = await serve();
  const { host, port } = new URL(url);
  const statusWith = async (headers) =>
    (await raw("/v1/chat/completions", headers, JSON.stringify(ASK))).resume().statusCode;
  const before = stored();
  const foreign = [
    { host: `evil.example:${port}` },
    { host: "127.0.0.1.evil.example" },
    { origin: "https://evil.example" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
  ];
  expect([await Promise.all(foreign.map(statusWith)), stored()]).toEqual([foreign.map(() => 403), before]);
  const own = [{}, { host: `localhost:${port}` }, { host: `[::1]:${port}` }, { origin: `http://${host}` }];
  expect(await Promise.all(own.map(statusWith))).toEqual(own.map(() => 200));
});

describe("with keys", async () => {
  const { post, get, raw, url } = await serve({ apiKeys: ["first", "second"] });
  const ask = async (key, more = {}) => (await post({ ...ASK, ...more }, { key })).json();

  test("everything but health and the pages needs one", async () => {
    const paths = ["/v1/models", "/metrics", "/v1/ledger/checkpoint", "/v1/key", "/other", `/models/${model.id}.tlm`];
    for (const key of ["none", "", "firs"])
      expect(await Promise.all(paths.map(async (each) => (await get(each, key)).status))).toEqual(paths.map(() => 401));
    expect([(await ask("none")).error.code, (await get("/health")).status]).toEqual(["invalid_api_key", 200]);
    expect((await raw("/v1/models", { host: "api.example", authorization: "bearer first" })).resume().statusCode).toBe(
      200,
    );
    expect(await call(["cross-check", url])).toMatchObject({ status: 2, stderr: expect.stringContaining("401") });
    expect((await call(["cross-check", url], { env: { TALLYSTICK_API_KEY: "second" } })).status).toBe(0);
  });

  test("receipts, parents and cached prefixes belong to one key, also after a restart", async () => {
    const completions = [await ask("first"), await ask("first"), await ask("second")];
    expect(completions.map(({ usage }) => usage.prompt_tokens_details.cached_tokens)).toEqual([0, 192, 0]);
    const [
      {
        id,
        choices: [{ receipt_id: parent, message }],
      },
    ] = completions;
    const restarted = await serve({ apiKeys: ["second", "first"] });
    for (const each of [id, parent, `${id}/inclusion`]) {
      expect(
        await Promise.all(
          ["first", "second"].map(async (key) => (await restarted.get(`/v1/receipts/${each}`, key)).status),
        ),
      ).toEqual([200, 404]);
    }
    const next = { messages: [...ASK.messages, message, user("More")], parent };
    expect([(await ask("first", next)).error, (await ask("second", next)).error.param]).toEqual([undefined, "parent"]);
  });
});

test("transcripts are erased once they are old enough", async () => {
  const young = await model.run(ASK);
  const old = await model.run(ASK, { timeMs: Date.now() - 2 * 86_400_000 });
  await serve({ retainMs: 86_400_000 });
  const isErased = ({ receiptId }) => model.ledgers.find((ledger) => ledger.find(receiptId))[0].attachment.length === 0;
  await expect.poll(() => isErased(old), { timeout: 30_000 }).toBe(true);
  expect(isErased(young)).toBe(false);
});

describe("the command", () => {
  const SERVE = ["serve", "--model", TINY, "--port", "0"];

  test("serves under an alias, a declared system prompt and another key, until SIGTERM", async () => {
    const pair = generateKeyPairSync("ed25519");
    write("signing.pem", pair.privateKey.export({ format: "pem", type: "pkcs8" }));
    write("keys.txt", Buffer.from("\uFEFF# ours\r\n sk-one \r\n\r\n", "utf16le"));
    const { child, ended } = start([
      ...SERVE,
      "--json",
      "--alias",
      "gpt",
      "--system",
      "Be kind.",
      "--signing-key-file",
      "signing.pem",
      "--api-key-file",
      "keys.txt",
    ]);
    try {
      const { url } = JSON.parse((await once(child.stdout, "data"))[0]);
      const response = await fetch(`${url}/v1/chat/completions`, {
        method: "POST",
        headers: { authorization: "Bearer sk-one" },
        body: JSON.stringify({ ...ASK, model: "gpt" }),
      });
      const trust = [path(write("signing.pub", pair.publicKey.export({ format: "pem", type: "spki" })))];
      expect(await check(await bytesOf(response), { trust })).toMatchObject([
        { outcome: "verified", declaredSystem: "Be kind." },
      ]);
      expect(await call([...SERVE.slice(0, -1), new URL(url).port])).toMatchObject({
        status: 2,
        stderr: expect.stringMatching(/cannot listen.*already in use/),
      });
    } finally {
      child.kill("SIGTERM");
    }
    expect(await ended).toMatchObject({ status: 0, stderr: expect.not.stringContaining("secret") });
  });

  test.each([
    [["--host", "0.0.0.0"], /needs --api-key-file/],
    [["--api-key-file", write("empty.txt", "# none\n")], /holds no API key/],
    [["--api-key-file", write("spaced.txt", "top secret\n")], /line 1: an API key/],
    [["--signing-key-file", "empty.txt"], /not an Ed25519 private key/],
    [["--retain", "soon"], /--retain/],
  ])("refuses %j", async (flags, message) => {
    expect(await call([...SERVE, ...flags])).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringMatching(message),
    });
  });
});

test("the pages come with a strict policy and no key, and the model's file is there by its id alone", async () => {
  const { get } = await serve({ apiKeys: ["first"] });
  const html = await (await get("/verify")).text();
  const script = /src="(assets.*?)"/.exec(html)[1];
  for (const each of ["/", "/verify", `/${script}`]) {
    const { status, headers } = await get(each);
    expect([status, headers.get("content-security-policy")]).toEqual([
      200,
      expect.stringMatching(/^default-src 'none'; script-src 'self' 'wasm-unsafe-eval';/),
    ]);
  }
  expect((await get(`/${script.replace("verifier.js", "..%2F..%2Fpackage.json")}`)).status).toBe(404);
  const { source } = model.file;
  expect(await bytesOf(await get(`/models/${model.id}.tlm`, "first"))).toEqual(await source.read(0, source.size));
  expect((await get(`/models/${"0".repeat(64)}.tlm`, "first")).status).toBe(404);
  expect((await (await serve({ modelDownload: false })).get(`/models/${model.id}.tlm`)).status).toBe(403);
});

test("page refuses a folder that is in use, and a hub that could change its markup or policy", async () => {
  expect(await call(["page", "--out", "site"])).toMatchObject({ status: 0 });
  expect(await call(["page", "--out", "site"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("not empty"),
  });
  for (const hub of ["https://a;script-src", "javascript:1", "https://a/'b", "https://user@a"])
    expect(await call(["page", "--out", "other", "--hub", hub])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("--hub"),
    });
});
