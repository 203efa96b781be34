import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decodeFile } from "../../src/contract/decode.ts";
import { LIMITS } from "../../src/contract/limits.ts";
import { LOCAL_LIMITS } from "../../src/contract/local-limits.ts";
import { pack } from "../../src/contract/pack.ts";
import { CHECKPOINT_BYTES, parseCheckpoint, signCheckpoint } from "../../src/evidence/checkpoint.ts";
import {
  decodeEnvelope,
  encodeEnvelope,
  encodeHead,
  KIND,
  readFrame,
  signEnvelope,
  unsignedEnvelope,
} from "../../src/evidence/envelope.ts";
import { formatKey } from "../../src/evidence/keys.ts";
import { formatRevocation, parsePolicy } from "../../src/evidence/policy.ts";
import { decodeStatement } from "../../src/evidence/statement.ts";
import { attachmentBytes } from "../../src/evidence/trace.ts";
import { encodeTranscript, openTranscript } from "../../src/evidence/transcript.ts";
import { findInputs } from "../../src/host/inputs.ts";
import { check, refuted, VERIFIED } from "../audit/check.ts";
import { scratchFolder } from "../model/support.ts";
import { forge, signParts, takeApart } from "../support/forge.ts";
import { loadTiny, SIGNER, turnOn } from "../support/tiny.ts";
import { expectLimit } from "./support.ts";

const model = await loadTiny();
const { receipt } = await turnOn(model, { max_tokens: 1 });
const envelope = decodeEnvelope(receipt);
const { statement } = takeApart(receipt);
const NOTHING = new Uint8Array();

async function demandVerified(bytes: Uint8Array): Promise<void> {
  const { finding } = await check(bytes);
  if (finding.refusal) throw finding.refusal;
}

function statementOf(bytes: number): Uint8Array {
  const padded = (size: number) =>
    pack({ ...statement, extensions: { "a.b": { critical: false, data: new Uint8Array(size) } } });
  return padded(1000 + bytes - padded(1000).length);
}

test("the bytes in a statement, for the signer and for the verifier", async () => {
  const sign = (size: number) => signEnvelope(KIND.receipt, statementOf(size), envelope.attachment, SIGNER);
  await expectLimit(LIMITS.statementBytes, sign, "limit");
  const largest = sign(LIMITS.statementBytes);
  await expectLimit(
    LIMITS.statementBytes,
    (size) => demandVerified(encodeEnvelope({ ...largest, payload: statementOf(size) })),
    "format",
  );
});

test("the bytes in a name", () =>
  expectLimit(
    LIMITS.nameBytes,
    (size) => demandVerified(forge(receipt, (parts) => (parts.statement.backend = "x".repeat(size)))),
    "format",
  ));

test("the bytes in a receipt, for the signer and for the reader", async () => {
  const head = encodeHead(envelope).length;
  await expectLimit(
    LIMITS.receiptBytes,
    (size) => signEnvelope(KIND.receipt, envelope.payload, new Uint8Array(size - head), SIGNER),
    "limit",
  );
  await expectLimit(LIMITS.receiptBytes, (size) => readFrame(encodeHead(envelope, size - head), 0), "format");
});

test("the bytes in a proof, and in a trace", async () => {
  const proof = unsignedEnvelope(KIND.proof, NOTHING);
  await expectLimit(
    LOCAL_LIMITS.proofBytes,
    (size) => readFrame(encodeHead(proof, size - encodeHead(proof).length), 0),
    "local-limit",
  );
  const leaves = 2 ** 27 - 2;
  await expectLimit(
    2 ** 32 - 1,
    (size) => attachmentBytes(new Uint8Array(size - 4 - 32 * leaves), leaves),
    "local-limit",
  );
});

test.each(["index", "timeMs"])("a statement's %s is below 2^53", async (field) => {
  const largest = forge(receipt, (parts) => (parts.statement[field] = 2 ** 53 - 1));
  expect(await check(largest)).toMatchObject(VERIFIED);
  const { payload, attachment } = decodeEnvelope(largest);
  const past = Buffer.from(
    Buffer.from(payload).toString("hex").replace("d3001fffffffffffff", "d30020000000000000"),
    "hex",
  );
  expect(await check(encodeEnvelope(signEnvelope(KIND.receipt, past, attachment, SIGNER)))).toMatchObject(
    refuted("format", /below 2\^53/),
  );
});

test.each(["promptTokens", "outputTokens"])("a statement's %s", (field) =>
  expectLimit(LIMITS.positions, (count) => decodeStatement(pack({ ...statement, [field]: count })), "format"),
);

test.each([31, 33])("a salt of %i bytes is not a transcript's", async (size) => {
  const forged = signParts({ ...takeApart(receipt), salt: new Uint8Array(size) });
  expect(await check(forged)).toMatchObject(refuted("transcript", /signed digest/, "file"));
});

test("the transcript of the longest prompt, with a bias on every token, is within the reader's own limits", () => {
  const { inputs, output, salt } = takeApart(receipt);
  inputs.prompt = Array.from({ length: LIMITS.positions }, (_, token) => token);
  inputs.settings.logitBias = inputs.prompt.map((token) => [token, 1]);
  inputs.settings.stop = new Array(LIMITS.stopStrings).fill(Uint8Array.of(1));
  const { encoded, digests } = encodeTranscript({ salt, inputs, output });
  const opened = openTranscript(encoded, { ...statement, ...digests, promptTokens: LIMITS.positions }, 0);
  expect(opened.inputs.settings.logitBias).toHaveLength(LIMITS.vocabulary);
});

const headOf = (size: number) => ({ ledger: statement.ledger, size, root: new Uint8Array(32) });

test("a ledger's size is below 2^53, in a checkpoint and in a revocation", async () => {
  await expectLimit(
    2 ** 53 - 1,
    (size) => parseCheckpoint(signCheckpoint(headOf(size), SIGNER).text, "it"),
    "bad-input",
    "not a checkpoint",
  );
  await expectLimit(
    2 ** 53 - 1,
    (size) => parsePolicy(formatRevocation({ key: SIGNER.publicKey, after: headOf(size) }), "it"),
    "bad-input",
    "mistyped",
  );
});

test("the characters in a checkpoint", () => {
  const { text } = signCheckpoint(headOf(1), SIGNER);
  const witnessed = (size: number) => `${`${text}— witness `.padEnd(size - 1, "A")}\n`;
  return expectLimit(
    CHECKPOINT_BYTES,
    (size) => parseCheckpoint(witnessed(size), "it"),
    "bad-input",
    "not a checkpoint",
  );
});

test("the characters in a policy", () =>
  expectLimit(
    LOCAL_LIMITS.policyCharacters,
    (size) => parsePolicy(formatKey(SIGNER.publicKey).padEnd(size), "it"),
    "local-limit",
  ));

test("the bytes in a file of text", () =>
  expectLimit(LOCAL_LIMITS.textBytes, (size) => decodeFile(new Uint8Array(size), "it"), "local-limit"));

test("the positions in a turn", () =>
  expectLimit(model.manifest.context, (size) => turnOn(model, { prompt: new Array(size).fill(1) }), "limit"));

test("folders 64 deep are searched, and deeper ones are named", async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, "a/".repeat(64)), { recursive: true });
  expect(await findInputs(folder, folder)).toEqual([]);
  mkdirSync(join(folder, "a/".repeat(65)));
  expect(await findInputs(folder, folder)).toMatchObject([
    { kind: "unusable", message: expect.stringContaining("limit of 64") },
  ]);
});
