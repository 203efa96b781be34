// The hub as people meet it: cut downloads, an existing cache, a saved token, a gate and a proxy.
import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { ModelStore } from "../../src/host/models.ts";
import { expectRejection, FILES, FIXTURE_ID, scratchFolder } from "../model/support.ts";
import { workspace } from "../support/cli.ts";
import { hex } from "../support/tiny.ts";
import { COMMIT, listOf, MockHub, REPOSITORY } from "./mock-hub.ts";

const WEIGHTS = "model.safetensors";
const BYTES = FILES[WEIGHTS];
const cli = workspace();

async function setUp(environment = {}) {
  const [hub, home] = [await MockHub.start(), scratchFolder()];
  const store = (more = {}) => new ModelStore({ home, ...hub.options(environment), ...more });
  const convert = async (more) => hex((await store(more).resolve(REPOSITORY, "q8")).id);
  const ranges = () => hub.requests.filter(({ host }) => host === "storage").map(({ range }) => range);
  return {
    hub,
    store,
    convert,
    ranges,
    stored: () => readdirSync(join(home, "models")).map((name) => name.split("-")[0]),
  };
}

function put(path: string, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

const cutAt = (bytes) => (response) => response.write(bytes, () => setTimeout(() => response.destroy(), 200));

describe("a cut download goes on from its end", () => {
  test("at the next attempt", async () => {
    const { hub, convert, ranges } = await setUp();
    hub.fail(WEIGHTS, 1, cutAt(BYTES.subarray(0, 9000)));
    expect([await convert(), ranges()]).toEqual([FIXTURE_ID, ["bytes=9000-"]]);
  });

  test("at the next call, and then leaves nothing", async () => {
    const { hub, convert, ranges, stored } = await setUp();
    hub.fail(WEIGHTS, 6, cutAt(BYTES.subarray(0, 9000)));
    await expectRejection(convert(), "model-unavailable", WEIGHTS);
    expect([await convert(), ranges(), stored()]).toEqual([FIXTURE_ID, ["bytes=9000-"], ["branch", "hub"]]);
    expect(hub.count("tokenizer.json")).toBe(1);
  });

  test("unless what came was wrong", async () => {
    const { hub, convert, ranges } = await setUp();
    hub.fail(WEIGHTS, 1, cutAt("<html>"));
    expect([await convert(), ranges()]).toEqual([FIXTURE_ID, ["bytes=6-", undefined]]);
  });

  test("after the process was killed; and the model can be listed and removed", async () => {
    const { hub, ranges } = await setUp();
    const options = { env: hub.options().environment };
    const sent = new Promise((resolve) =>
      hub.fail(WEIGHTS, 1, (response) => response.write(BYTES.subarray(0, 9000), resolve)),
    );
    const { child, ended } = cli.start(["convert", REPOSITORY], options);
    await sent.then(() => sleep(1000));
    child.kill("SIGKILL");
    await ended;
    expect((await cli.call(["convert", REPOSITORY, "--json"], options)).json.modelId).toBe(FIXTURE_ID);
    expect(ranges()).toEqual(["bytes=9000-"]);

    const { modelId } = (await cli.call(["convert", REPOSITORY, "--recipe", "q4", "--json"], options)).json;
    const listed = async () => (await cli.call(["models", "list", "--json"])).lines.map((line) => line.modelId).sort();
    expect(await listed()).toEqual([FIXTURE_ID, modelId].sort());
    expect((await cli.call(["models", "list"])).stdout).toMatch(`q4/1  llama/1  ${REPOSITORY}@${COMMIT}\n`);
    for (const name of ["", modelId.slice(0, 7), "null", "null@null", "someone"])
      expect((await cli.call(["models", "remove", name])).status).toBe(2);
    await cli.call(["models", "remove", modelId.slice(0, 8)]);
    expect(await listed()).toEqual([FIXTURE_ID]);
    await cli.call(["models", "remove", REPOSITORY]);
    expect(await listed()).toEqual([]);
  });
});

describe("Hugging Face's cache", () => {
  const cacheOf = (hub) => join(hub.cacheHome, "hub/models--someone--tiny");

  test("serves whole files, which need no download allowance, and never a damaged one", async () => {
    const { hub, store } = await setUp();
    const { lfs } = listOf(FILES).find(({ path }) => path === WEIGHTS);
    put(join(cacheOf(hub), "blobs", lfs.oid), BYTES);
    put(join(cacheOf(hub), "snapshots", COMMIT, "tokenizer.json"), FILES["tokenizer.json"]);
    put(join(cacheOf(hub), "snapshots", COMMIT, "config.json"), `${FILES["config.json"]}`.replace("1024", "1000"));
    const { id, confirmed } = await store({ maxDownloadBytes: 2000 }).resolve(REPOSITORY, "q8");
    expect([hex(id), confirmed]).toEqual([FIXTURE_ID, true]);
    expect([WEIGHTS, "tokenizer.json", "/config.json"].map((name) => hub.count(name))).toEqual([0, 0, 1]);
  });

  test.each([
    [{ offline: true }, {}],
    [{}, { HF_HUB_OFFLINE: "1" }],
  ])("serves offline (%j %j), but as a folder, with no origin", async (options, environment) => {
    const { hub, store } = await setUp(environment);
    await expectRejection(store(options).resolve(REPOSITORY, "q8"), "model-unavailable", "forbids a download");
    put(join(cacheOf(hub), "refs/main"), COMMIT);
    for (const [name, bytes] of Object.entries(FILES)) put(join(cacheOf(hub), "snapshots", COMMIT, name), bytes);
    const { id, origin } = await store(options).resolve(REPOSITORY, "q8");
    expect([hex(id), origin.repository, hub.requests]).toEqual([FIXTURE_ID, null, []]);
  });
});

test.each([
  [{}, "Bearer hf_saved"],
  [{ HF_TOKEN: "hf_given" }, "Bearer hf_given"],
  [{ HUGGING_FACE_HUB_TOKEN: "hf_older" }, "Bearer hf_older"],
  [{ HF_TOKEN: "hf_given", HUGGING_FACE_HUB_TOKEN: "hf_older" }, "Bearer hf_given"],
  [{ HF_HUB_DISABLE_IMPLICIT_TOKEN: "1" }, undefined],
])("with a saved token and %j, the hub gets %s", async (environment, authorization) => {
  const { hub, convert } = await setUp(environment);
  put(join(hub.cacheHome, "token"), "hf_saved\r\n");
  await convert();
  expect(hub.requests[0].authorization).toBe(authorization);
});

test("a gated model says what to do", async () => {
  const { hub, convert } = await setUp();
  hub.fail("/resolve/", 1, (response) => response.writeHead(403, { "x-error-code": "GatedRepo" }).end());
  await expectRejection(convert(), "model-unavailable", "accept its terms", "HF_TOKEN");
});

test("a proxy carries every request, except to hosts in NO_PROXY, and its password is never shown", async () => {
  const tunnels = [];
  const proxy = createServer().listen(0, "127.0.0.1");
  proxy.on("connect", ({ url, headers }, socket) => {
    tunnels.push(headers["proxy-authorization"]);
    const onward = connect(Number(url.split(":")[1]), "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const end of [socket, onward]) end.on("error", () => {});
    socket.pipe(onward).pipe(socket);
  });
  onTestFinished(() => void proxy.close());
  await once(proxy, "listening");
  const HTTP_PROXY = `me:secret@127.0.0.1:${proxy.address().port}`;

  expect([await (await setUp({ HTTP_PROXY, NO_PROXY: "127.0.0.1" })).convert(), tunnels]).toEqual([FIXTURE_ID, []]);
  expect(await (await setUp({ HTTP_PROXY })).convert()).toBe(FIXTURE_ID);
  expect(new Set(tunnels)).toEqual(new Set([`Basic ${btoa("me:secret")}`]));
  const { convert } = await setUp({ HTTP_PROXY: "http://me:secret@[" });
  await expectRejection(convert(), "bad-input", "HTTP_PROXY");
  await expect(convert()).rejects.not.toThrow("secret");
});
