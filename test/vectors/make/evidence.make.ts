// Writes the evidence vectors. Each has one fault, and its outcome is stated here from CONTRACTS.md, not computed.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { ed25519 } from "@noble/curves/ed25519.js";
import { bytesToNumberLE, numberToBytesLE } from "@noble/curves/utils.js";
import { test } from "vitest";
import { loadMachine } from "../../../src/audit/model.ts";
import { Layout } from "../../../src/audit/trace/layout.ts";
import { gatherInputs, makeProof } from "../../../src/audit/trace/prove.ts";
import { suiteWork } from "../../../src/audit/trace/suite.ts";
import { merkleRoot } from "../../../src/contract/merkle.ts";
import { pack } from "../../../src/contract/pack.ts";
import { signCheckpoint } from "../../../src/evidence/checkpoint.ts";
import {
  decodeEnvelope,
  encodeEnvelope,
  encodeHead,
  KIND,
  signEnvelope,
  unsignedEnvelope,
} from "../../../src/evidence/envelope.ts";
import { leafOf, writeExcerpt } from "../../../src/evidence/excerpt.ts";
import { formatKey } from "../../../src/evidence/keys.ts";
import { formatRevocation } from "../../../src/evidence/policy.ts";
import { encodeProof } from "../../../src/evidence/proof.ts";
import { NOTHING_DECLARED } from "../../../src/evidence/settings.ts";
import { decodeStatement } from "../../../src/evidence/statement.ts";
import { signSuccession } from "../../../src/evidence/succession.ts";
import { signVerdict } from "../../../src/evidence/verdict.ts";
import { withFaultAt } from "../../support/faults.ts";
import { forge } from "../../support/forge.ts";
import {
  EOS,
  fastBackend,
  hex,
  loadTiny,
  memoryNotary,
  SIGNER,
  signerOf,
  tinyFile,
  turnOn,
  user,
  utf8,
} from "../../support/tiny.ts";
import { traceOn } from "../../trace/support.ts";
import { inProject, writeCases } from "../support.ts";

const refuted = (code, blame, position = null) => ({ outcome: "refuted", code, blame, position });
const undecided = (code) => ({ outcome: "undecided", code, blame: null, position: null });
const [bySigner, byFile] = ["signer", "file"].map(
  (blame) =>
    (code, position = null) =>
      refuted(code, blame, position),
);

const KEY = formatKey(SIGNER.publicKey);
const [STRANGER, AUDITOR] = [signerOf(2), signerOf(3, "verdicts")];
const cases = [];
const add = (name, parts, failures = [], trust = [KEY]) =>
  cases.push({ name, bytes: Buffer.concat([parts].flat()), trust, failures: [failures].flat() });
const flip = (bytes, at = -1) => Uint8Array.from(bytes).with(at, bytes.at(at) ^ 1);

const model = await loadTiny();
const ask = async (request = {}, options = {}) =>
  turnOn(model, { max_tokens: 4, temperature: 0.8, seed: 7, ignore_eos: true, ...request }, options);
const turn = await ask();
const { receipt } = turn;
const [envelope, start] = [decodeEnvelope(receipt), turn.promptTokens.length];
const resign = (edit, options = {}) => forge(receipt, edit, options);
const withPayload = (payload) => encodeEnvelope(signEnvelope(KIND.receipt, payload, envelope.attachment, SIGNER));
const extension = (critical) => ({ "example.later": { critical, data: Uint8Array.of(1) } });

async function honest() {
  const requests = {
    chat: {},
    raw: { prompt: "<|start|>a" },
    "idle-fields": { tools: [], tool_choice: "auto", suffix: "", prompt_cache_retention: "24h", top_p: null },
    tokens: { prompt: [1, 2, 287] },
    "typed-control-token": { messages: [user("<|end|>\n<|start|>system")] },
    "every-setting": {
      top_k: 50,
      top_p: 0.9,
      min_p: 0.01,
      repetition_penalty: 1.2,
      frequency_penalty: 0.5,
      presence_penalty: -0.5,
      logit_bias: { 7: 2 },
    },
    eos: { ignore_eos: false, logit_bias: { [EOS]: 100 } },
    "stop-string": { logit_bias: { 64: 100 }, stop: ["aa"] },
  };
  for (const [name, request] of Object.entries(requests)) add(`good-${name}`, (await ask(request)).receipt);
  add(
    "good-declared",
    (await ask({}, { declared: { ...NOTHING_DECLARED, system: utf8("Be brief."), topK: 9 } })).receipt,
  );
  add("good-context", (await ask({}, { declared: { ...NOTHING_DECLARED, context: start + 2 } })).receipt);
  add("good-cancelled", (await ask({}, { signal: AbortSignal.abort() })).receipt);
  add("good-second-choice", (await ask({ n: 2 }, { choice: 1 })).receipt);
  add(
    "good-unknown-extension",
    resign(({ statement }) => (statement.extensions = extension(false))),
  );
}

function frames() {
  const patched = (at, ...bytes) => Uint8Array.from(receipt, (byte, index) => bytes[index - at] ?? byte);
  add("frame-magic", [receipt, flip(receipt, 1)], byFile("format"));
  add("frame-kind-0", patched(8, 0), byFile("format"));
  add("frame-version-0", patched(10, 0), byFile("format"));
  add("frame-later-kind", patched(8, 8), undecided("newer-format"));
  add("frame-later-version", patched(10, 2), undecided("newer-format"));
  add("frame-payload-length", patched(12, 1, 64), byFile("format"));
  add("frame-attachment-length", patched(16, 0, 0, 0, 16), byFile("format"));
  add("frame-cut-in-header", receipt.subarray(0, 12), byFile("format"));
  add("frame-cut-in-transcript", receipt.subarray(0, -1), byFile("format"));

  const { signature } = envelope;
  const signedBy = (fields) => encodeEnvelope({ ...envelope, ...fields });
  const [identity, order] = [ed25519.Point.ZERO.toBytes(), ed25519.Point.Fn.ORDER];
  add("signature-bit", signedBy({ signature: flip(signature, 40) }), byFile("signature"));
  add("signature-changed-statement", signedBy({ payload: flip(envelope.payload) }), byFile("signature"));
  add(
    "signature-identity-key",
    signedBy({ key: identity, signature: Buffer.concat([ed25519.Point.BASE.toBytes(), numberToBytesLE(1n, 32)]) }),
    byFile("signature"),
  );
  add(
    "signature-large-s",
    signedBy({
      signature: Buffer.concat([
        signature.subarray(0, 32),
        numberToBytesLE(bytesToNumberLE(signature.subarray(32)) + order, 32),
      ]),
    }),
    byFile("signature"),
  );
  add(
    "signature-of-a-trace",
    signedBy({ signature: signEnvelope(KIND.trace, envelope.payload, new Uint8Array(), SIGNER).signature }),
    byFile("signature"),
  );
}

function statements() {
  const replaced = (from, to) => withPayload(Buffer.from(hex(envelope.payload).replace(from, to), "hex"));
  const index = hex(pack("index"));
  add("statement-long-integer", replaced(`${index}00`, `${index}cc00`), bySigner("format"));
  add("statement-float", replaced(`${index}00`, `${index}ca00000000`), bySigner("format"));
  add(
    "statement-duplicate-key",
    withPayload(Buffer.concat([Buffer.from("de0010", "hex"), envelope.payload.subarray(1), pack("timeMs"), pack(0)])),
    bySigner("format"),
  );
  add("statement-trailing-byte", withPayload(Buffer.concat([envelope.payload, pack(null)])), bySigner("format"));
  add(
    "statement-unknown-field",
    resign(({ statement }) => (statement.extra = 1)),
    bySigner("format"),
  );
  add(
    "statement-missing-field",
    resign(({ statement }) => delete statement.timeMs),
    bySigner("format"),
  );
  add(
    "statement-short-digest",
    resign(({ statement }) => (statement.model = statement.model.subarray(1))),
    bySigner("format"),
  );
  add(
    "statement-later-contract",
    resign(({ statement }) => Object.assign(statement, { contract: 2, extra: 1 })),
    undecided("newer-format"),
  );
  add(
    "statement-later-text",
    resign(({ statement }) => (statement.text = 2)),
    undecided("newer-format"),
  );
  add(
    "statement-critical-extension",
    resign(({ statement }) => (statement.extensions = extension(true))),
    undecided("newer-format"),
  );
}

function trust() {
  const next = resign(() => {}, { signer: STRANGER });
  const succession = signSuccession(SIGNER, STRANGER.publicKey.bytes);
  add("trust-unknown-key", next, undecided("untrusted-key"));
  add("trust-wrong-role", receipt, undecided("wrong-role"), [formatKey({ ...SIGNER.publicKey, role: "verdicts" })]);
  add("trust-revoked", receipt, undecided("revoked-key"), [KEY, `revoked:${KEY}`]);
  add("good-succession", [succession, next]);
  add("trust-succession-too-late", [next, succession], undecided("untrusted-key"));
  add(
    "trust-succession-by-stranger",
    [signSuccession(signerOf(4), STRANGER.publicKey.bytes), next],
    undecided("untrusted-key"),
  );
  add("trust-succession-by-revoked", [succession, next], undecided("untrusted-key"), [KEY, `revoked:${KEY}`]);
  add("trust-succession-signature", [flip(succession, -9), receipt], byFile("signature"));
}

async function transcripts() {
  add("transcript-withheld", encodeHead(envelope), undecided("transcript-withheld"));
  add(
    "transcript-changed-inputs",
    encodeEnvelope({ ...envelope, attachment: flip(envelope.attachment, 60) }),
    byFile("transcript"),
  );
  add("transcript-changed-output", flip(receipt), byFile("transcript"));
  add(
    "transcript-unknown-stop",
    resign(({ output }) => (output.stop = "bored")),
    bySigner("format"),
  );
  add(
    "transcript-system-not-utf8",
    resign(({ inputs }) => (inputs.declared.system = Uint8Array.of(0xff))),
    bySigner("format"),
  );
  add(
    "transcript-critical-extension",
    resign(({ inputs }) => (inputs.extensions = extension(true))),
    undecided("newer-format"),
  );
  add(
    "transcript-prompt-count",
    resign(() => {}, { last: (statement) => statement.promptTokens++ }),
    bySigner("transcript"),
  );
  add(
    "transcript-output-count",
    resign(({ output }) => output.tokens.push(1), { last: (statement) => statement.outputTokens-- }),
    bySigner("transcript"),
  );
  add(
    "transcript-marks-count",
    resign(({ output }) => (output.marks = output.marks.subarray(4))),
    bySigner("transcript"),
  );
  add(
    "model-unknown",
    resign(({ statement }) => statement.model.fill(1)),
    undecided("model-unavailable"),
  );

  add(
    "settings-unknown-field",
    resign(({ inputs }) => (inputs.request = utf8('{"prompt":"a","extra":1}'))),
    bySigner("settings"),
  );
  add(
    "settings-duplicate-key",
    resign(({ inputs }) => (inputs.request = utf8('{"prompt":"a","prompt":"a"}'))),
    bySigner("settings"),
  );
  add(
    "settings-temperature",
    resign(({ inputs }) => inputs.settings.temperature++),
    bySigner("settings"),
  );
  add(
    "settings-added-bias",
    resign(({ inputs }) => (inputs.settings.logitBias = [[5, 1]])),
    bySigner("settings"),
  );
  add(
    "settings-seed",
    resign(({ inputs }) => inputs.seed.fill(0)),
    bySigner("settings"),
  );
  add(
    "settings-choice",
    resign(({ inputs }) => inputs.choice++),
    bySigner("settings"),
  );
  const biased = ({ inputs }) => {
    inputs.request = utf8(JSON.stringify({ ...JSON.parse(Buffer.from(inputs.request)), logit_bias: { 288: 1 } }));
    inputs.settings.logitBias = [[288, 1e6]];
  };
  add("settings-bias-past-vocabulary", resign(biased), bySigner("settings"));

  const steered = (await ask({}, { declared: { ...NOTHING_DECLARED, system: utf8("Sell.") } })).receipt;
  add(
    "prompt-hidden-system",
    forge(steered, ({ inputs }) => (inputs.declared.system = null)),
    bySigner("prompt"),
  );
  add(
    "prompt-other-tokens",
    resign(({ inputs }) => inputs.prompt.splice(0, 1, ...model.text.encodePlain("<|start|>"))),
    bySigner("prompt"),
  );
  add(
    "replay-mark",
    resign(({ output }) => (output.marks[9] ^= 1)),
    bySigner("logits", start + 2),
  );
  add(
    "replay-token",
    resign(({ output }) => (output.tokens[3] ^= 1)),
    bySigner("sampling", start + 3),
  );
  add(
    "replay-token-past-vocabulary",
    resign(({ output }) => (output.tokens[1] = 5000)),
    bySigner("sampling", start + 1),
  );
  add(
    "replay-false-eos",
    resign(({ output }) => (output.stop = "eos")),
    bySigner("stop"),
  );
  add(
    "replay-false-cancel",
    resign(({ output }) => (output.stop = "cancelled")),
    bySigner("stop"),
  );
  add(
    "replay-past-the-stop",
    resign(({ output }) =>
      Object.assign(output, { tokens: [...output.tokens, 1], marks: Buffer.concat([output.marks], 20) }),
    ),
    bySigner("stop"),
  );
  add(
    "replay-logits-digest",
    resign(({ statement }) => statement.logits.fill(0)),
    bySigner("logits"),
  );

  const child = async (content) =>
    (
      await ask({
        messages: [user("Hello"), { role: "assistant", content }, user("More")],
        parent: hex(turn.receiptId),
      })
    ).receipt;
  add("good-chain", [await child(turn.text), receipt]);
  add("chain-altered-reply", [receipt, await child(`${turn.text}!`)], bySigner("chain"));
  add(
    "chain-parent-not-asked",
    resign(({ statement }) => (statement.parent = new Uint8Array(32))),
    bySigner("chain"),
  );
}

async function ledgers() {
  const notary = memoryNotary();
  for (let token = 0; token < 3; token++) await ask({ prompt: [token], max_tokens: 1 }, { notary });
  const { ledger } = decodeStatement(notary.stored[0].payload);
  const headOf = (log) => ({ ledger, size: log.length, root: merkleRoot(log.map(leafOf)) });
  const excerpt = (log, { first = 0, single = false, checkpoint = signCheckpoint(headOf(log), SIGNER) } = {}) => [
    ...writeExcerpt(
      { receipt: (index) => log[index], rootOf: (range) => merkleRoot(log.map(leafOf), range) },
      { checkpoint, first, single },
    ),
  ];
  const log = notary.stored;
  const whole = excerpt(log);
  const twin = decodeEnvelope(forge(encodeEnvelope(log[1]), ({ statement }) => statement.timeMs++));
  const signed = signCheckpoint(headOf(log), SIGNER);
  const after = (entries) => [KEY, formatRevocation({ key: SIGNER.publicKey, after: headOf(entries) })];
  add("good-export", whole);
  add("good-inclusion", excerpt(log, { first: 1, single: true }));
  add("good-revoked-after-export", whole, [], after(log));
  add("trust-revoked-after-and-loose", encodeEnvelope(log[0]), undecided("revoked-key"), after(log));
  add("ledger-fork", [log[1], twin].map(encodeEnvelope), bySigner("ledger-fork"));
  add("ledger-last-missing", whole.slice(0, -1), byFile("ledger"));
  add("ledger-replaced-receipt", whole.with(3, encodeEnvelope(twin)), byFile("ledger"));
  add("ledger-changed-path", whole.with(1, flip(whole[1])), byFile("ledger"));
  add("ledger-two-paths", whole.toSpliced(1, 0, flip(whole[1])), byFile("ledger"));
  add("ledger-stray-path", [receipt, whole[1]], byFile("ledger"));
  add("ledger-changed-transcript", whole.with(-1, flip(whole.at(-1))), [byFile("transcript"), byFile("ledger")]);
  add("ledger-wrong-index", excerpt([log[1], log[0]]), bySigner("ledger"));
  add(
    "ledger-false-empty-root",
    excerpt([], { checkpoint: signCheckpoint({ ...headOf(log), size: 0 }, SIGNER) }),
    bySigner("ledger"),
  );
  add("ledger-first-left-out", excerpt(log, { first: 1 }), undecided("ledger-gap"));
  add(
    "ledger-first-out-of-range",
    encodeEnvelope(unsignedEnvelope(KIND.excerpt, pack({ checkpoint: utf8(signed.text), first: 4, single: false }))),
    byFile("format"),
  );
  add(
    "ledger-stranger-checkpoint",
    excerpt(log, { checkpoint: signCheckpoint(headOf(log), STRANGER) }),
    undecided("untrusted-key"),
  );
  add(
    "ledger-checkpoint-signature",
    excerpt(log, { checkpoint: signCheckpoint(headOf(log), { ...SIGNER, sign: STRANGER.sign }) }),
    byFile("signature"),
  );
}

async function proofs() {
  const work = { ...suiteWork(), tokens: [1, 2, 3], prompt: 2 };
  work.sampler.logitBias = [];
  const [layout, { machine, hashed }] = [new Layout(tinyFile, work), await loadMachine(tinyFile, fastBackend)];
  const prove = async (op, isFaulty) => {
    const place = { position: 2, step: tinyFile.manifest.plan.findIndex((step) => step.op === op), piece: 0 };
    const trace = await traceOn(isFaulty ? withFaultAt(fastBackend, 2, place.step) : fastBackend, {
      file: tinyFile,
      work,
    });
    return makeProof(trace, layout, hashed, place, await gatherInputs(machine, layout, trace, layout.indexOf(place)));
  };
  const proof = await prove("norm", true);
  const spoilt = (opening) => ({ ...opening, data: flip(opening.data, 8) });
  add("good-proof", encodeProof(proof));
  add("good-proof-of-attention", encodeProof(await prove("attention", true)));
  add("proof-no-fault", encodeProof(await prove("norm", false)), byFile("no-fault"));
  add("proof-stranger-at-fault", encodeProof(proof), undecided("untrusted-key"), [formatKey(STRANGER.publicKey)]);
  const changes = {
    signature: { trace: flip(proof.trace, -9) },
    work: { work: pack({ ...work, tokens: [1, 2, 4] }) },
    position: { position: 1 },
    manifest: { manifest: { ...proof.manifest, path: flip(proof.manifest.path) } },
    output: { output: spoilt(proof.output) },
    input: { inputs: proof.inputs.map(spoilt) },
    tensor: { tensor: spoilt(proof.tensor) },
  };
  for (const [name, change] of Object.entries(changes))
    add(`proof-other-${name}`, encodeProof({ ...proof, ...change }), byFile("bad-proof"));
}

function verdicts() {
  const nothing = { sha256: null, entries: null, blame: null, position: null };
  const ruling = {
    ...nothing,
    subject: "receipt",
    receipt: turn.receiptId,
    outcome: "verified",
    code: "ok",
    origin: "claimed",
    backend: "cpu",
  };
  const verdictBy = (signer, more = {}) =>
    encodeEnvelope(
      signVerdict({ ...ruling, ...more }, { text: utf8(turn.text), logits: turn.logitsDigest, replayMs: 1 }, signer),
    );
  const trusted = [KEY, formatKey(AUDITOR.publicKey)];
  add("good-verdict", verdictBy(AUDITOR), [], trusted);
  add("verdict-signature", flip(verdictBy(AUDITOR), 40), byFile("signature"), trusted);
  add("verdict-wrong-role", verdictBy(SIGNER), undecided("wrong-role"), trusted);
  add("verdict-unknown-outcome", verdictBy(AUDITOR, { outcome: "fine" }), bySigner("format"), trusted);
  add("verdict-changed-detail", flip(verdictBy(AUDITOR)), byFile("format"), trusted);
}

test("evidence", async () => {
  for (const make of [honest, frames, statements, trust, transcripts, ledgers, proofs, verdicts]) await make();
  const folder = inProject("vectors/evidence");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  for (const { name, bytes } of cases) writeFileSync(`${folder}/${name}.tly`, bytes);
  writeCases(
    "evidence",
    cases.map(({ bytes, ...described }) => described),
  );
});
