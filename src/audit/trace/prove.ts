// Opens one place of a trace. A trace has only hashes, so a witness works the values out again.
import { bytesOf, joinBytes } from "../../contract/digest.ts";
import { HASH_BYTES, merkleRoot, pathRanges } from "../../contract/merkle.ts";
import { remember } from "../../contract/remember.ts";
import type { Machine } from "../../engine/backend.ts";
import { encodeHead } from "../../evidence/envelope.ts";
import type { Opening, Proof } from "../../evidence/proof.ts";
import { readLeaves, rootOfLeaves, type Trace } from "../../evidence/trace.ts";
import type { HashedModel } from "../../model/file.ts";
import { firstLeaves, PIECE_BYTES } from "../../model/id.ts";
import { firstDifference } from "../verify/inputs.ts";
import type { Layout, Place, Value } from "./layout.ts";
import { traceBatches } from "./tracer.ts";

/**
 * The inputs of the leaf at `index`. They are the trace's own if the witness agrees with it on every earlier leaf;
 * if it does not, the result is the first index where they part.
 */
export async function gatherInputs(
  witness: Machine,
  layout: Layout,
  trace: Trace,
  index: number,
): Promise<Value[][] | number> {
  const needed = layout.inputsOf(layout.placeOf(index));
  const inputs = needed.map((): Value[] => []);
  const keep = (step: number, position: number, { digits, exponent }: Value): void => {
    for (const [at, { step: wanted, positions }] of needed.entries()) {
      if (step === wanted && position >= positions[0] && position < positions[1])
        inputs[at].push({ digits: digits.slice(), exponent });
    }
  };
  let start = 0;
  for await (const leaves of traceBatches(witness, layout, keep)) {
    const end = Math.min(start + leaves.length / HASH_BYTES, index);
    const byte = firstDifference(leaves.subarray(0, HASH_BYTES * (end - start)), await readLeaves(trace, [start, end]));
    if (byte >= 0) return start + Math.floor(byte / HASH_BYTES);
    start += leaves.length / HASH_BYTES;
    if (start > index) break;
  }
  return inputs;
}

export async function makeProof(
  trace: Trace,
  layout: Layout,
  model: HashedModel,
  place: Place,
  inputs: Value[][],
): Promise<Proof> {
  // The openings of one proof have their largest subtrees in common.
  const roots = new Map<string, Promise<Uint8Array>>();
  const inTrace = async (data: Uint8Array, indices: number[]): Promise<Opening> => {
    const path: Uint8Array[] = [];
    for (const range of pathRanges([0, layout.leaves], indices)) {
      path.push(await remember(roots, String(range), () => rootOfLeaves(trace, range)));
    }
    return { data, path: joinBytes(path) };
  };
  const inModel = (data: Uint8Array, first: number, count: number): Opening => {
    const ranges = pathRanges(
      [0, model.leaves.length],
      Array.from({ length: count }, (_, at) => first + at),
    );
    return { data, path: joinBytes(ranges.map((range) => merkleRoot(model.leaves, range))) };
  };
  const openWeights = async (): Promise<Opening | null> => {
    const wanted = layout.weightsOf(place);
    if (!wanted) return null;
    const data = await model.pieces(wanted.tensor, wanted.bytes);
    const first = firstLeaves(layout.manifest.tensors)[wanted.tensor] + Math.floor(wanted.bytes[0] / PIECE_BYTES);
    return inModel(data, first, Math.ceil(data.length / PIECE_BYTES));
  };

  const opened: Opening[] = [];
  for (const [at, input] of layout.inputsOf(place).entries()) {
    const data = joinBytes(
      inputs[at].flatMap(({ exponent, digits }) => [Int32Array.of(exponent), digits].map(bytesOf)),
    );
    opened.push(await inTrace(data, layout.indicesOf(input)));
  }
  const index = layout.indexOf(place);
  return {
    trace: encodeHead(trace.envelope),
    work: trace.encodedWork,
    ...place,
    manifest: inModel(model.encodedManifest, 0, 1),
    tensor: await openWeights(),
    inputs: opened,
    output: await inTrace(await readLeaves(trace, [index, index + 1]), [index]),
  };
}
