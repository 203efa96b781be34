import { loadMachine } from "../../src/audit/model.ts";
import { decide, findDifference } from "../../src/audit/trace/cross-check.ts";
import { Layout } from "../../src/audit/trace/layout.ts";
import { gatherInputs, makeProof } from "../../src/audit/trace/prove.ts";
import { suiteModel, suiteWork } from "../../src/audit/trace/suite.ts";
import { makeTrace } from "../../src/audit/trace/tracer.ts";
import { merkleRoot, splitHashes } from "../../src/contract/merkle.ts";
import { pack } from "../../src/contract/pack.ts";
import { KIND, signEnvelope } from "../../src/evidence/envelope.ts";
import { encodeTrace } from "../../src/evidence/trace.ts";
import { Tape } from "../../src/host/scratch.ts";
import { wasm } from "../../src/host/wasm.ts";
import { memorySource } from "../../src/model/file.ts";
import { fastBackend, SIGNER } from "../support/tiny.ts";

export const suite = { file: await suiteModel(), work: suiteWork() };
export const layout = new Layout(suite.file, suite.work);
const judge = await wasm.startJudge();

export function traceOn(backend, task = suite, signer = SIGNER) {
  return makeTrace(backend, { ...task, signer, spool: new Tape() });
}

export async function bytesOf(trace) {
  const pieces = [];
  for await (const piece of encodeTrace(trace)) pieces.push(piece);
  return Buffer.concat(pieces);
}

/** Undefined if the two are identical. */
export async function crossCheck(a, b, { file = suite.file, witness = fastBackend } = {}) {
  const difference = await findDifference(a, b);
  return difference === undefined ? undefined : decide(a, b, difference, { file, witness, reference: judge });
}

/** A proof about any place of a trace, whether or not it is wrong there. */
export async function openAt(trace, place) {
  const layout = new Layout(suite.file, trace.work);
  const { machine, hashed } = await loadMachine(suite.file, fastBackend);
  const inputs = await gatherInputs(machine, layout, trace, layout.indexOf(place)).finally(() => machine.close());
  return makeProof(trace, layout, hashed, place, inputs);
}

/** Signs a trace again, with other claims or with its leaves edited in place. */
export async function resign(trace, claims = {}, edit = (_leaves) => {}) {
  const leaves = splitHashes(Uint8Array.from(await trace.leaves.read(0, trace.leaves.size)));
  edit(leaves);
  const claim = { ...trace.claim, root: merkleRoot(leaves), ...claims };
  const envelope = signEnvelope(KIND.trace, pack(claim), new Uint8Array(), SIGNER);
  return { ...trace, claim, envelope, leaves: memorySource(Buffer.concat(leaves)) };
}
