import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Downloads } from "../../src/host/hub/downloads.ts";
import { Hub, type HubOptions } from "../../src/host/hub/hub.ts";
import { parseHubName } from "../../src/model/hub.ts";
import { expectRejection, FILES, scratchFolder } from "../model/support.ts";
import { COMMIT, MockHub, REPOSITORY } from "./mock-hub.ts";

const WEIGHTS = "model.safetensors";
const BYTES = FILES[WEIGHTS];

async function download(options: HubOptions, file = WEIGHTS): Promise<Buffer | undefined> {
  const hub = new Hub(options);
  const source = await hub.checkpoint(await hub.list(REPOSITORY, COMMIT), new Downloads(scratchFolder())).open(file);
  return source && Buffer.from(await source.read(0, source.size));
}

test.each([
  ["owner/Name-1.7B", { repository: "owner/Name-1.7B", revision: "main" }],
  ["a/b@refs/pr/1", { repository: "a/b", revision: "refs/pr/1" }],
  [`a/b@${COMMIT.toUpperCase()}`, { repository: "a/b", revision: COMMIT }],
  ...["name", "a/b/c", "./b", "../b", "/b", "a/..", "a/b@", "a/b@..", "a/b?x", "a b/c", "a/b\n"].map((text) => [
    text,
    undefined,
  ]),
])("the hub name %j is %j", (text, expected) => {
  expect(parseHubName(text as string)).toEqual(expected);
});

test("a branch is looked up, and a commit is not", async () => {
  const mock = await MockHub.start();
  mock.branches.set("refs/pr/1", COMMIT);
  const hub = new Hub(mock.options());
  expect([await hub.commitOf(REPOSITORY, "refs/pr/1"), await hub.commitOf(REPOSITORY, COMMIT)]).toEqual([
    COMMIT,
    COMMIT,
  ]);
  expect(mock.requests).toHaveLength(1);
});

test("files on every page of the list arrive whole, and an unlisted one is absent", async () => {
  const mock = await MockHub.start();
  for (const [name, bytes] of Object.entries(FILES))
    expect((await download(mock.options(), name))?.equals(bytes)).toBe(true);
  expect(await download(mock.options(), "chat_template.jinja")).toBeUndefined();
});

test("a file is fetched when first read, and only once", async () => {
  const mock = await MockHub.start();
  const reports: number[] = [];
  const hub = new Hub({ ...mock.options(), progress: (_, done, total) => reports.push(done / total) });
  const checkpoint = hub.checkpoint(await hub.list(REPOSITORY, COMMIT), new Downloads(scratchFolder()));
  const sources = [await checkpoint.open(WEIGHTS), await checkpoint.open(WEIGHTS)];
  expect(mock.count("/resolve/")).toBe(0);
  await Promise.all(sources.map((source) => source?.read(0, 8)));
  expect(mock.count("/resolve/")).toBe(1);
  expect([reports[0], reports.indexOf(1)]).toEqual([0, reports.length - 1]);
});

test("the token goes to the hub, and neither after a redirect nor after a link to another host", async () => {
  const mock = await MockHub.start();
  await download(mock.options({ HF_TOKEN: " hf_secret\n" }));
  const seen = new Set(mock.requests.map(({ host, authorization }) => `${host} ${authorization}`));
  expect([...seen]).toEqual(["hub Bearer hf_secret", "storage undefined"]);
});

test("a bad token or endpoint is refused without being shown", async () => {
  const mock = await MockHub.start();
  const withPassword = mock.endpoint.replace("//", "//me:secret@");
  for (const environment of [{ HF_TOKEN: "hf_\nsecret" }, { HF_ENDPOINT: withPassword }, { HF_ENDPOINT: "secret" }]) {
    await expectRejection(download(mock.options(environment)), "bad-input", Object.keys(environment)[0]);
    await expect(download(mock.options(environment))).rejects.not.toThrow("secret");
  }
  expect(mock.requests).toEqual([]);
});

const FAULTS: [string, (response: ServerResponse) => unknown, string][] = [
  ["a web page", (response) => response.end("<html>Sign in</html>"), `ended after 20 of ${BYTES.length} bytes`],
  ["one wrong byte", (response) => response.end(Uint8Array.from(BYTES).with(-1, 0)), "its hash is not the one listed"],
  ["a byte too many", (response) => response.end(Buffer.concat([BYTES, Buffer.of(0)])), "it is longer than"],
  ["a cut connection", (response) => response.write(BYTES.subarray(0, 999), () => response.destroy()), "closed"],
  ["a busy server", (response) => response.writeHead(503).end(), "HTTP 503"],
  ["a rate limit", (response) => response.writeHead(429).end(), "HTTP 429"],
];

test.each(FAULTS)("%s is tried again five times, and then named", async (_, spoil, cause) => {
  const mock = await MockHub.start();
  mock.fail(WEIGHTS, 5, spoil);
  expect((await download(mock.options()))?.equals(BYTES)).toBe(true);
  mock.fail(WEIGHTS, 6, spoil);
  await expectRejection(download(mock.options()), "model-unavailable", `${WEIGHTS} of ${REPOSITORY}@${COMMIT}`, cause);
});

test("a small file is checked against its Git hash", async () => {
  const mock = await MockHub.start();
  mock.fail("config.json", 6, (response) => response.end(`${FILES["config.json"]}`.replace("288", "289")));
  await expectRejection(download(mock.options(), "config.json"), "model-unavailable", "its hash is not the one listed");
});

test.each<[string, (response: ServerResponse) => unknown]>([
  ["before its headers", () => {}],
  ["in its body", (response) => response.write(BYTES.subarray(0, 999))],
])("a download that stalls %s is started again", async (_, spoil) => {
  const mock = await MockHub.start();
  const messages: string[] = [];
  mock.fail(WEIGHTS, 1, spoil);
  const options = {
    ...mock.options({ HF_HUB_DOWNLOAD_TIMEOUT: "0.5" }),
    notify: (text: string) => messages.push(text),
  };
  expect((await download(options))?.equals(BYTES)).toBe(true);
  expect(messages).toContainEqual(expect.stringContaining("nothing came for 0.5 s; trying again"));
});

test("a slow download is no stall", async () => {
  const mock = await MockHub.start();
  mock.fail(WEIGHTS, 1, async (response) => {
    for (let start = 0; start < 25; start++, await sleep(100)) response.write(BYTES.subarray(start, start + 1));
    response.end(BYTES.subarray(25));
  });
  await download(mock.options({ HF_HUB_DOWNLOAD_TIMEOUT: "2" }));
  expect(mock.count(WEIGHTS)).toBe(1);
});

test.each([
  [401, "needs an HF_TOKEN"],
  [403, "private or gated"],
  [404, "no such model, revision or file"],
])("HTTP %i is final", async (status, cause) => {
  const mock = await MockHub.start();
  mock.fail(WEIGHTS, 1, (response) => response.writeHead(status).end());
  await expectRejection(download(mock.options()), "model-unavailable", `HTTP ${status}`, cause);
});

test.each([
  [402, { "x-error-code": "EgressLimitReached" }, "used up its allowance"],
  [401, { "x-error-message": "Invalid credentials in Authorization header" }, "the token is wrong or has expired"],
  [403, { "x-error-message": "Access to this resource is disabled." }, "has been disabled"],
  [400, {}, "it refuses the request"],
])("HTTP %i with %j is not taken for a missing model", async (status, headers, cause) => {
  const mock = await MockHub.start();
  mock.fail(WEIGHTS, 1, (response) => response.writeHead(status, headers).end());
  await expectRejection(download(mock.options()), "model-unavailable", `HTTP ${status}`, cause);
});

test.each([
  [429, { ratelimit: '"resolvers";r=0;t=1' }, 2],
  [503, { ratelimit: '"resolvers";r=2999;t=200', "retry-after": "1" }, 1],
  [503, { ratelimit: '"resolvers";r=2999;t=200', "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" }, 0],
])("after HTTP %i with %j, the wait is %i s", async (status, headers, seconds) => {
  const mock = await MockHub.start();
  const messages: string[] = [];
  mock.fail(WEIGHTS, 1, (response) => response.writeHead(status, headers).end());
  const startedMs = performance.now();
  expect((await download({ ...mock.options(), notify: (text) => messages.push(text) }))?.equals(BYTES)).toBe(true);
  expect(performance.now() - startedMs).toBeGreaterThan(990 * seconds);
  expect(messages).toEqual([expect.stringMatching(seconds > 0 ? `again in ${seconds} s$` : "again$")]);
});

test("a wait is no longer than the hub's window, and can be aborted", async () => {
  const mock = await MockHub.start();
  mock.fail("/tree/", 1, (response) => response.writeHead(429, { "retry-after": "86400" }).end());
  const progress = (task: string, done: number, total: number): never => {
    throw new Error(`${task}: ${done} of ${total}`);
  };
  await expect(download({ ...mock.options(), progress })).rejects.toThrow("waiting for the hub: 1 of 300");
});

test.each(["<html>", '{"sha":"../main"}'])("the answer %s names no commit", async (answer) => {
  const mock = await MockHub.start();
  mock.fail("/revision/", 6, (response) => response.end(answer));
  await expectRejection(new Hub(mock.options()).commitOf(REPOSITORY, "main"), "model-unavailable", "not the JSON");
});

test("a list of files that never ends is refused", async () => {
  const mock = await MockHub.start();
  mock.fail("/tree/", 1000, (response) => response.writeHead(200, { link: '<?cursor=0>; rel="next"' }).end("[]"));
  await expectRejection(download(mock.options()), "local-limit", "101 is past the limit of 100");
});

test("the download limit holds to the byte, and offline makes no request", async () => {
  const mock = await MockHub.start();
  await expectRejection(download({ ...mock.options(), offline: true }), "model-unavailable", "--offline");
  expect(mock.requests).toEqual([]);
  await expectRejection(
    download({ ...mock.options(), maxDownloadBytes: BYTES.length - 1 }),
    "local-limit",
    `${BYTES.length}`,
  );
  expect(mock.count("/resolve/")).toBe(0);
  expect(await download({ ...mock.options(), maxDownloadBytes: BYTES.length })).toHaveLength(BYTES.length);
});
