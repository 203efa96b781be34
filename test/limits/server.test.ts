import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { LOCAL_LIMITS } from "../../src/contract/local-limits.ts";
import { brake, servers } from "../server/support.ts";
import { user } from "../support/tiny.ts";

const { serve, model, stored } = await servers();
const BODY = JSON.stringify({ messages: [user("Go")], max_tokens: 2 });
const HEADERS = `POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: ${BODY.length}\r\n`;
const LONG_MS = 600_000;

/** `answer` is the first line that comes, or nothing if the connection is closed first. */
async function dial(url: string) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
  onTestFinished(() => void socket.destroy());
  const answer = new Promise((resolve) =>
    socket.on("data", (data) => resolve(`${data}`.split("\r")[0])).on("close", () => resolve("")),
  );
  await once(socket, "connect");
  return { socket, answer };
}

test.each([
  ["nothing", "", { headersMs: 300, bodyMs: LONG_MS }],
  ["half of its headers", HEADERS, { headersMs: 300, bodyMs: LONG_MS }],
  ["half of its body", `${HEADERS}\r\n{`, { bodyMs: 300 }],
])("a client that sends %s gets a 408 when its time is up, and is no failure", async (_, sent, limits) => {
  const { url, notices, post } = await serve({ limits: { ...limits, bodyBytes: BODY.length } });
  const [before, startedMs] = [stored(), performance.now()];
  const { socket, answer } = await dial(url);
  socket.write(sent);
  expect(await answer).toBe("HTTP/1.1 408 Request Timeout");
  expect(performance.now() - startedMs).toBeGreaterThanOrEqual(299);
  expect(performance.now() - startedMs).toBeLessThan(20_000);
  await expect.poll(async () => (await post(BODY)).status, { timeout: 60_000 }).toBe(200);
  expect([stored(), notices]).toEqual([before + 1, []]);
});

test("a body may take longer than headers may, and an answer longer than either", async () => {
  const { url } = await serve({ limits: { headersMs: 500, bodyMs: 2000 } });
  const release = brake(model);
  const { socket, answer } = await dial(url);
  socket.write(`${HEADERS}\r\n`);
  await setTimeout(700);
  socket.write(BODY);
  await setTimeout(1600);
  release();
  expect(await answer).toBe("HTTP/1.1 200 OK");
});

test("a connection past the limit is closed, and one is taken again once another has ended", async () => {
  const { url } = await serve({ limits: { connections: 3 } });
  const ask = async () => {
    const { socket, answer } = await dial(url);
    socket.write("GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n");
    return { socket, answer: await answer };
  };
  const asked = [await ask(), await ask(), await ask(), await ask()];
  expect(asked.map(({ answer }) => answer)).toEqual([...Array(3).fill("HTTP/1.1 200 OK"), ""]);
  asked[0].socket.destroy();
  await expect.poll(async () => (await ask()).answer, { timeout: 60_000 }).toBe("HTTP/1.1 200 OK");
});

test.each([
  ["bodyValues", "0"],
  ["bodyContainers", "[]"],
])("a body is parsed up to %s", async (name, item) => {
  const { post } = await serve();
  // What the request has besides.
  const others = { bodyValues: 7, bodyContainers: 4 }[name];
  const padded = (count) => `${BODY.slice(0, -1)},"metadata":[${Array(count - others).fill(item)}]}`;
  expect((await post(padded(LOCAL_LIMITS[name]))).status).toBe(200);
  const refused = await post(padded(LOCAL_LIMITS[name] + 1));
  expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining(name)]);
});
