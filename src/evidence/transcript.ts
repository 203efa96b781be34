import { equalBytes } from "@noble/curves/utils.js";
import { concatBytes } from "@noble/hashes/utils.js";
import * as v from "valibot";
import { bytesOf, digest } from "../contract/digest.ts";
import { LIMITS } from "../contract/limits.ts";
import { pack } from "../contract/pack.ts";
import { bytes, integer } from "../contract/schema.ts";
import { Refuted, Undecided } from "./refusal.ts";
import { declaredSchema, declaredSystem, settingsSchema } from "./settings.ts";
import { decodeSignedMap, extensionsSchema, readSigned, refuseCritical } from "./signed-map.ts";
import type { Statement } from "./statement.ts";

export const SALT_BYTES = 32;
/** How much of each position's digest is kept, to locate a divergence. The statement commits to the whole. */
export const MARK_BYTES = 4;
const HEAD_BYTES = SALT_BYTES + 4;

export const tokensSchema = v.array(integer(0, LIMITS.vocabulary - 1));

export const inputsSchema = v.strictObject({
  request: v.pipe(bytes(), v.maxLength(LIMITS.requestBytes)),
  declared: declaredSchema,
  settings: settingsSchema,
  seed: bytes(8),
  choice: integer(0, 2 ** 32 - 1),
  prompt: tokensSchema,
  extensions: extensionsSchema,
});

const outputSchema = v.strictObject({
  tokens: tokensSchema,
  stop: v.picklist(["eos", "stop", "length", "context", "cancelled"]),
  marks: bytes(),
});

export type Inputs = v.InferOutput<typeof inputsSchema>;
export type Output = v.InferOutput<typeof outputSchema>;
export type StopReason = Output["stop"];

/** What replay needs, and all of a receipt that tells what was said. */
export interface Transcript {
  salt: Uint8Array;
  inputs: Inputs;
  output: Output;
}

export function encodeSeed(seed: bigint): Uint8Array {
  return bytesOf(BigUint64Array.of(seed));
}

export function decodeSeed(seed: Uint8Array): bigint {
  return new DataView(seed.buffer, seed.byteOffset).getBigUint64(0, true);
}

export function saltedLogits(salt: Uint8Array, logitsDigest: Uint8Array): Uint8Array {
  return digest("salted-logits", salt, logitsDigest);
}

type Digests = Pick<Statement, "inputs" | "output">;

function digestsOf(salt: Uint8Array, inputs: Uint8Array, output: Uint8Array): Digests {
  return { inputs: digest("inputs", salt, inputs), output: digest("output", salt, output) };
}

export function encodeTranscript(transcript: Transcript): { encoded: Uint8Array; digests: Digests } {
  const { salt } = transcript;
  const [inputs, output] = [pack(transcript.inputs), pack(transcript.output)];
  const encoded = concatBytes(salt, bytesOf(Uint32Array.of(inputs.length)), inputs, output);
  return { encoded, digests: digestsOf(salt, inputs, output) };
}

/** Cuts a transcript into its parts, which must have the statement's digests. `offset` is where the receipt begins in its file. */
export function matchTranscript(
  encoded: Uint8Array,
  statement: Statement,
  offset: number,
): Record<keyof Transcript, Uint8Array> {
  const inputsBytes =
    encoded.length < HEAD_BYTES ? 0 : new DataView(encoded.buffer, encoded.byteOffset).getUint32(SALT_BYTES, true);
  const salt = encoded.subarray(0, SALT_BYTES);
  const inputs = encoded.subarray(HEAD_BYTES, HEAD_BYTES + inputsBytes);
  const output = encoded.subarray(HEAD_BYTES + inputsBytes);
  const digests = digestsOf(salt, inputs, output);
  for (const part of ["inputs", "output"] as const) {
    if (equalBytes(digests[part], statement[part])) continue;
    const fault = `the transcript of the receipt at byte ${offset} does not match the signed digest of its ${part}`;
    throw new Refuted("transcript", "file", fault);
  }
  return { salt, inputs, output };
}

/** Compares the digests before it decodes anything, so that a stranger's edit is never blamed on the signer. */
export function openTranscript(encoded: Uint8Array, statement: Statement, offset: number): Transcript {
  if (encoded.length === 0) {
    const remedy = "it was withheld or erased; ask its signer or its client for the whole receipt";
    throw new Undecided("transcript-withheld", `the receipt has no transcript: ${remedy}`);
  }
  const { salt, ...parts } = matchTranscript(encoded, statement, offset);
  const inputs = decodeSignedMap(inputsSchema, parts.inputs, "the transcript's inputs");
  const output = decodeSignedMap(outputSchema, parts.output, "the transcript's output");
  readSigned("format", () => declaredSystem(inputs.declared));
  refuseCritical(inputs.extensions, "the transcript");
  checkCount("prompt tokens", inputs.prompt.length, statement.promptTokens);
  checkCount("output tokens", output.tokens.length, statement.outputTokens);
  checkCount("marks", output.marks.length / MARK_BYTES, statement.outputTokens);
  return { salt, inputs, output };
}

function checkCount(what: string, held: number, stated: number): void {
  if (held === stated) return;
  throw new Refuted("transcript", "signer", `the transcript has ${held} ${what}, and the statement counts ${stated}`);
}
