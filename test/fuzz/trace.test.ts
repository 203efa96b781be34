// Trace files and fault proofs. Anyone can sign a trace, so its claim, its work and its model are all untrusted.
import { expect, test } from "vitest";
import { digest } from "../../src/contract/digest.ts";
import { leafHash, merkleRoot, pathRanges } from "../../src/contract/merkle.ts";
import { pack } from "../../src/contract/pack.ts";
import { OPERATIONS } from "../../src/contract/plan.ts";
import { encodeEnvelope, encodeHead, KIND, signEnvelope, unsignedEnvelope } from "../../src/evidence/envelope.ts";
import { checkLeaves, openTrace } from "../../src/evidence/trace.ts";
import { memorySource } from "../../src/model/file.ts";
import { firstLeaves } from "../../src/model/id.ts";
import { check } from "../audit/check.ts";
import { withFaultAt } from "../support/faults.ts";
import { fastBackend, hex, SIGNER } from "../support/tiny.ts";
import { bytesOf, crossCheck, openAt, suite, traceOn } from "../trace/support.ts";
import { mutateBytes, mutateTree } from "./mutate.ts";
import { attempt, expectNoBug, fuzz, REFUSED } from "./property.ts";

const task = { ...suite, work: { ...suite.work, tokens: suite.work.tokens.slice(0, 3), prompt: 2 } };
const { manifest } = suite.file;
const steps = OPERATIONS.map((op) => manifest.plan.findIndex((step) => step.op === op));
const honest = await traceOn(fastBackend, task);
const honestFile = await bytesOf(honest);
const [proofs, innocent] = [[], []];
for (const step of steps) {
  proofs.push(await (await crossCheck(honest, await traceOn(withFaultAt(fastBackend, 2, step), task))).prove());
}
for (const step of [...steps, manifest.plan.length])
  innocent.push(await openAt(honest, { position: 2, step, piece: 0 }));
const { leaves: modelLeaves } = await suite.file.read(() => {});

async function read(bytes: Uint8Array) {
  const trace = await openTrace(memorySource(bytes), () => {});
  await checkLeaves(trace);
  return trace;
}

async function judge(proof): Promise<string> {
  const found = await check(encodeEnvelope(unsignedEnvelope(KIND.proof, proof)));
  expectNoBug(found);
  return found.outcome;
}

const signed = (claim) => signEnvelope(KIND.trace, pack(claim), new Uint8Array(), SIGNER);

/** The honest trace's claim and work, changed, and still tied to one another. */
function reclaimed(list) {
  const original = { claim: honest.claim, work: honest.work };
  const { claim, work } = { ...original, ...mutateTree(original, list) };
  const tied = claim?.work === honest.claim.work ? { ...claim, work: digest("work", pack(work)) } : claim;
  return { envelope: signed(tied), encodedWork: pack(work) };
}

test("a damaged trace is never read", () =>
  fuzz(5, [honestFile], async (sample, list) => {
    const changed = mutateBytes(sample, list);
    if ((await attempt([], () => read(changed))) !== REFUSED) expect(hex(changed)).toBe(hex(sample));
  }));

test("a trace that is signed again never puts the honest one in the wrong", () =>
  fuzz(3, [honest], async (sample, list) => {
    const other = await attempt([], async () => read(await bytesOf({ ...sample, ...reclaimed(list) })));
    if (other === REFUSED) return;
    expect(hex(pack(other.claim))).toBe(hex(other.envelope.payload));
    const taskOf = ({ claim }) => hex(claim.model) + hex(claim.work);
    const ruling = await attempt(["bad-input"], () => crossCheck(sample, other));
    expect(ruling).toBe(taskOf(other) === taskOf(sample) ? undefined : REFUSED);
  }));

test("a true proof that is changed in any way is not verified", () =>
  fuzz(5, proofs, async (proof, list) => {
    const changed = (list[0].kind >> 8) % 3 ? pack(mutateTree(proof, list)) : mutateBytes(pack(proof), list);
    expect((await judge(changed)) === "verified").toBe(Buffer.from(changed).equals(pack(proof)));
  }));

test("no change to an opening of an honest trace blames it", () =>
  fuzz(2, innocent, async (proof, list) => expect(await judge(pack(mutateTree(proof, list)))).not.toBe("verified")));

test("a proof about any claim or work is judged without a fault of the verifier", () =>
  fuzz(1, innocent, (proof, list) => {
    const { envelope, encodedWork } = reclaimed(list);
    return judge(pack({ ...proof, trace: encodeHead(envelope), work: encodedWork }));
  }));

test("so is one about any manifest", () =>
  fuzz(2, innocent, (proof, list) => {
    const data = pack(mutateTree(manifest, list));
    const leaves = modelLeaves.with(0, leafHash(data));
    const pathOf = (indices) =>
      Buffer.concat(pathRanges([0, leaves.length], indices).map((range) => merkleRoot(leaves, range)));
    const first = firstLeaves(manifest.tensors)[suite.file.program.instructions[proof.step]?.tensor];
    const pieces = Array.from({ length: Math.ceil((proof.tensor?.data.length ?? 0) / 2 ** 16) }, (_, at) => first + at);
    return judge(
      pack({
        ...proof,
        trace: encodeHead(signed({ ...honest.claim, model: digest("model", merkleRoot(leaves)) })),
        manifest: { data, path: pathOf([0]) },
        tensor: proof.tensor && { ...proof.tensor, path: pathOf(pieces) },
      }),
    );
  }));
