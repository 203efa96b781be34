import { describe, expect, test } from "vitest";
import { signSuccession } from "../../src/evidence/succession.ts";
import { logProbability } from "../oracle/sampler.ts";
import { SIGNER, user } from "../support/tiny.ts";
import { bytesOf, saved, servers } from "./support.ts";

const { serve, check, model, stored, call, write } = await servers();
const { client, get, post, url } = await serve();
const ASK = { model: "tiny", messages: [user("Hello")], max_tokens: 12, temperature: 1, seed: 7 };
const VERIFIED = { outcome: "verified" };

async function chunksOf(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

describe("OpenAI's client for Node", () => {
  test("gets a completion whose receipt verifies, with its request and as a saved response", async () => {
    const completion = await client.chat.completions.create(ASK);
    const alone = await model.run({ ...ASK, model: undefined });
    expect(completion).toMatchObject({
      object: "chat.completion",
      model: "tiny",
      choices: [
        {
          index: 0,
          message: { role: "assistant", content: alone.text },
          finish_reason: "length",
          logits_digest: alone.logitsDigest,
        },
      ],
      usage: {
        prompt_tokens: alone.promptTokens.length,
        completion_tokens: 12,
        total_tokens: alone.promptTokens.length + 12,
      },
    });
    expect(await check(completion.receipt, { request: ASK, response: completion })).toMatchObject([VERIFIED]);
    expect(await check(completion.receipt, { request: { ...ASK, seed: 8 } })).toMatchObject([
      { code: "not-this-request" },
    ]);
    expect((await call(["verify", write("saved.json", JSON.stringify(completion, null, 2))])).status).toBe(0);
    for (const id of [completion.id, completion.choices[0].receipt_id]) {
      expect(Buffer.from(await bytesOf(await get(`/v1/receipts/${id}`))).toString("base64")).toBe(completion.receipt);
    }
  });

  test("streams the same choices, log-probabilities and usage", async () => {
    const ask = {
      ...ASK,
      n: 3,
      logprobs: true,
      top_logprobs: 3,
      stop: ["e", "ab"],
      max_tokens: 60,
      frequency_penalty: 0.5,
      logit_bias: { 97: 3 },
    };
    const whole = await client.chat.completions.create(ask);
    const streamed = await client.chat.completions
      .stream({ ...ask, stream_options: { include_usage: true } })
      .finalChatCompletion();
    expect(new Set(whole.choices.map(({ message }) => message.content)).size).toBe(3);
    expect(streamed).toMatchObject({
      usage: { total_tokens: whole.usage.total_tokens },
      choices: whole.choices.map(({ receipt_id, ...same }) => same),
    });
    expect(await check(saved(streamed))).toMatchObject([VERIFIED, VERIFIED, VERIFIED]);
    expect(await check(await bytesOf(await get(`/v1/receipts/${streamed.id}`)), { response: streamed })).toHaveLength(
      3,
    );
  });

  test("gets text completions, of 16 tokens unless it asks", async () => {
    const ask = { model: "tiny", prompt: ["Once"], logprobs: 2, ignore_eos: true, echo: false, best_of: 1 };
    const whole = await client.completions.create(ask);
    const chunks = (await chunksOf(client.completions.create({ ...ask, stream: true }))).map(
      ({ choices }) => choices[0],
    );
    const [{ text, logprobs }] = whole.choices;
    expect([whole.usage.completion_tokens, chunks.map((part) => part.text).join("")]).toEqual([16, text]);
    for (const [field, values] of Object.entries(logprobs))
      expect(chunks.flatMap((part) => part.logprobs?.[field] ?? [])).toEqual(values);
    expect(await check(saved(whole))).toMatchObject([{ ...VERIFIED, mode: "raw", text }]);
  });

  test("lists the model, and gets OpenAI's errors", async () => {
    expect((await client.models.list()).data).toMatchObject([{ id: "tiny", model_id: model.id }]);
    expect((await client.models.retrieve("tiny")).id).toBe("tiny");
    await expect(client.chat.completions.create({ ...ASK, model: "org/other" })).rejects.toMatchObject({
      status: 404,
      code: "model_not_found",
      param: "model",
    });
    await expect(client.embeddings.create({ model: "tiny", input: "x" })).rejects.toMatchObject({
      status: 404,
      code: "unknown_url",
    });
  });
});

test("log-probabilities are the oracle's, and the best come first", async () => {
  const { choices } = await client.completions.create({ prompt: [5, 6], max_tokens: 1, logprobs: 20 });
  const taken = [];
  await model.loaded.engine.run({
    tokens: [5, 6],
    firstLogits: 1,
    take: (given) => taken.push(given.values().slice()),
  });
  const [logits] = taken;
  const { logprobs } = await model.run({ prompt: [5, 6], max_tokens: 1, logprobs: 20 });
  const best = [...logits.keys()].sort((a, b) => logits[b] - logits[a] || a - b).slice(0, 20);
  expect(logprobs[0].top_logprobs.map(({ logprob }) => logprob)).toEqual(
    best.map((token) => Number(logProbability(logits, token)) / 65_536),
  );
  expect(choices[0].logprobs.token_logprobs).toEqual([logprobs[0].logprob]);
  const [alone] = (await client.completions.create({ prompt: [5, 6], max_tokens: 1, logprobs: 0 })).choices;
  expect(alone.logprobs.top_logprobs).toEqual([{ [alone.logprobs.tokens[0]]: alone.logprobs.token_logprobs[0] }]);
});

describe("a saved response that was changed is not this receipt's", async () => {
  const completion = await client.chat.completions.create({ ...ASK, n: 2, logprobs: true, top_logprobs: 2 });
  const other = await client.chat.completions.create({ ...ASK, n: 2, nonce: "other" });

  test.each([
    ["its text", ({ choices }) => (choices[1].message.content += "!"), /choices.1.message.content/],
    ["a log-probability", ({ choices }) => (choices[0].logprobs.content[3].logprob += 2 ** -16), /content.3.logprob/],
    [
      "a runner-up",
      ({ choices }) => (choices[0].logprobs.content[0].top_logprobs[1].bytes = [1]),
      /top_logprobs.1.bytes/,
    ],
    ["a tool call", ({ choices }) => (choices[0].message.tool_calls = [{ id: "x" }]), /tool_calls/],
    ["a delta", ({ choices }) => (choices[0].delta = { content: "x" }), /delta/],
    [
      "its shape",
      ({ choices: [first] }) => Object.assign(first, { text: first.message.content, message: undefined }),
      /choices.0.(text|message)/,
    ],
    ["a receipt id", ({ choices }) => (choices[0].receipt_id = choices[1].receipt_id), /receipt_id/],
    ["a digest", ({ choices }) => (choices[0].logits_digest = "0"), /logits_digest/],
    ["the model id", (whole) => (whole.system_fingerprint = "0"), /system_fingerprint/],
    [
      "other evidence for its receipt",
      (whole) => (whole.receipt = Buffer.from(signSuccession(SIGNER, new Uint8Array(32))).toString("base64")),
      /holds none/,
    ],
    ["usage that is no object", (whole) => (whole.usage = "x"), /usage.prompt_tokens/],
    ["a choice added", ({ choices }) => choices.push(choices[0]), /3 choices/],
    ["its usage", ({ usage }) => usage.completion_tokens++, /usage.completion_tokens/],
    ["log-probabilities that nobody asked for", (whole) => (whole.receipt = other.receipt), /logprobs/],
  ])("%s", async (_, edit, message) => {
    const edited = structuredClone(completion);
    edit(edited);
    expect((await check(saved(edited))).find(({ code }) => code !== "ok")).toMatchObject({
      code: "not-this-response",
      message: expect.stringMatching(message),
    });
  });

  test("a choice without its receipt stays undecided", async () => {
    const receipt = Buffer.from(await bytesOf(await get(`/v1/receipts/${completion.choices[0].receipt_id}`))).toString(
      "base64",
    );
    expect(await check(saved({ ...completion, receipt }))).toMatchObject([
      VERIFIED,
      { outcome: "undecided", message: expect.stringMatching(/choice 1/) },
    ]);
  });
});

test("null fields, text parts and fields that ask for nothing change nothing", async () => {
  const messages = [
    {
      role: "user",
      content: [
        { type: "text", text: "Hel" },
        { type: "text", text: "lo" },
      ],
      name: null,
      tool_calls: [],
    },
  ];
  const idle = {
    messages,
    stop: null,
    tools: [],
    tool_choice: "none",
    functions: [],
    function_call: "none",
    response_format: { type: "text" },
    user: "u",
    stream: null,
    logprobs: false,
  };
  const [plain, dressed] = await Promise.all(
    [ASK, { ...ASK, ...idle }].map((ask) => client.chat.completions.create(ask)),
  );
  expect(dressed.choices[0].logits_digest).toBe(plain.choices[0].logits_digest);
});

test.each([
  [{ tools: [{ type: "function" }] }, "tools"],
  [{ response_format: { type: "json_object" } }, "response_format"],
  [{ reasoning_effort: "low" }, "reasoning_effort"],
  [{ messages: [{ role: "user", content: [{ type: "image_url" }] }] }, "messages[0].content[0].type"],
  [{ messages: [{ role: "tool", content: "" }] }, "messages[0].role"],
  [{ messages: undefined, prompt: "x" }, "messages"],
  [{ temperature: 101 }, "temperature"],
  [{ n: 129 }, "n"],
  [{ top_logprobs: 1 }, "top_logprobs"],
  [{ logprobs: true, top_logprobs: 21 }, "top_logprobs"],
  [{ stream: "yes" }, "stream"],
  [{ parent: "0".repeat(64) }, "parent"],
])("%j gets a 400 that names it, and no receipt", async (change, param) => {
  const before = stored();
  await expect(client.post("/chat/completions", { body: { ...ASK, ...change } })).rejects.toMatchObject({
    status: 400,
    type: "invalid_request_error",
    param,
    message: expect.stringContaining(param),
  });
  expect(stored()).toBe(before);
});

test.each([
  ['{"messages":[],}', /line 1, column 16/],
  ['{"messages":[]}', /empty/],
  [JSON.stringify({ messages: [user("a".repeat(2 ** 21))] }), /characters in a prompt.*past the limit of 2097152/],
  ["[]", /must be an object/],
  [
    JSON.stringify({ messages: [user("a".repeat(2 ** 20))], stream: true }),
    /10485\d\d tokens, and the context holds \d+/,
  ],
])("bad body %# gets a 400", async (body, message) => {
  const response = await post(body);
  expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringMatching(message)]);
});

test("the limit on a prompt's text is exact", async () => {
  await expect(model.run({ prompt: "a".repeat(2 ** 21) })).rejects.toMatchObject({ code: "limit" });
  await expect(model.run({ prompt: "a".repeat(2 ** 21 + 1) })).rejects.toMatchObject({ code: "local-limit" });
});

test("a seed past 2^53 is kept exactly, and a request without one gets a random one", async () => {
  const digestOf = async (seed) =>
    (await (await post(`{"messages":[{"role":"user","content":"Hi"}],"temperature":2,"max_tokens":20${seed}}`)).json())
      .choices[0].logits_digest;
  const digests = await Promise.all([',"seed":9007199254740993', ',"seed":9007199254740992', "", ""].map(digestOf));
  expect(new Set(digests).size).toBe(4);
  expect(
    (await model.run({ messages: [user("Hi")], temperature: 2, max_tokens: 20, seed: 9007199254740993n })).logitsDigest,
  ).toBe(digests[0]);
});

test("a chain may branch, and the server signs none that is false", async () => {
  const first = await client.chat.completions.create(ASK);
  const next = (reply, said) =>
    client.chat.completions.create({
      ...ASK,
      messages: [...ASK.messages, reply, user(said)],
      parent: first.choices[0].receipt_id,
    });
  const children = await Promise.all(["One", "Two"].map((said) => next(first.choices[0].message, said)));
  expect(await check([...children, first].map(saved))).toMatchObject([
    { chain: "linked" },
    { chain: "linked" },
    VERIFIED,
  ]);
  await expect(next({ role: "assistant", content: "other" }, "One")).rejects.toMatchObject({
    status: 400,
    message: expect.stringMatching(/message 1 of its history/),
  });
});

test("the ledger's checkpoints and proofs verify", async () => {
  const completion = await client.chat.completions.create({ ...ASK, n: 2 });
  const [size, earlier] = [stored(), write("earlier", await (await get("/v1/ledger/checkpoint")).text())];
  await client.chat.completions.create(ASK);
  write("included", await bytesOf(await get(`/v1/receipts/${completion.id}/inclusion?size=${size}`)));
  write("grown", await (await get(`/v1/ledger/checkpoint?since=${size}`)).text());
  expect(await call(["verify", "included", "--checkpoint", earlier, "--json"])).toMatchObject({
    status: 0,
    lines: [{ checkpointSize: size }, { checkpointSize: size }],
  });
  expect(await call(["verify", "grown", "--checkpoint", earlier, "--json"])).toMatchObject({
    status: 0,
    lines: [{ extends: [size] }],
  });
  const refused = [
    "/v1/ledger/checkpoint?since=99999",
    `/v1/receipts/${completion.id}/inclusion?size=1`,
    "/v1/receipts/chatcmpl-none",
  ];
  expect(await Promise.all(refused.map(async (path) => (await get(path)).status))).toEqual([400, 400, 404]);
  expect(await (await get("/v1/key")).text()).toBe(`${model.key}\n`);
});

test("cross-check takes the server's URL, for the suite and for a turn", async () => {
  write("turn.json", JSON.stringify(await client.chat.completions.create(ASK)));
  for (const args of [[url], ["wasm", `${url}/v1`, "--receipt", "turn.json"]]) {
    expect(await call(["cross-check", ...args, "--json"])).toMatchObject({ status: 0, json: { identical: true } });
  }
  expect(await call(["cross-check", url, "--offline"])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/--offline/),
  });
  expect((await post("junk", { path: `/v1/traces/${model.id}` })).status).toBe(400);
  expect((await post("junk", { path: "/v1/traces/other" })).status).toBe(404);
});

test("health and metrics answer", async () => {
  expect(await (await get("/health")).json()).toEqual({ status: "ok" });
  const metrics = await (await get("/metrics")).text();
  expect(metrics).toMatch(/^tallystick_requests_total\{route="\/v1\/chat\/completions",status="400"\} \d+$/m);
  expect(metrics).toMatch(/^tallystick_tokens_total\{kind="output"\} [1-9]/m);
});
