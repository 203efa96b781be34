// Times audits, traces and fault proofs on a real model, through the command line.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { Layout } from "../dist/audit/trace/layout.js";
import { merkleRoot, splitHashes } from "../dist/contract/merkle.js";
import { pack } from "../dist/contract/pack.js";
import { KIND, signEnvelope } from "../dist/evidence/envelope.js";
import { encodeTrace, openTrace } from "../dist/evidence/trace.js";
import { writePieces } from "../dist/host/files.js";
import { openModel } from "../dist/library/index.js";
import { memorySource } from "../dist/model/file.js";
import { call, home, modelFile, path, report, suite } from "./support.js";

const modelPath = modelFile(suite("audit").parse().opts().model);
/** Seconds, with start-up and loading. */
const time = (args, expected = 0) => call(args, { expected }).ms / 1000;
const megabytes = (name) => Math.round(statSync(path(name)).size / 1e4) / 100;
const model = await openModel(modelPath, { home });
const [signer, { file }] = [await model.signer(), model];
const tokens = (count, seed) => Array.from({ length: count }, (_, index) => (seed + index * 7919) % file.vocabulary);

async function writeTurns(name, prompts, max_tokens) {
  const turn = (prompt) => model.run({ prompt, max_tokens, ignore_eos: true });
  writeFileSync(path(name), Buffer.concat((await Promise.all(prompts.map(turn))).map(({ receipt }) => receipt)));
}

const AUDITS = [
  ["short", 1000, 0, 16, 8],
  ["shared", 40, 512, 16, 8],
];
for (const [name, count, shared, own, output] of AUDITS) {
  await writeTurns(
    name,
    Array.from({ length: count }, (_, index) => [...tokens(shared, 0), ...tokens(own, 1 + index)]),
    output,
  );
}
await writeTurns("long", [tokens(505, 0)], 8);
await model.close();

for (const [name, receipts, shared, own, output] of AUDITS) {
  const seconds = time(["verify", path(name), modelPath, "--json"]);
  report({ audit: name, receipts, positions: receipts * (shared + own + output - 1), seconds });
}
report({ suiteSeconds: time(["cross-check"]) });
const withModel = ["--model", modelPath];
report({
  traceSeconds: time(["trace", "--receipt", path("long"), "--out", path("honest"), ...withModel]),
  traceMB: megabytes("honest"),
});

const honest = await openTrace(memorySource(readFileSync(path("honest"))), () => {});
const layout = new Layout(file, honest.work);
const { plan } = file.manifest;
const lastLayer = plan.findLast(({ layer }) => layer !== null).layer;
for (const [step, { name, op, layer }] of plan.entries()) {
  if (layer !== null && layer !== lastLayer) continue;
  const leaves = Buffer.from(await honest.leaves.read(0, honest.leaves.size));
  leaves[32 * layout.indexOf({ position: 511, step, piece: 0 })] ^= 1;
  const claim = { ...honest.claim, root: merkleRoot(splitHashes(leaves)) };
  const envelope = signEnvelope(KIND.trace, pack(claim), new Uint8Array(), signer);
  await writePieces(path("faulty"), encodeTrace({ ...honest, claim, envelope, leaves: memorySource(leaves) }));
  const proveSeconds = time(["cross-check", path("honest"), path("faulty"), "--proof", path("proof"), ...withModel], 1);
  report({ step: name, op, proofMB: megabytes("proof"), proveSeconds, checkSeconds: time(["verify", path("proof")]) });
}
