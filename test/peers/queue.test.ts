// A real Valkey, on a free port of this machine.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { formatKey } from "../../src/evidence/keys.ts";
import { QUEUE_NAME } from "../../src/host/queue/connection.ts";
import { workspace } from "../support/cli.ts";
import { forge } from "../support/forge.ts";
import { hex, loadTiny, memoryNotary, SIGNER, TINY, turnOn, user } from "../support/tiny.ts";

const { call, start, write, path } = workspace();
const PASSWORD = "p@ss-word";
const children = new Set();
const stopAll = () => Promise.all([...children].map((child) => kill(child)));
afterEach(stopAll);
afterAll(stopAll);

function adopt(child) {
  children.add(child);
  child.on("close", () => children.delete(child));
  return child;
}

async function kill(child, signal = "SIGKILL") {
  child.kill(signal);
  if (children.has(child)) await once(child, "close");
}

function heard(stream, pattern) {
  let text = "";
  return new Promise((resolve, reject) => {
    stream.on("close", () => reject(new Error(`it ended before ${pattern}: ${text}`)));
    stream.on("data", (chunk) => {
      text += chunk;
      if (pattern.test(text)) resolve(text);
    });
  });
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

async function startValkey(given?: number) {
  const port = given ?? (await freePort());
  const server = adopt(
    spawn("valkey-server", ["--bind", "127.0.0.1", "--port", port, "--save", "", "--requirepass", PASSWORD]),
  );
  await heard(server.stdout, /Ready to accept/);
  return { server, port, url: `redis://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}` };
}

const signerKey = formatKey(SIGNER.publicKey);
const at = (name) => ({ env: { TALLYSTICK_HOME: path(name) } });
const workerKeys = await Promise.all(
  ["one", "two"].map(async (name) => (await call(["keys", "show", "--role", "verdicts"], at(name))).stdout.trim()),
);
const trusting = (...keys) => keys.flatMap((key) => ["--trust", key]);

/** It is slow, so that it is always in the middle of a job. */
async function startWorker(url, name, flags = ["--backend", "wasm", "--arithmetic", "ring", "--threads", "1"]) {
  const worker = start(
    ["worker", "--queue", url, "--model", TINY, "--json", ...trusting(signerKey), ...flags],
    at(name),
  );
  await heard(adopt(worker.child).stderr, /Waiting for jobs/);
  return worker;
}

const [model, notary] = [await loadTiny(), memoryNotary()];
const turns = await Promise.all(
  Array.from({ length: 300 }, (_, index) => turnOn(model, { messages: [user(`Turn ${index}`)] }, { notary })),
);
write("many", Buffer.concat(turns.map(({ receipt }) => receipt)));
write("single", turns[0].receipt);
const everyOne = turns.map(({ receiptId, text }) => ({ receiptId: hex(receiptId), outcome: "verified", text }));
const audit = (url, args, keys = workerKeys) => {
  const started = start(["verify", ...args, "--queue", url, "--json", ...trusting(signerKey, ...keys)], at("auditor"));
  adopt(started.child);
  return started;
};

test("two workers share an audit, one is killed, and every receipt gets exactly one result", async () => {
  const { url, port } = await startValkey();
  const [doomed, survivor] = [await startWorker(url, "one"), await startWorker(url, "two")];
  const { ended } = audit(url, ["many"]);
  await heard(doomed.child.stdout, /(.*\n){20}/);
  await kill(doomed.child);
  const { status, lines } = await ended;
  expect([status, lines]).toMatchObject([0, everyOne]);
  expect(new Set(lines.map(({ worker }) => worker))).toEqual(new Set(workerKeys));

  survivor.child.kill("SIGTERM");
  expect(await survivor.ended).toMatchObject({ status: 0, stdout: expect.not.stringContaining("Turn") });
  const client = new Redis({ host: "127.0.0.1", port, password: PASSWORD });
  const left = await client.keys("*");
  const events = (
    await client.xrange(
      left.find((key) => key.endsWith(":events")),
      "-",
      "+",
    )
  ).map(([, fields]) => fields);
  client.disconnect();
  const answers = events
    .filter((fields) => fields.includes("returnvalue"))
    .map((fields) => Buffer.from(fields[fields.indexOf("returnvalue") + 1], "base64"));
  expect(answers.length).toBeGreaterThanOrEqual(300);
  expect(answers.filter((answer) => answer.includes("replayMs"))).toEqual([]);
  expect(left.filter((key) => !/:(meta|id|marker|stalled-check|stalled|events)$/.test(key))).toEqual([]);
});

test("a forgery is refuted, and a chain is linked, with no model at the auditor's", async () => {
  const { url } = await startValkey();
  await startWorker(url, "one", []);
  const messages = [user("Turn 0"), { role: "assistant", content: turns[0].text }, user("More")];
  const child = await turnOn(model, { messages, parent: hex(turns[0].receiptId) }, { notary });
  const forged = forge(turns[1].receipt, ({ output }) => (output.tokens[2] ^= 1));
  const { status, lines } = await audit(url, [write("three", Buffer.concat([child.receipt, forged, turns[0].receipt]))])
    .ended;
  const position = turns[1].promptTokens.length + 2;
  expect([status, lines]).toMatchObject([
    1,
    [{ chain: "linked" }, { code: "sampling", blame: "signer", position }, everyOne[0]],
  ]);
});

test("a worker that is not trusted decides nothing", async () => {
  const { url } = await startValkey();
  await startWorker(url, "one", []);
  expect(await audit(url, ["single"], [workerKeys[1]]).ended).toMatchObject({
    status: 3,
    lines: [{ code: "untrusted-key", message: expect.stringContaining(workerKeys[0]) }],
  });
});

test("a queue that restarts with nothing loses no job", async () => {
  const { url, port, server } = await startValkey();
  const worker = await startWorker(url, "one");
  const { ended } = audit(url, ["many"]);
  await heard(worker.child.stdout, /(.*\n){20}/);
  await kill(server);
  await startValkey(port);
  expect(await ended).toMatchObject({ status: 0, lines: everyOne });
});

test("an audit that is interrupted takes its conversations back", async () => {
  const { url, port } = await startValkey();
  const client = new Redis({ host: "127.0.0.1", port, password: PASSWORD });
  const jobs = () => client.keys("*:*-*-*-*-*");
  const { child, ended } = audit(url, ["many"]);
  await expect.poll(async () => (await jobs()).length, { timeout: 30_000 }).toBe(256);
  child.kill("SIGINT");
  expect([(await ended).status, await jobs()]).toEqual([130, []]);
  client.disconnect();
});

test("a job that has been started three times, however those ended, is given up", async () => {
  const { url, port } = await startValkey();
  const client = new Redis({ host: "127.0.0.1", port, password: PASSWORD });
  const jobs = () => client.keys("*:*-*-*-*-*");
  const { ended } = audit(url, ["single"]);
  await expect.poll(jobs, { timeout: 30_000 }).toHaveLength(1);
  await client.hset((await jobs())[0], "ats", 3);
  client.disconnect();
  await startWorker(url, "one", []);
  expect(await ended).toMatchObject({
    status: 3,
    lines: [{ code: "queue-unavailable", message: expect.stringContaining("3 tries") }],
  });
});

test("a worker removes what a killed audit left an hour ago, though no other job comes", async () => {
  const { url, port } = await startValkey();
  const connection = { host: "127.0.0.1", port, password: PASSWORD };
  const queue = new Queue(QUEUE_NAME, { connection });
  const finish = async ({ name }) => name === "good" || Promise.reject(new Error("bad"));
  const earlier = new Worker(QUEUE_NAME, finish, { connection });
  const finished = async () => (await queue.getJobs(["completed", "failed"])).map(({ id }) => id).sort();
  for (const [batch, minutes] of [61, 50].entries()) {
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() - 60_000 * minutes);
    for (const name of ["good", "bad"]) await queue.add(name, {}, { jobId: `${name}-${minutes}` });
    await expect.poll(finished, { timeout: 30_000 }).toHaveLength(2 * (batch + 1));
    clock.mockRestore();
  }
  await earlier.close();
  await startWorker(url, "one", []);
  await expect.poll(finished, { timeout: 30_000 }).toEqual(["bad-50", "good-50"]);
  await queue.close();
});

test("the password in the environment also serves a URL that names a user", async () => {
  const { port } = await startValkey();
  const client = new Redis({ host: "127.0.0.1", port, password: PASSWORD });
  await client.acl("SETUSER", "an@auditor", "on", ">other", "~*", "+@all");
  client.disconnect();
  for (const [login, password] of [
    ["an%40auditor@", "other"],
    ["", PASSWORD],
  ]) {
    const env = { ...at("one").env, TALLYSTICK_QUEUE_PASSWORD: password };
    const { child } = start(["worker", "--queue", `redis://${login}127.0.0.1:${port}`], { env });
    await heard(adopt(child).stderr, /Waiting for jobs/);
  }
  expect(await call(["worker", "--queue", `redis://:100%@127.0.0.1:${port}`])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("%25"),
  });
});

test("a frozen worker is given up on, and a revoked one's results are not resumed", async () => {
  const { url } = await startValkey();
  const worker = await startWorker(url, "one");
  const { ended } = audit(url, ["many", "--queue-wait", "2", "--resume"]);
  await heard(worker.child.stdout, /(.*\n){40}/);
  worker.child.kill("SIGSTOP");
  const { status, lines } = await ended;
  expect([status, lines[0].worker, lines.at(-1).message]).toEqual([
    3,
    workerKeys[0],
    expect.stringMatching(/no worker/),
  ]);
  const revoked = trusting(signerKey, workerKeys[0], `revoked:${workerKeys[0]}`);
  const resumed = await call(["verify", "many", "--resume", "--json", "--model", TINY, ...revoked], at("auditor"));
  expect([resumed.status, resumed.lines.filter((line) => line.resumed)]).toEqual([0, []]);
});

const unavailable = (port, cause) => ({
  outcome: "undecided",
  code: "queue-unavailable",
  message: expect.stringMatching(`redis://127.0.0.1:${port} .*${cause}`),
});

test.each(["SIGKILL", "SIGSTOP"])(
  "a queue that gets %s leaves the rest undecided, and they can be resumed",
  async (signal) => {
    const { url, port, server } = await startValkey();
    const worker = await startWorker(url, "one");
    const { ended } = audit(url, ["many", "--queue-wait", "2", "--resume"]);
    await heard(worker.child.stdout, /(.*\n){40}/);
    server.kill(signal);
    const { status, lines } = await ended;
    expect([status, lines.length, lines[0], lines.at(-1)]).toMatchObject([3, 300, everyOne[0], unavailable(port, "")]);
    if (signal === "SIGKILL") await kill(worker.child, "SIGTERM");
    const resumed = await call(
      ["verify", "many", "--resume", "--json", "--model", TINY, ...trusting(signerKey, ...workerKeys)],
      at("auditor"),
    );
    expect([resumed.status, resumed.lines, resumed.json.resumed]).toMatchObject([0, everyOne, true]);
  },
);

test("a queue that is down, has another password or has no worker is named, without the password", async () => {
  const { url, port, server } = await startValkey();
  const results = [
    [await audit(url, ["single", "--queue-wait", "2"]).ended, "no worker"],
    [await audit(url.replace("word", "wort"), ["single"]).ended, "WRONGPASS"],
  ];
  await kill(server);
  results.push([await audit(url, ["single"]).ended, "ECONNREFUSED"]);
  for (const [result, cause] of results) expect(result).toMatchObject({ status: 3, lines: [unavailable(port, cause)] });
  const refused = [await call(["worker", "--queue", url]), await audit(url.replace("redis", "http"), ["single"]).ended];
  expect(refused).toMatchObject([
    { status: 2, stderr: expect.stringMatching(`127.0.0.1:${port} .*ECONNREFUSED`) },
    { status: 2 },
  ]);
  for (const { stdout, stderr } of [...refused, ...results.map(([result]) => result)])
    expect(stdout + stderr).not.toMatch(/ss-wor|\n +at /);
});
