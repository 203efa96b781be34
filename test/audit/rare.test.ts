// Checks that only rare evidence reaches. Each is told from its neighbours by its message.
import { expect, test } from "vitest";
import { replayedBy, verdictOn } from "../../src/audit/verify/verdicts.ts";
import { LOCAL_LIMITS } from "../../src/contract/local-limits.ts";
import { consistencyRanges, merkleRoot } from "../../src/contract/merkle.ts";
import { pack, unpack } from "../../src/contract/pack.ts";
import { signCheckpoint } from "../../src/evidence/checkpoint.ts";
import { decodeEnvelope, encodeEnvelope, expectEnvelope, KIND, signEnvelope } from "../../src/evidence/envelope.ts";
import { leafOf, writeExcerpt } from "../../src/evidence/excerpt.ts";
import { decodeStatement } from "../../src/evidence/statement.ts";
import { Trust } from "../../src/evidence/trust.ts";
import { loadTiny, memoryNotary, SIGNER, signerOf, turnOn } from "../support/tiny.ts";
import { check, checkAll, refuted, replayerOf, undecided, VERIFIED } from "./check.ts";

const [model, notary] = [await loadTiny(), memoryNotary()];
const { receipt, text } = await turnOn(model, { prompt: [1], logprobs: 0, ignore_eos: true }, { notary });
for (const token of [2, 3]) await turnOn(model, { prompt: [token] }, { notary });
const envelope = decodeEnvelope(receipt);
const leaves = notary.stored.map(leafOf);
const headAt = (size) => ({
  ledger: decodeStatement(envelope.payload).ledger,
  size,
  root: merkleRoot(leaves.slice(0, size)),
});
const AUDITOR = signerOf(3, "verdicts");
const NOTHING = new Uint8Array();

test("frames", async () => {
  const headed = (kind, payloadBytes, attachmentBytes) =>
    Buffer.concat([
      receipt.subarray(0, 8),
      ...[Uint16Array.of(kind, 1), Uint32Array.of(payloadBytes, attachmentBytes)].map(({ buffer }) =>
        Buffer.from(buffer),
      ),
    ]);
  expect(await checkAll([receipt, Buffer.from("junk")])).toMatchObject([
    VERIFIED,
    refuted("format", /wrong magic/, "file"),
  ]);
  expect(await check(headed(KIND.receipt, 16_385, 0))).toMatchObject(
    refuted("format", /statement of 16385 bytes/, "file"),
  );
  expect(await check(headed(KIND.proof, 0, 2 ** 30))).toMatchObject(undecided("local-limit", /the proof/));
  expect(() => expectEnvelope(receipt.subarray(0, 19), KIND.receipt)).toThrow(/cut short/);
  expect(() => expectEnvelope(receipt, KIND.trace)).toThrow(/not one whole trace/);
  expect(await check(encodeEnvelope({ ...envelope, kind: KIND.trace }))).toMatchObject(
    refuted("signature", /does not hold/, "file"),
  );
});

test("nothing is signed that a verifier must refuse", () => {
  expect(() => signEnvelope(KIND.receipt, new Uint8Array(16_385), NOTHING, SIGNER)).toThrow(/16385 is past the limit/);
  expect(() => signEnvelope(KIND.receipt, NOTHING, new Uint8Array(2 ** 28), SIGNER)).toThrow(/bytes in a receipt/);
});

test("a whole revocation outweighs one after a checkpoint, whoever vouches", async () => {
  const other = signerOf(2);
  const log = { receipt: (index) => notary.stored[index], rootOf: (range) => merkleRoot(leaves, range) };
  const excerpt = [...writeExcerpt(log, { checkpoint: signCheckpoint(headAt(3), other), first: 0, single: true })];
  const revocations = [{ key: SIGNER.publicKey, after: headAt(3) }];
  const first = async () => (await checkAll(excerpt, { trusted: [other.publicKey], revocations }))[0];
  expect(await first()).toMatchObject(VERIFIED);
  revocations.push({ key: SIGNER.publicKey });
  expect(await first()).toMatchObject(undecided("revoked-key", /is revoked$/));
});

test("a consistency proof must hold", async () => {
  const path = consistencyRanges(2, 3).map((range) => merkleRoot(leaves, range));
  const holding = (size, since = undefined) => ({
    checkpoint: signCheckpoint(headAt(size), SIGNER),
    path: "held",
    standing: "found",
    since,
  });
  const last = async (hashes) =>
    (await checkAll([receipt], { held: [holding(2), holding(3, { size: 2, path: hashes })] })).at(-1);
  expect(await last(path)).toMatchObject({ ...VERIFIED, extended: [2] });
  expect(await last([leaves[0]])).toMatchObject(refuted("ledger", /does not show/, "file"));
});

test("a receipt outside the sample is undecided, and still has the cheap checks", async () => {
  const options = { isDrawn: () => false };
  expect(await check(receipt, options)).toMatchObject(undecided("not-sampled", /not drawn/));
  expect(await check(Uint8Array.from(receipt).with(-1, receipt.at(-1) ^ 1), options)).toMatchObject(
    refuted("transcript", /output/, "file"),
  );
  expect(await check(receipt, { ...options, modelId: new Uint8Array(32) })).toMatchObject(
    refuted("wrong-model", /not of 0000/),
  );
});

test("a response that is too large to parse says nothing against the receipt", async () => {
  const response = `{"choices":[${"[],".repeat(LOCAL_LIMITS.jsonContainers)}[]]}`;
  expect(await check(receipt, { response })).toMatchObject(undecided("local-limit", /past the limit/));
});

test("a response's start, usage and log-probabilities", async () => {
  const response = (choice, more = {}) =>
    JSON.stringify({ choices: [{ text, finish_reason: "length", ...choice }], ...more });
  expect(await check(receipt, { responseStart: text.slice(0, 2) })).toMatchObject(VERIFIED);
  expect(await check(receipt, { responseStart: `${text}!` })).toMatchObject(
    refuted("not-this-response", /yours has "!"/, "file"),
  );
  const usage = { prompt_tokens: 1, completion_tokens: 80, total_tokens: 81 };
  expect(await check(receipt, { response: response({}, { usage }) })).toMatchObject(
    refuted("not-this-response", /completion_tokens/, "file"),
  );
  // A worker's verdict holds none.
  const local = replayerOf();
  const replayer = { replay: async (given) => ({ ...(await local.replay(given)), logprobs: undefined }) };
  expect(await check(receipt, { replayer, response: response({ logprobs: { tokens: [] } }) })).toMatchObject(
    undecided("local-limit", /log-probabilities/),
  );
});

test("a verdict with a critical extension, and a worker's that leaves it undecided", async () => {
  const verdict = verdictOn((await check(receipt, { trusted: [] })).finding, AUDITOR);
  const trust = new Trust({ keys: [AUDITOR.publicKey], revocations: [] });
  expect(() => replayedBy(verdict, envelope, trust)).toThrow(/not trusted.*says the worker/);
  const fields = {
    ...unpack(verdict.payload, "it", "bad-input"),
    extensions: { "a.b": { critical: true, data: NOTHING } },
  };
  const later = encodeEnvelope(signEnvelope(KIND.verdict, pack(fields), NOTHING, AUDITOR));
  expect(await check(later, { trusted: [AUDITOR.publicKey] })).toMatchObject(undecided("newer-format", /a\.b/));
});
