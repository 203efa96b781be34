// One operation of a trace, opened. It needs no signature of its own: all of it rests on the trace's.

import * as v from "valibot";
import { checkLocal } from "../contract/local-limits.ts";
import { pack } from "../contract/pack.ts";
import { bytes, countSchema, hashesSchema } from "../contract/schema.ts";
import { type Envelope, encodeEnvelope, KIND, unsignedEnvelope } from "./envelope.ts";
import { decodeMap, readUnsigned } from "./signed-map.ts";

/** Some leaves of a tree, and the path from them to its root. */
const openingSchema = v.strictObject({ data: bytes(), path: hashesSchema });

const proofSchema = v.strictObject({
  /** Without its attachment. */
  trace: bytes(),
  work: bytes(),
  position: countSchema,
  step: countSchema,
  piece: countSchema,
  manifest: openingSchema,
  tensor: v.nullable(openingSchema),
  inputs: v.array(openingSchema),
  /** Only the leaf's hash: the digits that the faulty machine gave are not needed. */
  output: openingSchema,
});

export type Opening = v.InferOutput<typeof openingSchema>;
export type Proof = v.InferOutput<typeof proofSchema>;

export function encodeProof(proof: Proof): Uint8Array {
  const encoded = encodeEnvelope(unsignedEnvelope(KIND.proof, pack(proof)));
  checkLocal("the bytes in a fault proof", encoded.length, "proofBytes");
  return encoded;
}

export function decodeProof({ attachment }: Envelope): Proof {
  return readUnsigned("bad-proof", () => decodeMap(proofSchema, attachment, "the proof"));
}
