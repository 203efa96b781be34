import { request as httpRequest } from "node:http";
import OpenAI from "openai";
import { afterAll } from "vitest";
import { verify } from "../../src/library/index.ts";
import { SigningModel } from "../../src/library/model.ts";
import { startServer } from "../../src/server/server.ts";
import { workspace } from "../support/cli.ts";
import { withLimits } from "../support/limits.ts";
import { TINY } from "../support/tiny.ts";

/** Servers in this process, on free loopback ports, for one tiny model in one home. */
export async function servers() {
  const opened = [];
  const space = workspace();
  afterAll(async () => {
    for (const { close } of opened) await close(0);
  });
  const model = await SigningModel.open(TINY, { home: space.home, threads: 2 });

  async function serve({ limits, ...options } = {}, served = model) {
    if (limits) withLimits(limits);
    const notices = [];
    const defaults = { home: space.home, host: "127.0.0.1", port: 0, names: ["tiny"], maxRunning: 64, maxQueued: 1024 };
    const server = await startServer(served, { ...defaults, onNotice: (message) => notices.push(message), ...options });
    opened.push(server);
    const get = (path, key = "none") => fetch(server.url + path, { headers: { authorization: `Bearer ${key}` } });
    const post = (body, { key = "none", path = "/v1/chat/completions", signal = undefined } = {}) =>
      fetch(server.url + path, {
        method: "POST",
        body: typeof body === "string" ? body : JSON.stringify(body),
        headers: { authorization: `Bearer ${key}` },
        signal,
      });
    const gauge = async (name) =>
      Number(new RegExp(`^tallystick_${name} (.*)$`, "m").exec(await (await get("/metrics")).text())[1]);
    /** With any headers, and with its answer left unread. */
    const raw = (path, headers = {}, body = undefined) =>
      new Promise((resolve, reject) => {
        httpRequest(server.url + path, { method: body === undefined ? "GET" : "POST", headers, agent: false }, resolve)
          .on("error", reject)
          .end(body);
      });
    const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "none", maxRetries: 0 });
    return { ...server, get, post, raw, gauge, client, notices };
  }

  const check = (evidence, options = {}) => verify(evidence, { home: space.home, ...options });
  const stored = () => model.ledgers.read(model.ledgers.choose(), ({ size }) => size);
  return { ...space, model, serve, check, stored };
}

export const saved = (completion) => Buffer.from(JSON.stringify(completion));
export const bytesOf = async (response) => new Uint8Array(await response.arrayBuffer());

/** Holds a model's steps until it is let go, so that a test decides what is running. */
export function brake({ loaded: { engine } }) {
  const { run } = engine;
  let release = () => {};
  const released = new Promise((resolve) => (release = resolve));
  engine.run = (job) =>
    run.call(engine, { ...job, take: async (...given) => job.take(...given) && released.then(() => true) });
  return () => {
    engine.run = run;
    release();
  };
}
