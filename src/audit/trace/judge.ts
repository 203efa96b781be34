// Checks a fault proof: every opening, and then the one operation, on the reference. It needs no model.

import { equalBytes } from "@noble/curves/utils.js";
import { messageOf, TallystickError } from "../../contract/errors.ts";
import { LIMITS } from "../../contract/limits.ts";
import { checkLocal } from "../../contract/local-limits.ts";
import { HASH_BYTES, isIncluded, leafHash, rootFromPath, splitHashes } from "../../contract/merkle.ts";
import type { Program } from "../../contract/program.ts";
import { checkTensorBytes, rowBytes } from "../../contract/tensor.ts";
import type { Backend, Machine } from "../../engine/backend.ts";
import { batchOf, PagePool, PageTable } from "../../engine/pages.ts";
import { checkSignature, type Envelope, expectEnvelope, KIND } from "../../evidence/envelope.ts";
import type { Opening, Proof } from "../../evidence/proof.ts";
import { Refuted } from "../../evidence/refusal.ts";
import { type Claim, decodeClaim, openWork } from "../../evidence/trace.ts";
import { cutFromPieces, firstLeaves, modelIdOf, PIECE_BYTES, pieceLeaves, wholePieces } from "../../model/id.ts";
import { decodeManifest } from "../../model/manifest.ts";
import { type Input, Layout, type Location, leavesOf, type Place, type Value } from "./layout.ts";
import { runStep, sampling } from "./tracer.ts";

const STORED_ROWS = 256;

/** What a true proof shows: the holder of this key signed a wrong output. */
export interface Fault extends Location {
  key: Uint8Array;
  claim: Claim;
}

export async function checkProof(proof: Proof, reference: () => Promise<Backend>): Promise<Fault> {
  const { envelope, claim, layout, operands } = openProof(proof);
  const location = layout.locate(proof);
  if (equalBytes(await recompute(await reference(), layout, proof, operands), proof.output.data)) {
    const what = `${location.step} (${location.operation}) at position ${location.position}`;
    throw new Refuted("no-fault", "file", `the trace has ${what} right, so nothing is shown against its signer`);
  }
  return { ...location, key: envelope.key, claim };
}

export interface Operands {
  /** For each of the layout's inputs, a value for each position. */
  inputs: Value[][];
  /** The very bytes that the layout names. */
  weights?: Uint8Array;
}

/** Runs a check, and turns its refusal into the proof's. A later contract still leaves it undecided. */
function opening<Result>(name: string, open: () => Result | undefined | false): Result {
  let reason = "";
  try {
    const result = open();
    if (result) return result;
  } catch (error) {
    const isFault = error instanceof TallystickError && ["bad-input", "bad-model", "limit"].includes(error.code);
    if (!isFault && !(error instanceof Refuted)) throw error;
    reason = ` (${messageOf(error)})`;
  }
  throw new Refuted(
    "bad-proof",
    "file",
    `the opening of ${name} fails${reason}; nothing is shown against the trace's signer`,
  );
}

function openProof(proof: Proof): { envelope: Envelope; claim: Claim; layout: Layout; operands: Operands } {
  const [envelope, claim] = opening("the trace", () => {
    const signed = expectEnvelope(proof.trace, KIND.trace);
    checkSignature(signed, 0);
    return signed.attachment.length === 0 && ([signed, decodeClaim(signed)] as const);
  });
  const work = opening("the tokens", () => openWork(proof.work, claim));
  const isInModel = (size: number, first: number, leaves: Uint8Array[], { path }: Opening): boolean => {
    const root = rootFromPath(
      [0, size],
      leaves.map((_, at) => first + at),
      leaves,
      splitHashes(path),
    );
    return root !== undefined && equalBytes(modelIdOf(root), claim.model);
  };
  const checked = opening("the plan", () => {
    const { data, path } = proof.manifest;
    // The first leaf lies at the far left of any tree, so its path's length is all that matters of the size.
    return (
      isInModel(2 ** Math.min(path.length / HASH_BYTES, 52), 0, [leafHash(data)], proof.manifest) &&
      decodeManifest(data, "its manifest")
    );
  });
  const layout = opening("the tokens", () => new Layout(checked, work));
  const isInTrace = (indices: number[], leaves: Uint8Array[], { path }: Opening): boolean =>
    isIncluded([0, claim.leaves], claim.root, indices, leaves, splitHashes(path));
  opening("the output", () => {
    const { output } = proof;
    const isPlace = claim.leaves === layout.leaves && layout.has(proof) && output.data.length === HASH_BYTES;
    return isPlace && isInTrace([layout.indexOf(proof)], [output.data], output);
  });

  const needed = layout.inputsOf(proof);
  opening("the inputs", () => proof.inputs.length === needed.length);
  const inputs = needed.map((input, at) =>
    opening(`the input ${checked.manifest.plan[input.step].name}`, () => {
      const values = decodeValues(proof.inputs[at].data, layout.widthOf(input.step), input);
      return values && isInTrace(layout.indicesOf(input), values.flatMap(leavesOf), proof.inputs[at]) && values;
    }),
  );

  const { tensors } = checked.manifest;
  const wanted = layout.weightsOf(proof);
  opening("the weights", () => (proof.tensor === null) === (wanted === undefined));
  if (!wanted) return { envelope, claim, layout, operands: { inputs } };
  const weights = opening(`the tensor ${tensors[wanted.tensor].name}`, () => {
    const { data } = proof.tensor as Opening;
    const [from, to] = wholePieces(tensors[wanted.tensor], wanted.bytes);
    const firsts = firstLeaves(tensors);
    const first = firsts[wanted.tensor] + from / PIECE_BYTES;
    if (
      data.length !== to - from ||
      !isInModel(firsts[tensors.length], first, pieceLeaves(data), proof.tensor as Opening)
    )
      return false;
    checkTensorBytes(tensors[wanted.tensor], data);
    return cutFromPieces(data, wanted.bytes);
  });
  return { envelope, claim, layout, operands: { inputs, weights } };
}

/** Each is its exponent and then its digits. Operations are defined only for true values, so others are refused. */
function decodeValues(data: Uint8Array, width: number, { positions: [start, end] }: Input): Value[] | undefined {
  if (data.length !== 4 * (1 + width) * (end - start)) return undefined;
  const numbers = new Int32Array(new Uint8Array(data).buffer);
  const values = Array.from({ length: end - start }, (_, row) => ({
    exponent: numbers[row * (1 + width)],
    digits: numbers.subarray(row * (1 + width) + 1, (row + 1) * (1 + width)),
  }));
  return !numbers.includes(-(2 ** 31)) && values.every(({ exponent }) => exponent >= -1024 && exponent <= 1023)
    ? values
    : undefined;
}

/** The leaf that the contract gives at this place. */
export async function recompute(
  reference: Backend,
  layout: Layout,
  place: Place,
  { inputs, weights }: Operands,
): Promise<Uint8Array> {
  const { position, step, piece } = place;
  if (step === layout.sampleStep) return leavesOf(sampling(layout.work)(position, inputs[0][0]))[0];
  const { op, tensor } = layout.program.instructions[step];
  const program = withOnePool(weights ? withRows(layout.program, step, weights) : layout.program);
  const tables = program.poolWindows.map((window) => new PageTable(new PagePool(window)));
  for (const table of tables) table.cover(0, position + 1);
  const machine = await reference.open(program);
  const run = (index: number, first: number, operands: Value[][]): Promise<Value[]> => {
    const { first: x, second: z } = program.instructions[index];
    for (const [at, values] of operands.entries()) write(machine, [x, z][at], values);
    // The one row of an embedding that was opened is row 0.
    const rows = Array.from({ length: operands[0]?.length ?? 1 }, (_, row) => ({
      token: 0,
      position: first + row,
      tables,
    }));
    return runStep(machine, program, index, batchOf(rows));
  };
  try {
    if (weights) machine.upload(tensor, 0, weights);
    const fields = layout.manifest.plan[step];
    if (fields.op === "attention") {
      const [, keys, values] = inputs;
      checkLocal("the digits that the proof attends to", keys.length * layout.widthOf(step), "proofDigits");
      for (let row = 0; row < keys.length; row += STORED_ROWS) {
        const rows = [keys, values].map((list) => list.slice(row, row + STORED_ROWS));
        await run(layout.stepNamed(fields.cache), position + 1 - keys.length + row, rows);
      }
    }
    const [output] = await run(step, position, inputs.slice(0, fields.inputs.length));
    return leavesOf(output)[op === "linear" ? 0 : piece];
  } finally {
    machine.close();
  }
}

/** A plan may have thousands of pools, and each would need a table of pages up to the position. */
function withOnePool(program: Program): Program {
  return {
    ...program,
    caches: program.caches.map((cache) => ({ ...cache, pool: 0 })),
    poolWindows: [LIMITS.positions],
  };
}

/** The program, with a step's matrix cut down to these records. Only that step may be run. */
function withRows(program: Program, step: number, records: Uint8Array): Program {
  const { op, tensor, output } = program.instructions[step];
  const matrix = program.tensors[tensor];
  if (matrix.type !== "matrix") return program;
  const rows = records.length / rowBytes(matrix);
  const slotWidths = op === "linear" ? program.slotWidths.with(output, rows) : program.slotWidths;
  return { ...program, tensors: program.tensors.with(tensor, { ...matrix, rows }), slotWidths };
}

function write(machine: Machine, slot: number, values: Value[]): void {
  const width = values[0].digits.length;
  const digits = new Int32Array(values.length * width);
  for (const [row, value] of values.entries()) digits.set(value.digits, row * width);
  machine.write(slot, { digits, exponents: Int32Array.from(values, ({ exponent }) => exponent) });
}
