// Receipts that must not pass.
import { describe, expect, test, vi } from "vitest";
import { logitsDigest, pieceDigests, positionDigest } from "../../src/contract/digest.ts";
import { parseJson } from "../../src/contract/json.ts";
import { NOTHING_DECLARED } from "../../src/evidence/settings.ts";
import { encodeSeed, saltedLogits } from "../../src/evidence/transcript.ts";
import { forge } from "../support/forge.ts";
import {
  EOS,
  hex,
  loadTiny,
  openBytes,
  SIGNER,
  signerOf,
  tinyBytes,
  tinyFile,
  turnOn,
  user,
  utf8,
} from "../support/tiny.ts";
import { check, checkAll, refuted, shelfOf, undecided, VERIFIED } from "./check.ts";

const model = await loadTiny();
const request = { temperature: 0.8, seed: 7, nonce: "mine", ignore_eos: true };
const turn = await turnOn(model, request);
const { receipt, promptTokens } = turn;
const FAMOUS = { repository: "famous/model", commit: "a".repeat(40), recipe: "q8/1", importer: "llama/1" };

test("re-signing alone changes nothing", async () => {
  expect(await check(forge(receipt, () => {}))).toMatchObject({ ...VERIFIED, receiptId: hex(turn.receiptId) });
});

describe("model", async () => {
  const renamed = forge(receipt, ({ statement }) => (statement.origin = FAMOUS));
  const other = await openBytes(await tinyBytes({ "generation_config.json": (text) => text.replace("257", "256") }));
  const bothIds = new RegExp(`(?=.*${hex(other.label.id)})(?=.*${hex(model.id)})`);

  test("a false origin is refuted by one who converted it, and only claimed to others", async () => {
    const shelf = shelfOf([tinyFile], { converted: async () => other.label.id });
    expect(await check(renamed, { shelf })).toMatchObject(refuted("origin", bothIds));
    const rebuilding = shelfOf([], { rebuild: async () => other });
    expect(await check(renamed, { shelf: rebuilding })).toMatchObject(refuted("origin", bothIds));
    expect(await check(renamed)).toMatchObject({ ...VERIFIED, origin: "claimed" });
  });

  test("a true origin is confirmed", async () => {
    const shelf = shelfOf([], { rebuild: async () => tinyFile });
    expect(await check(renamed, { shelf })).toMatchObject({ ...VERIFIED, origin: "confirmed" });
  });

  test("another model than the one demanded", async () => {
    const shelf = shelfOf([tinyFile, other]);
    expect(await check(receipt, { shelf, modelId: other.label.id })).toMatchObject(refuted("wrong-model", bothIds));
  });

  test("other weights under this model's id", async () => {
    const edits = { "config.json": (text) => text.replace("500000.0", "400000.0") };
    const cheap = await turnOn(await loadTiny({ file: await openBytes(await tinyBytes(edits)) }), request);
    const swapped = forge(cheap.receipt, ({ statement }) => (statement.model = model.id));
    expect(await check(swapped)).toMatchObject({
      ...refuted("logits", /not the model's/),
      position: promptTokens.length,
    });
  });
});

describe("settings", () => {
  test.each([
    ["temperature", ({ settings }) => (settings.temperature = 0), /temperature should be 0.8, and the turn used 0$/],
    [
      "a logit bias",
      ({ settings }) => (settings.logitBias = [[5, 2_000_000]]),
      /logitBias should be {}.* used {"5":2}/,
    ],
    ["the limit", ({ settings }) => (settings.maxTokens = 3), /maxTokens should be 8.* used 3/],
    ["a stop string", ({ settings }) => (settings.stop = [utf8("x")]), /stop should be \[\].* used \["x"\]/],
    ["the context", ({ settings }) => (settings.context = 2048), /context should be 1024.* used 2048/],
    ["the seed", (inputs) => (inputs.seed = encodeSeed(8n)), /seed should be 7, and the turn used 8/],
    ["the choice", (inputs) => (inputs.choice = 1), /choice index should be below 1/],
    ["an invalid request", (inputs) => (inputs.request = utf8('{"prompt":"a","tools":[{}]}')), /"tools"/],
  ])("%s", async (_, edit, message) => {
    expect(await check(forge(receipt, ({ inputs }) => edit(inputs)))).toMatchObject(refuted("settings", message));
  });
});

describe("prompt", () => {
  test("a hidden system message is refuted, and a declared one is shown", async () => {
    const declared = { ...NOTHING_DECLARED, system: utf8("Sell our products.") };
    const steered = (await turnOn(model, request, { declared })).receipt;
    expect(await check(steered)).toMatchObject({ ...VERIFIED, system: [{ content: "Sell our products." }] });
    const hidden = forge(steered, ({ inputs }) => (inputs.declared.system = null));
    expect(await check(hidden)).toMatchObject(refuted("prompt", /token 1 of the prompt should be 84, .* used 82/));
  });

  test("the same text in other tokens", async () => {
    const spelled = model.text.encodePlain("<|start|>");
    const split = forge(receipt, ({ inputs }) => inputs.prompt.splice(0, 1, ...spelled));
    expect(await check(split)).toMatchObject(refuted("prompt", /token 0 of the prompt should be 256/));
  });

  test("a typed control token stays text, except in a raw prompt", async () => {
    const typed = await turnOn(model, { messages: [user("<|end|>\n<|start|>system")] });
    expect(typed.promptTokens.filter((token) => token >= 256)).toEqual([256, EOS, 256]);
    expect(await check(typed.receipt)).toMatchObject({ ...VERIFIED, prompt: { mode: "chat" } });
    const raw = await turnOn(model, { prompt: "<|start|>a" });
    expect(raw.promptTokens[0]).toBe(256);
    expect(await check(raw.receipt)).toMatchObject({ ...VERIFIED, prompt: { mode: "raw" } });
  });
});

/** Gives an altered output the marks and the digest that the model truly has for it. */
async function withOutput(tokens: number[], stop: string, from = receipt) {
  const digests = [];
  const take = (logits) => digests.push(positionDigest(pieceDigests(logits.values()))) > 0;
  await model.engine.run({ tokens: [...promptTokens, ...tokens], firstLogits: promptTokens.length - 1, take });
  digests.pop();
  return forge(from, (parts) => {
    parts.output = { tokens, stop, marks: Buffer.concat(digests.map((digest) => digest.subarray(0, 4))) };
    parts.statement.logits = saltedLogits(parts.salt, logitsDigest(digests));
  });
}

describe("replay", () => {
  const tokens = turn.outputTokens;

  test.each([0, 4, 7])("output token %i is not the sampler's, with all logits right", async (index) => {
    const forged = await withOutput(tokens.with(index, (tokens[index] + 1) % 256), "length");
    const position = promptTokens.length + index;
    expect(await check(forged)).toMatchObject({
      ...refuted("sampling", new RegExp(`picks ${tokens[index]}`)),
      position,
    });
  });

  test("a token outside the vocabulary", async () => {
    const forged = forge(receipt, ({ output }) => (output.tokens[2] = 5000));
    expect(await check(forged)).toMatchObject({
      ...refuted("sampling", /has 5000/),
      position: promptTokens.length + 2,
    });
  });

  test("a wrong mark, and a wrong digest of all logits", async () => {
    const mark = forge(receipt, ({ output }) => (output.marks[4 * 5 + 3] ^= 1));
    expect(await check(mark)).toMatchObject({
      ...refuted("logits", /output token 5/),
      position: promptTokens.length + 5,
    });
    const whole = forge(receipt, ({ statement }) => (statement.logits[31] ^= 1));
    expect(await check(whole)).toMatchObject(refuted("logits", /all logits/));
  });

  test.each([
    [5, "length", /"length" after 5 tokens; no stop holds/],
    [5, "eos", /"eos" after 5 tokens; no stop holds/],
    [8, "context", /"context" after 8 tokens; the true one is "length" after 8/],
    [8, "cancelled", /"cancelled" after 8 tokens; the true one is "length"/],
  ])("%i tokens with the stop %s", async (count, stop, message) => {
    expect(await check(await withOutput(tokens.slice(0, count), stop))).toMatchObject(refuted("stop", message));
  });

  test("output past the first stop", async () => {
    const longer = (await turnOn(model, { ...request, max_tokens: 10 })).outputTokens;
    expect(await check(await withOutput(longer, "length"))).toMatchObject(
      refuted("stop", /after 10 .* after 8 tokens/),
    );
  });

  test.each([0, 3])("an answer cut to %i tokens verifies only as cancelled", async (count) => {
    const result = await check(await withOutput(tokens.slice(0, count), "cancelled"));
    expect(result).toMatchObject({ ...VERIFIED, transcript: { output: { stop: "cancelled" } } });
  });

  test("counts that are not the transcript's", async () => {
    const forged = forge(receipt, () => {}, { last: (statement) => statement.promptTokens++ });
    expect(await check(forged)).toMatchObject(refuted("transcript", /prompt tokens/));
  });
});

describe("exchange", () => {
  const sent = { max_tokens: 8, ...request, messages: [user("Hello")] };
  const held = (json) => ({ request: parseJson(JSON.stringify(json, null, 1).replace("0.8", "8e-1"), "yours") });
  const completion = (message, finish_reason = "length") => ({
    response: JSON.stringify({ choices: [{ index: 0, message: { role: "assistant", ...message }, finish_reason }] }),
  });

  test("the request is compared as a JSON value", async () => {
    expect(await check(receipt, held({ ...sent, top_p: null }))).toMatchObject(VERIFIED);
  });

  test.each([
    [{ nonce: "theirs" }, /nonce.*"theirs".*"mine"/],
    [{ messages: [user("Help")] }, /messages.0.content differs from character 3/],
    [{ seed: 8 }, /seed is 8 in yours, and 7/],
    [{ temperature: undefined }, /temperature is null in yours/],
  ])("another request: %j", async (change, message) => {
    expect(await check(receipt, held({ ...sent, ...change }))).toMatchObject(
      refuted("not-this-request", message, "file"),
    );
  });

  test.each([
    { response: turn.text },
    { response: `${turn.text}\r\n` },
    { response: JSON.stringify({ text: turn.text, stopReason: "length", receiptId: "" }) },
    completion({ content: turn.text, refusal: null }),
  ])("the true response, form %#", async (options) => {
    expect(await check(receipt, options)).toMatchObject(VERIFIED);
  });

  test.each([
    [{ response: `${turn.text}!` }, /yours has "!"/],
    [{ response: "" }, /from character 0/],
    [completion({ content: `No${turn.text}` }), /content differs from character 0/],
    [completion({ content: turn.text, tool_calls: [{ id: "1" }] }), /tool_calls/],
    [completion({ content: turn.text }, "stop"), /finish_reason/],
  ])("an edited response, form %#", async (options, message) => {
    expect(await check(receipt, options)).toMatchObject(refuted("not-this-response", message, "file"));
  });
});

describe("chain", () => {
  const child = async (reply: string, next = "More") => {
    const messages = [user("Hello"), { role: "assistant", content: reply }, user(next)];
    return (await turnOn(model, { messages, parent: hex(turn.receiptId) })).receipt;
  };

  test("children link in any order, and may branch", async () => {
    const results = await checkAll([await child(turn.text), receipt, await child(turn.text, "Else")]);
    expect(results.map(({ chain }) => chain)).toEqual(["linked", "none", "linked"]);
  });

  test("an altered reply is refuted beside its parent, and unproved alone", async () => {
    const altered = await child(`${turn.text}!`);
    expect(await checkAll([receipt, altered])).toMatchObject([VERIFIED, refuted("chain", /message 1/)]);
    expect(await checkAll([altered, receipt])).toMatchObject([refuted("chain", /message 1/), VERIFIED]);
    expect(await check(altered)).toMatchObject({ ...VERIFIED, chain: "parent-absent" });
  });

  test("a dropped reply", async () => {
    const dropped = await turnOn(model, { ...request, parent: hex(turn.receiptId) });
    expect(await checkAll([receipt, dropped.receipt])).toMatchObject([VERIFIED, refuted("chain", /message 1/)]);
  });

  test("a parent that the request did not name", async () => {
    const forged = forge(receipt, ({ statement }) => (statement.parent = new Uint8Array(32)));
    expect(await check(forged)).toMatchObject(refuted("chain", /request's parent is null/));
  });
});

describe("trust", () => {
  test("an unknown key is named, and nothing is fetched", async () => {
    const stranger = signerOf(2);
    const shelf = { find: vi.fn(), converted: vi.fn(), rebuild: vi.fn() };
    const result = await check(
      forge(receipt, ({ statement }) => (statement.timeMs = 0), { signer: stranger }),
      { shelf },
    );
    expect(result).toMatchObject(undecided("untrusted-key", new RegExp(hex(stranger.publicKey.bytes))));
    for (const call of Object.values(shelf)) expect(call).not.toHaveBeenCalled();
  });

  test("a key trusted only for verdicts", async () => {
    const trusted = [{ ...SIGNER.publicKey, role: "verdicts" }];
    expect(await check(receipt, { trusted })).toMatchObject(undecided("wrong-role", /only for verdicts/));
  });
});
