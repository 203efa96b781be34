// Finds where two traces first differ, and lets the reference say which is wrong.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../../contract/errors.ts";
import { HASH_BYTES } from "../../contract/merkle.ts";
import { pack } from "../../contract/pack.ts";
import type { Backend } from "../../engine/backend.ts";
import type { Proof } from "../../evidence/proof.ts";
import { leafRuns, readLeaves, type Trace, type Work } from "../../evidence/trace.ts";
import type { ModelFile } from "../../model/file.ts";
import { cutFromPieces } from "../../model/id.ts";
import { loadMachine } from "../model.ts";
import { firstDifference } from "../verify/inputs.ts";
import { recompute } from "./judge.ts";
import { Layout, type Location, type Value } from "./layout.ts";
import { gatherInputs, makeProof } from "./prove.ts";

export interface Task {
  model: Uint8Array;
  work: Work;
}

/** Traces of different work differ without anyone being wrong. */
export function checkSameTask(first: Task, second: Task): void {
  const refuse = (field: string, detail = ""): never => {
    throw new TallystickError("bad-input", `these are not of the same work: they differ in ${field}${detail}`);
  };
  if (!equalBytes(first.model, second.model))
    refuse("model", ` (${bytesToHex(first.model)} and ${bytesToHex(second.model)})`);
  const position = firstDifference(first.work.tokens, second.work.tokens);
  if (position >= 0) refuse("tokens", `, from position ${position}`);
  for (const field of Object.keys(first.work) as (keyof Work)[]) {
    if (!equalBytes(pack(first.work[field]), pack(second.work[field]))) refuse(field);
  }
}

/** The index of the first leaf that differs, if one does. Both traces' leaves must have been checked. */
export async function findDifference(a: Trace, b: Trace): Promise<number | undefined> {
  checkSameTask({ model: a.claim.model, work: a.work }, { model: b.claim.model, work: b.work });
  if (a.claim.leaves !== b.claim.leaves) {
    throw new TallystickError(
      "bad-input",
      `one trace is malformed: they have ${a.claim.leaves} and ${b.claim.leaves} leaves`,
    );
  }
  if (equalBytes(a.claim.root, b.claim.root)) return undefined;
  let start = 0;
  for await (const run of leafRuns(a, [0, a.claim.leaves])) {
    const byte = firstDifference(run, await readLeaves(b, [start, start + run.length / HASH_BYTES]));
    if (byte >= 0) return start + Math.floor(byte / HASH_BYTES);
    start += run.length / HASH_BYTES;
  }
  throw new TallystickError("bad-input", "a trace changed while it was being read");
}

export interface Court {
  file: ModelFile;
  /** Any back end: what it gives counts only where it matches the traces. */
  witness: Backend;
  reference: Backend;
}

export interface Ruling extends Location {
  wrongSide: "A" | "B" | "both";
  /** Against A, unless only B is wrong. */
  prove(): Promise<Proof>;
}

/** If both sides went wrong together before they parted, the ruling is on that earlier place. */
export async function decide(
  a: Trace,
  b: Trace,
  difference: number,
  { file, witness, reference }: Court,
): Promise<Ruling> {
  const layout = new Layout(file, a.work);
  if (layout.leaves !== a.claim.leaves) {
    throw new TallystickError(
      "bad-input",
      `the traces are malformed: they have ${a.claim.leaves} leaves, not ${layout.leaves}`,
    );
  }
  const faultyWitness = (): Error =>
    new TallystickError(
      "backend-fault",
      `the ${witness.name} back end here is faulty too, so it cannot rework the inputs; choose another with --backend`,
    );
  const { machine, hashed } = await loadMachine(file, witness);
  const gather = async (at: number, tries: number): Promise<[number, Value[][]]> => {
    const found = await gatherInputs(machine, layout, a, at);
    if (typeof found !== "number") return [at, found];
    return tries > 1 ? gather(found, tries - 1) : Promise.reject(faultyWitness());
  };
  const [index, inputs] = await gather(difference, 2).finally(() => machine.close());

  const place = layout.placeOf(index);
  const wanted = layout.weightsOf(place);
  const weights = wanted && cutFromPieces(await hashed.pieces(wanted.tensor, wanted.bytes), wanted.bytes);
  const right = await recompute(reference, layout, place, { inputs, weights });
  const [isRightA, isRightB] = await Promise.all(
    [a, b].map(async (trace) => equalBytes(await readLeaves(trace, [index, index + 1]), right)),
  );
  if (isRightA && isRightB) throw faultyWitness();
  return {
    ...layout.locate(place),
    wrongSide: isRightA ? "B" : isRightB ? "A" : "both",
    prove: () => makeProof(isRightA ? b : a, layout, hashed, place, inputs),
  };
}
