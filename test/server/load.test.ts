import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeEnvelope } from "../../src/evidence/envelope.ts";
import { SigningModel } from "../../src/library/model.ts";
import { withFlippedWeight } from "../support/faults.ts";
import { fastBackend, hex, loadTiny, TINY, turnOn, user } from "../support/tiny.ts";
import { brake, bytesOf, saved, servers } from "./support.ts";

const { serve, check, model, stored, home } = await servers();
const alone = await loadTiny();
const LONG = { messages: [user("Go")], ignore_eos: true, max_tokens: 900, temperature: 1 };
const until = (read) => expect.poll(read, { timeout: 60_000, interval: 10 });
const eventsIn = (text) =>
  text
    .split("\n\n")
    .filter((event) => event.startsWith("data: {"))
    .map((event) => JSON.parse(event.slice(6)));
const newReceipts = (from) =>
  model.ledgers.read(model.ledgers.choose(), (ledger) =>
    Array.from({ length: ledger.size - from }, (_, at) => encodeEnvelope(ledger.receipt(from + at))),
  );

test("under random arrivals, cancellations and shared prefixes, each request gets the digest that it gets alone", async () => {
  const { post, gauge } = await serve({ maxRunning: 5 });
  const STORY = "It was a dark and stormy night. ".repeat(12);
  const client = fc.record({
    delayMs: fc.nat(25),
    shared: fc.nat(STORY.length),
    own: fc.string({ maxLength: 30 }),
    max_tokens: fc.integer({ min: 1, max: 60 }),
    seed: fc.nat(),
    stream: fc.boolean(),
    leavesMs: fc.option(fc.nat(30), { freq: 2 }),
  });
  const from = stored();
  await fc.assert(
    fc.asyncProperty(fc.array(client, { minLength: 4, maxLength: 14 }), async (clients) => {
      const visit = async ({ delayMs, shared, own, leavesMs, stream, ...settings }) => {
        const ask = { messages: [user(STORY.slice(0, shared) + own)], temperature: 1, ...settings };
        await setTimeout(delayMs);
        const signal = leavesMs === null ? undefined : AbortSignal.timeout(leavesMs);
        const text = await post({ ...ask, stream }, { signal })
          .then((response) => response.text())
          .catch((error) => expect(error.name).toBe("TimeoutError") && undefined);
        if (typeof text !== "string") return;
        const [choice] = (stream ? eventsIn(text).at(-1) : JSON.parse(text)).choices;
        expect(choice.logits_digest).toBe(hex((await turnOn(alone, ask)).logitsDigest));
      };
      await Promise.all(clients.map(visit));
    }),
  );
  await until(() => gauge("turns_running")).toBe(0);
  const results = await check(newReceipts(from));
  expect(results.filter(({ outcome }) => outcome !== "verified")).toEqual([]);
  expect(new Set(results.map(({ complete }) => complete))).toEqual(new Set([true, false]));
  expect(await gauge('tokens_total\\{kind="cached"\\}')).toBeGreaterThan(0);
});

test("200 clients at once each get their own tokens, and a receipt that is nobody's child", async () => {
  const { client } = await serve();
  const asks = Array.from({ length: 200 }, (_, seed) => ({
    messages: [user(`${"Shared. ".repeat(20)}${seed}`)],
    max_tokens: 6,
    temperature: 1,
    seed,
  }));
  const completions = await Promise.all(asks.map((ask) => client.chat.completions.create(ask)));
  const turns = await Promise.all(asks.map((ask) => turnOn(alone, ask)));
  expect(await check(completions.map(saved))).toMatchObject(
    turns.map(({ text }) => ({ outcome: "verified", text, parent: null })),
  );
});

test("past the queue comes a 429; a client that leaves it gets no receipt, and one that has started gets a cancelled one", async () => {
  const { post, gauge, get } = await serve({ maxRunning: 1, maxQueued: 1 });
  const [before, pages, release] = [stored(), model.loaded.engine.pagesInUse, brake(model)];
  const [started, queued] = [new AbortController(), new AbortController()];
  const reader = (await post({ ...LONG, stream: true }, { signal: started.signal })).body.getReader();
  const [{ id }] = eventsIn(Buffer.from((await reader.read()).value).toString());
  const waiting = post(LONG, { signal: queued.signal }).catch(() => {});
  await until(() => gauge("turns_queued")).toBe(1);
  const refused = await post(LONG);
  expect([refused.status, refused.headers.get("retry-after"), (await refused.json()).error.message]).toEqual([
    429,
    "1",
    expect.stringMatching(/limit of 1/),
  ]);

  queued.abort();
  await waiting;
  await until(() => gauge("turns_queued")).toBe(0);
  started.abort();
  await until(async () => await (await get("/metrics")).text()).toMatch(/status="499"/);
  await setTimeout(100);
  release();
  await until(() => gauge("turns_running")).toBe(0);
  expect([stored(), model.loaded.engine.pagesInUse]).toEqual([before + 1, pages]);
  expect(await check(await bytesOf(await get(`/v1/receipts/${id}`)))).toMatchObject([
    { outcome: "verified", complete: false },
  ]);
});

test("turns wait while their KV pages would not fit", async () => {
  const { post, gauge } = await serve({ kvBytes: 1 });
  const release = brake(model);
  const responses = [1, 2, 3].map(() => post({ ...LONG, max_tokens: 3 }));
  await until(async () => [await gauge("turns_running"), await gauge("turns_queued")]).toEqual([1, 2]);
  release();
  expect((await Promise.all(responses)).map(({ status }) => status)).toEqual([200, 200, 200]);
});

test.each([{ unreadBytes: 2 ** 16 }, { unreadMs: 50, unreadBytes: 2 ** 30 }])(
  "a client that never reads is cut off at %j, and holds nobody up",
  async (limits) => {
    const { raw, client, gauge } = await serve({ limits });
    const from = stored();
    const response = await raw(
      "/v1/chat/completions",
      {},
      JSON.stringify({ ...LONG, n: 32, stream: true, logprobs: true, top_logprobs: 20 }),
    );
    response.on("error", () => {});
    expect((await client.chat.completions.create({ ...LONG, max_tokens: 2 })).choices[0].finish_reason).toBe("length");
    await until(() => gauge("turns_running")).toBe(0);
    response.destroy();
    expect((await check(newReceipts(from))).filter(({ complete }) => complete === false)).toHaveLength(32);
  },
);

test("bodies are bounded, each and together", async () => {
  const { post, raw } = await serve();
  const padded = (bytes) => JSON.stringify({ ...LONG, max_tokens: 1 }).padEnd(bytes);
  expect((await post(padded(2 ** 25))).status).toBe(200);
  expect((await raw("/v1/chat/completions", { "content-length": 2 ** 25 + 1 }, "{")).destroy().statusCode).toBe(413);
  expect(
    (await raw("/v1/chat/completions", { "transfer-encoding": "chunked" }, padded(2 ** 25 + 1))).destroy().statusCode,
  ).toBe(413);
  const small = await serve({ limits: { bodyBytes: 1000 } });
  const statuses = [];
  for (const bytes of [1001, 1000, 1000]) statuses.push((await small.post(padded(bytes))).status);
  expect(statuses).toEqual([429, 200, 200]);
});

test("a client that pipelines and leaves holds nothing afterwards", async () => {
  const { url, post, gauge } = await serve({ limits: { bodyBytes: 1000 } });
  const [{ host, port }, body, release] = [new URL(url), JSON.stringify(LONG).padEnd(400), brake(model)];
  const socket = connect(port, "127.0.0.1");
  socket.write(`POST /v1/chat/completions HTTP/1.1\r\nhost: ${host}\r\ncontent-length: 400\r\n\r\n${body}`.repeat(2));
  await until(() => gauge("turns_running")).toBe(2);
  socket.destroy();
  await setTimeout(100);
  release();
  await until(() => gauge("turns_running")).toBe(0);
  expect((await post(JSON.stringify({ ...LONG, max_tokens: 1 }).padEnd(1000))).status).toBe(200);
});

test("a long prompt goes in chunks, so a short turn that comes later ends first", async () => {
  const ended = [];
  const run = (name, prompt) => model.run({ prompt, max_tokens: 1 }).then(() => ended.push(name));
  await Promise.all([
    run(
      "long",
      Array.from({ length: 1000 }, (_, at) => (at * 31) % 256),
    ),
    run("short", [1]),
  ]);
  expect(ended).toEqual(["short", "long"]);
});

test.each([
  [60_000, "length"],
  [0, null],
])("at shutdown with %i ms of grace, a running turn ends as %s, and a queued one gets 503", async (graceMs, reason) => {
  const { post, gauge, close } = await serve({ maxRunning: 1 });
  const release = brake(model);
  const running = post(LONG);
  await until(() => gauge("turns_running")).toBe(1);
  const queued = post(LONG);
  await until(() => gauge("turns_queued")).toBe(1);
  const closed = close(graceMs);
  expect((await queued).status).toBe(503);
  await setTimeout(50);
  release();
  const completion = await (await running).json();
  await closed;
  expect(completion.choices[0].finish_reason).toBe(reason);
  expect(await check(saved(completion))).toMatchObject([{ outcome: "verified", complete: reason !== null }]);
});

test("a broken seal signs nothing, the stream says that its text is unchecked, and health fails", async () => {
  const faulty = await SigningModel.open(TINY, { home });
  faulty.loaded = await loadTiny({ backend: withFlippedWeight(fastBackend) });
  const [{ client, notices, get }, before] = [await serve({}, faulty), stored()];
  await expect(client.chat.completions.create({ ...LONG, max_tokens: 3 })).rejects.toMatchObject({
    status: 500,
    code: "seal-broken",
  });
  await expect(client.chat.completions.stream({ ...LONG, max_tokens: 3 }).finalChatCompletion()).rejects.toThrow(
    /unchecked and unsigned/,
  );
  expect([stored(), notices.length, (await get("/health")).status]).toEqual([before, 2, 503]);
  faulty.loaded = await loadTiny();
  await client.chat.completions.create({ ...LONG, max_tokens: 3 });
  expect((await get("/health")).status).toBe(200);
});

test("a ledger that cannot be written gives 507, whose cause only the operator sees", async () => {
  const { post, notices } = await serve();
  const receipts = join(home, "ledger", hex(model.ledgers.choose()), "receipts");
  const whole = readFileSync(receipts);
  appendFileSync(receipts, "not a receipt at all, and long");
  const response = await post({ ...LONG, max_tokens: 1 });
  expect([response.status, await response.text(), notices]).toEqual([
    507,
    expect.not.stringContaining("/"),
    [expect.stringContaining(home)],
  ]);
  writeFileSync(receipts, whole);
  expect((await post({ ...LONG, max_tokens: 1 })).status).toBe(200);
});
