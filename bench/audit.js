// Times audits, traces and fault proofs on a real model, through the command line.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { loadModel } from "../dist/audit/model.js";
import { Layout } from "../dist/audit/trace/layout.js";
import { runTurn } from "../dist/audit/turn.js";
import { merkleRoot, splitHashes } from "../dist/contract/merkle.js";
import { pack } from "../dist/contract/pack.js";
import { KIND, signEnvelope } from "../dist/evidence/envelope.js";
import { encodeTrace, openTrace } from "../dist/evidence/trace.js";
import { MODULES, startBackend } from "../dist/host/backends.js";
import { writePieces } from "../dist/host/files.js";
import { openSigner } from "../dist/host/keys.js";
import { Ledgers } from "../dist/host/ledger/ledgers.js";
import { openModelFile } from "../dist/host/shelf.js";
import { memorySource } from "../dist/model/file.js";

const [modelPath] = new Command("node bench/audit.js").argument("<model>", "a converted file").parse().args;
const home = mkdtempSync(join(tmpdir(), "tallystick-bench-"));
process.on("exit", () => rmSync(home, { recursive: true }));
const path = (name) => join(home, name);
const PROGRAM = fileURLToPath(new URL("../bin/tallystick.js", import.meta.url));

/** Seconds, with start-up and loading. */
function time(args, expected = 0) {
  const startedMs = performance.now();
  const { status, stderr } = spawnSync(process.execPath, [PROGRAM, ...args], {
    env: { ...process.env, TALLYSTICK_HOME: home },
    stdio: ["ignore", "ignore", "pipe"],
  });
  if (status !== expected) throw new Error(`${args.join(" ")} gave ${status}: ${stderr}`);
  return Math.round((performance.now() - startedMs) / 10) / 100;
}

const report = (fields) => console.log(JSON.stringify(fields));
const megabytes = (name) => Math.round(statSync(path(name)).size / 1e4) / 100;
const signer = await openSigner(home, "receipts", () => {});
const file = await openModelFile(modelPath);
const model = await loadModel(file, await startBackend("auto", { arithmetic: "direct" }, console.error), MODULES);
const tokens = (count, seed) => Array.from({ length: count }, (_, index) => (seed + index * 7919) % file.vocabulary);

async function writeTurns(name, prompts, max_tokens) {
  const notary = { signer, ledger: new Ledgers(home) };
  const turn = (prompt) =>
    runTurn(model, notary, Buffer.from(JSON.stringify({ prompt, max_tokens, ignore_eos: true })));
  writeFileSync(path(name), Buffer.concat((await Promise.all(prompts.map(turn))).map(({ receipt }) => receipt)));
}

const AUDITS = [
  ["short", 200, 0, 16, 8],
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
model.close();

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
