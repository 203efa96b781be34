// Receipts that must not be refuted, whatever happens on the verifier's side.
import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { TallystickError } from "../../src/contract/errors.ts";
import { decodeEnvelope, encodeEnvelope } from "../../src/evidence/envelope.ts";
import { NOTHING_DECLARED } from "../../src/evidence/settings.ts";
import { VARIANTS } from "../support/backends.ts";
import { withFault, withFlippedWeight } from "../support/faults.ts";
import { forge } from "../support/forge.ts";
import { EOS, fastBackend, hex, loadTiny, openBytes, tinyBytes, tinyFile, turnOn, user } from "../support/tiny.ts";
import { check, checkAll, shelfOf, undecided, VERIFIED } from "./check.ts";

const model = await loadTiny();
const { receipt } = await turnOn(model);

afterEach(() => vi.useRealTimers());

test("any turn verifies, and its streamed, whole and certified texts are one", async () => {
  const requests = fc.record(
    {
      messages: fc.array(fc.string({ unit: "binary", maxLength: 8 }).map(user), { minLength: 1, maxLength: 3 }),
      max_tokens: fc.integer({ min: 1, max: 120 }),
      temperature: fc.constantFrom(0, 0.3, 1, 100),
      top_k: fc.nat(20),
      top_p: fc.constantFrom(0, 0.5, 1),
      frequency_penalty: fc.constantFrom(-2, 0, 0.5),
      stop: fc.array(fc.string({ minLength: 1, maxLength: 1 }), { maxLength: 8 }),
      ignore_eos: fc.boolean(),
    },
    { requiredKeys: ["messages", "max_tokens"] },
  );
  const stops = new Set();
  await fc.assert(
    fc.asyncProperty(requests, fc.nat(), async (request, seed) => {
      let streamed = "";
      const turn = await turnOn(model, { ...request, seed }, { onText: (text) => (streamed += text) });
      expect(streamed).toBe(turn.text);
      expect(await check(turn.receipt)).toMatchObject({
        ...VERIFIED,
        text: turn.text,
        logitsDigest: turn.logitsDigest,
      });
      stops.add(turn.stopReason);
    }),
  );
  expect([...stops]).toEqual(expect.arrayContaining(["stop", "length"]));
});

test.each(VARIANTS)("$label verifies it", async ({ backend }) => {
  expect(await check(receipt, { backend: () => backend(2) })).toMatchObject(VERIFIED);
});

test("a request without a seed gets a new one each time, and verifies", async () => {
  const turns = [await turnOn(model, { temperature: 5 }), await turnOn(model, { temperature: 5 })];
  expect(turns[0].outputTokens).not.toEqual(turns[1].outputTokens);
  expect(await checkAll(turns.map((turn) => turn.receipt))).toMatchObject([VERIFIED, VERIFIED]);
});

test.each([
  ["half a character", model.text.encodePlain("é")[0], "\uFFFD"],
  ["an id with no token", 287, ""],
])("an output of %s", async (_, token, text) => {
  const turn = await turnOn(model, { logit_bias: { [token]: 100 }, max_tokens: 1 });
  expect(turn).toMatchObject({ outputTokens: [token], text });
  expect(await check(turn.receipt)).toMatchObject({ ...VERIFIED, text });
});

test.each([
  ["eos", { logit_bias: { [EOS]: 100 }, max_tokens: 1 }, null, 1],
  ["length", { logit_bias: { [EOS]: 100 }, max_tokens: 2, ignore_eos: true }, null, 2],
  ["stop", { logit_bias: { 0: 100 }, stop: "!!!", max_tokens: 3 }, null, 3],
  ["context", { prompt: [1, 2, 3], ignore_eos: true }, 5, 2],
  ["context", { prompt: [1, 2, 3] }, 3, 0],
  ["context", { prompt: new Array(1020).fill(5), ignore_eos: true }, 5000, 4],
])("the stop %s, case %#", async (stopReason, request, context, count) => {
  const turn = await turnOn(model, request, { declared: { ...NOTHING_DECLARED, context } });
  expect([turn.stopReason, turn.outputTokens.length]).toEqual([stopReason, count]);
  expect(await check(turn.receipt)).toMatchObject(VERIFIED);
});

test("a template's date comes from the statement, never from the verifier's clock", async () => {
  const dated = (text) => text.replace('"{% for', `"{{ strftime_now('%Y-%m-%d') }}{% for`);
  const file = await openBytes(await tinyBytes({ "tokenizer_config.json": dated }));
  vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2030, 11, 31, 23, 59, 59, 999) });
  const turn = await turnOn(await loadTiny({ file }), {}, { onText: () => vi.setSystemTime(Date.UTC(2031, 0, 1)) });
  expect(turn.promptTokens.slice(0, 10)).toEqual(model.text.encodePlain("2030-12-31"));
  vi.setSystemTime(Date.UTC(1999, 5, 5));
  const both = await checkAll([turn.receipt, receipt, turn.receipt], { shelf: shelfOf([file, tinyFile]) });
  expect(both).toMatchObject([VERIFIED, VERIFIED, VERIFIED]);
});

describe("a later release's receipt is undecided", () => {
  const extension = (critical: boolean) => ({ "example.tools": { critical, data: new Uint8Array(1) } });

  test.each([
    [({ statement }) => Object.assign(statement, { contract: 2, more: 1 }), /contract version 2.* knows 1/],
    [({ statement }) => Object.assign(statement, { text: 3, more: 1 }), /text version 3.* knows 1/],
    [({ statement }) => (statement.extensions = extension(true)), /example.tools/],
    [({ inputs }) => (inputs.extensions = extension(true)), /example.tools/],
  ])("case %#", async (edit, message) => {
    expect(await check(forge(receipt, edit))).toMatchObject(undecided("newer-format", message));
  });

  test("a newer envelope", async () => {
    const newer = encodeEnvelope({ ...decodeEnvelope(receipt), version: 2 });
    expect(await check(newer)).toMatchObject(undecided("newer-format", /version 2.*version 1/));
  });

  test("but an extension that is not critical is passed over", async () => {
    const forged = forge(receipt, ({ statement }) => (statement.extensions = extension(false)));
    expect(await check(forged)).toMatchObject(VERIFIED);
  });
});

describe("a fault or a lack on the verifier's side is undecided", () => {
  test("a withheld transcript", async () => {
    const bare = encodeEnvelope({ ...decodeEnvelope(receipt), attachment: new Uint8Array() });
    expect(await check(bare)).toMatchObject(undecided("transcript-withheld", /ask its signer/));
  });

  test("a missing model", async () => {
    expect(await check(receipt, { shelf: shelfOf([]) })).toMatchObject(undecided("model-unavailable", /no hub/));
  });

  test.each([
    ["a faulty operation", withFault(fastBackend, "logits"), /back end here .* is faulty/],
    ["a flipped weight", withFlippedWeight(fastBackend), /seal broke/],
    ["too little memory", { open: () => Promise.reject(new TallystickError("out-of-memory", "needs 9 GiB")) }, /9 GiB/],
    ["a crash", { open: () => Promise.reject(new TypeError("our bug")) }, /our bug/],
  ])("%s", async (_, backend, message) => {
    expect(await check(receipt, { backend: async () => backend })).toMatchObject(undecided("verifier-fault", message));
  });

  test("a damaged model file", async () => {
    const bytes = await tinyBytes();
    bytes[500] ^= 1;
    const shelf = shelfOf([await openBytes(bytes)]);
    expect(await check(receipt, { shelf })).toMatchObject(
      undecided("verifier-fault", new RegExp(`damaged.*${hex(model.id)}`)),
    );
  });
});
