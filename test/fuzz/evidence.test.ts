// Requests, receipts, verdicts, successions and exports, through the whole verifier.
import { expect, test } from "vitest";
import { verdictOn } from "../../src/audit/verify/verdicts.ts";
import { digest } from "../../src/contract/digest.ts";
import { merkleRoot } from "../../src/contract/merkle.ts";
import { pack, unpack } from "../../src/contract/pack.ts";
import { signCheckpoint } from "../../src/evidence/checkpoint.ts";
import { decodeEnvelope, encodeEnvelope, KIND, signEnvelope } from "../../src/evidence/envelope.ts";
import { leafOf, writeExcerpt } from "../../src/evidence/excerpt.ts";
import { parseRequest } from "../../src/evidence/request.ts";
import { NOTHING_DECLARED } from "../../src/evidence/settings.ts";
import { decodeStatement } from "../../src/evidence/statement.ts";
import { signSuccession } from "../../src/evidence/succession.ts";
import { completionOf } from "../../src/library/completion.ts";
import { check, checkAll, VERIFIED } from "../audit/check.ts";
import { forge, signParts, takeApart } from "../support/forge.ts";
import { hex, loadTiny, memoryNotary, runTurn, SIGNER, signerOf, turnOn, user, utf8 } from "../support/tiny.ts";
import { mutateBytes, mutateJson, mutateTree } from "./mutate.ts";
import { attempt, expectNoBug, fuzz, REFUSED } from "./property.ts";

const COMMON = { max_tokens: 3, seed: 7, temperature: 0.9, top_k: 50, stop: ["never"], logit_bias: { 5: 1 } };
const REQUESTS = [
  {
    ...COMMON,
    messages: [{ role: "system", content: [{ type: "text", text: "Be" }], name: "a" }, user("Hi")],
    chat_template_kwargs: { v: [1] },
    logprobs: true,
    top_logprobs: 2,
    tools: [],
  },
  { ...COMMON, prompt: [1, 2, 3], n: 1, top_p: 0.9, min_p: 0.01, repetition_penalty: 1.1, frequency_penalty: 1 },
  { ...COMMON, prompt: "Once", nonce: "n", ignore_eos: true, presence_penalty: -1, logprobs: 1 },
];

const [model, notary, JUDGE] = [await loadTiny(), memoryNotary(), signerOf(3, "verdicts")];
const declared = { ...NOTHING_DECLARED, context: 64 };
const turns = [];
for (const request of REQUESTS) turns.push(await turnOn(model, request, { notary, declared }));
const receipts = turns.map(({ receipt }) => receipt);
const verdict = verdictOn((await check(receipts[0])).finding, JUDGE);
const leaves = notary.stored.map(leafOf);
const { ledger } = decodeStatement(notary.stored[0].payload);
const checkpoint = signCheckpoint({ ledger, size: leaves.length, root: merkleRoot(leaves) }, SIGNER);
const log = { receipt: (index) => notary.stored[index], rootOf: (range) => merkleRoot(leaves, range) };
const exported = [...writeExcerpt(log, { checkpoint, first: 0, single: false })];
const decoded = (bytes) => unpack(bytes, "the sample", "bad-input");

/** The findings that are verified. The bytes come in chunks of a size that the edits choose. */
async function verifiedIn(bytes: Uint8Array, list, trusted = [SIGNER.publicKey, JUDGE.publicKey]) {
  const size = 7 + (list[0].choice % 2000);
  const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
    bytes.subarray(at * size, (at + 1) * size),
  );
  const findings = await attempt(["bad-input"], () => checkAll(chunks, { trusted }));
  if (findings === REFUSED) return [];
  findings.forEach(expectNoBug);
  return findings.filter(({ outcome }) => outcome === "verified");
}

/** Every path to a value, with that value. The fields of a map do not depend on what they hold. */
function flatten(value, path = ""): [string, unknown][] {
  if (value instanceof Uint8Array) return [[path, hex(value)]];
  if (Array.isArray(value) && !path.endsWith("entries")) return [[path, hex(pack(value))]];
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [[path, String(value)]];
  return [[path, "a map"], ...Object.entries(value).flatMap(([key, item]) => flatten(item, `${path}.${key}`))];
}

/** `changed` has the fields of `original`, and its values wherever their path is not `free`. */
function expectSameBut(free: RegExp, changed, original): void {
  const fixed = (value) => flatten(value).map(([path, item]) => (free.test(path) ? path : `${path}=${item}`));
  expect(fixed(changed).sort()).toEqual(fixed(original).sort());
}

test("a request is read or refused", () =>
  fuzz(50, REQUESTS, (sample, list) =>
    attempt(["bad-input", "limit"], () => parseRequest(mutateJson(JSON.stringify(sample), list))),
  ));

test("whatever request is signed verifies", () =>
  fuzz(3, REQUESTS, async (sample, list) => {
    const request = mutateJson(JSON.stringify(sample), list);
    const turn = await attempt(["bad-input", "limit"], () => runTurn(model, memoryNotary(), request, { declared }));
    if (turn !== REFUSED) expect(await check(turn.receipt)).toMatchObject({ ...VERIFIED, text: turn.text });
  }));

const FILES = [receipts[0], encodeEnvelope(verdict), Buffer.concat(receipts), Buffer.concat(exported)];
const base64 = (bytes) => Buffer.from(bytes).toString("base64");
const TEXTS = [
  base64(receipts[0]).replace(/.{76}/g, "$&\r\n"),
  receipts.map((receipt) => `"${base64(receipt)}"\n`).join(""),
  Buffer.from(`\uFEFF${base64(receipts[1])}`, "utf16le"),
];
const GENUINE = [...receipts, encodeEnvelope(verdict), utf8(checkpoint.text)].map(hex);

function expectGenuine({ kind, finding, checkpoint: found }): void {
  if (kind === "ledger") expect(found.body).toBe(checkpoint.body);
  // A verdict's detail may be withheld.
  else if (kind === "verdict" && !finding.proved.detail)
    expect(finding.proved.verdict).toEqual(decoded(verdict.payload));
  else expect(GENUINE).toContain(hex(finding.subject()));
}

test("of a damaged file, or its base64, only what is untouched is verified", () =>
  fuzz(5, [...FILES, ...TEXTS], async (sample, list) =>
    (await verifiedIn(mutateBytes(sample, list), list)).forEach(expectGenuine),
  ));

test("a saved response that is verified has the certified text, stop and counts", () =>
  fuzz(2, turns, async (turn, list) => {
    const heading = { object: turn === turns[0] ? "chat.completion" : "text_completion" };
    const named = { ...turn, receiptId: hex(turn.receiptId), logitsDigest: hex(turn.logitsDigest) };
    const sample = JSON.stringify(completionOf(heading, [named]));
    const saved = mutateJson(sample, list);
    if ((await verifiedIn(saved, list)).length === 0) return;
    const [held, original] = [new TextDecoder().decode(saved), sample].map((text) => JSON.parse(text));
    const said = ({ choices }) => choices.map((choice) => [choice.message?.content, choice.text, choice.finish_reason]);
    expect(said(held)).toEqual(said(original));
    expect((held.usage ?? original.usage).total_tokens).toBe(original.usage.total_tokens);
  }));

/** The signer's own word, what the request overrides, and the request, whose meaning the other inputs pin. */
const SIGNERS_CHOICE =
  /^\.statement\.(timeMs|backend|arithmetic|ledger|index|origin\.\w+|inputs)$|^\.inputs\.(request|declared\.\w+)$/;

test("a receipt that is signed again is verified only if it differs where the signer is free", () =>
  fuzz(8, receipts, async (receipt, list) => {
    const original = takeApart(receipt);
    const { statement, inputs, output } = original;
    const isStatement = (list[0].kind >> 8) % 3 === 0;
    const changed = isStatement
      ? { statement: mutateTree(statement, list), inputs, output }
      : { statement, inputs, output, ...mutateTree({ inputs, output }, list) };
    const forged = signParts({ ...changed, salt: original.salt }, { keepsDigests: isStatement });
    if ((await verifiedIn(forged, list)).length > 0) expectSameBut(SIGNERS_CHOICE, takeApart(forged), original);
  }));

test("a request that is changed under a new signature never changes what is certified", () =>
  fuzz(2, turns, async (turn, list) => {
    const forged = forge(
      turn.receipt,
      ({ inputs }) => (inputs.request = mutateJson(Buffer.from(inputs.request), list)),
    );
    for (const { text, transcript } of await verifiedIn(forged, list)) {
      const again = await runTurn(model, memoryNotary(), transcript.inputs.request, { declared });
      expect([text, again.promptTokens]).toEqual([turn.text, turn.promptTokens]);
    }
  }));

test("a verdict that is signed again is verified only with exactly its fields", () =>
  fuzz(8, [verdict], async ({ payload, attachment }, list) => {
    const original = { ruling: decoded(payload), detail: decoded(attachment.subarray(32)) };
    const changed = { ...original, ...mutateTree(original, list) };
    const detail = Buffer.concat([attachment.subarray(0, 32), pack(changed.detail)]);
    if (changed.ruling?.detail) changed.ruling.detail = digest("detail", detail);
    const forged = encodeEnvelope(signEnvelope(KIND.verdict, pack(changed.ruling), detail, JUDGE));
    if ((await verifiedIn(forged, list)).length === 0) return;
    expectSameBut(/^\.\w+\.(?!contract|extensions)\w+$/, { ruling: changed.ruling, detail: changed.detail }, original);
  }));

test("a succession hands over only as it was made", () => {
  const old = signerOf(4);
  return fuzz(
    2,
    [decoded(decodeEnvelope(signSuccession(old, SIGNER.publicKey.bytes)).payload)],
    async (sample, list) => {
      const changed = mutateTree(sample, list);
      const succession = encodeEnvelope(signEnvelope(KIND.succession, pack(changed), new Uint8Array(), old));
      const found = await verifiedIn(Buffer.concat([succession, receipts[1]]), list, [old.publicKey]);
      if (found.length > 0) expectSameBut(/timeMs/, changed, sample);
    },
  );
});

test("an export with another head or other envelopes is complete only with all of its receipts", () =>
  fuzz(1, [exported], async ([first, ...rest], list) => {
    const envelope = decodeEnvelope(first);
    const original = { head: decoded(envelope.attachment), rest };
    const changed = { ...original, ...mutateTree(original, list) };
    const others = [changed.rest].flat().filter((bytes) => bytes instanceof Uint8Array);
    const head = encodeEnvelope({ ...envelope, attachment: pack(changed.head) });
    const found = await verifiedIn(Buffer.concat([head, ...others]), list);
    found.forEach(expectGenuine);
    if (!found.some(({ isComplete }) => isComplete)) return;
    expectSameBut(/checkpoint/, changed.head, original.head);
    expect(found.slice(0, 3).map(({ receiptId }) => receiptId)).toEqual(turns.map(({ receiptId }) => hex(receiptId)));
  }));
