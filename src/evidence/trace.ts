// A signed commitment to every operation's output, at every position of one piece of work.
import { equalBytes } from "@noble/curves/utils.js";
import * as v from "valibot";
import { bytesOf, digest } from "../contract/digest.ts";
import { checkLimit } from "../contract/errors.ts";
import { CONTRACT_VERSION, LIMITS } from "../contract/limits.ts";
import { Frontier, HASH_BYTES, type Range, splitHashes } from "../contract/merkle.ts";
import { knobsSchema } from "../contract/sampling.ts";
import { countSchema, digestSchema, integer, nameSchema } from "../contract/schema.ts";
import type { ByteSource } from "../model/file.ts";
import { originSchema } from "../model/manifest.ts";
import {
  checkSignature,
  decodeEnvelope,
  type Envelope,
  encodeHead,
  HEADER_BYTES,
  KIND,
  readFrame,
} from "./envelope.ts";
import { Refuted } from "./refusal.ts";
import { settingsSchema } from "./settings.ts";
import { decodeSignedMap, extensionsSchema, refuseCritical } from "./signed-map.ts";
import { inputsSchema, tokensSchema } from "./transcript.ts";

const workSchema = v.strictObject({
  tokens: v.pipe(tokensSchema, v.minLength(1), v.maxLength(LIMITS.positions)),
  /** How many of the tokens are the prompt. The sampler sees the rest as its output so far, whatever it picks. */
  prompt: integer(1, LIMITS.positions),
  sampler: v.strictObject({ ...knobsSchema.entries, logitBias: settingsSchema.entries.logitBias }),
  seed: inputsSchema.entries.seed,
  choice: inputsSchema.entries.choice,
});

const claimSchema = v.strictObject({
  contract: v.literal(CONTRACT_VERSION),
  model: digestSchema,
  origin: originSchema,
  work: digestSchema,
  leaves: integer(1, Number.MAX_SAFE_INTEGER),
  root: digestSchema,
  timeMs: countSchema,
  backend: nameSchema,
  arithmetic: nameSchema,
  extensions: extensionsSchema,
});

export type Work = v.InferOutput<typeof workSchema>;
/** The signed part of a trace. */
export type Claim = v.InferOutput<typeof claimSchema>;

export interface Trace {
  /** Without its attachment. */
  envelope: Envelope;
  claim: Claim;
  encodedWork: Uint8Array;
  work: Work;
  /** The hashes of the leaves, end to end. */
  leaves: ByteSource;
}

/** Work has up to 2^20 tokens of 5 bytes, and as many biases of 11. */
const WORK_BYTES = 2 ** 25;
const RUN_LEAVES = 2 ** 15;

export function decodeClaim({ payload }: Envelope): Claim {
  const claim = decodeSignedMap(claimSchema, payload, "the trace", { contract: CONTRACT_VERSION });
  refuseCritical(claim.extensions, "the trace");
  return claim;
}

export function openWork(encoded: Uint8Array, claim: Claim): Work {
  if (!equalBytes(digest("work", encoded), claim.work)) {
    throw new Refuted("format", "file", "the tokens and settings are not those that the trace signs");
  }
  return decodeWork(encoded);
}

export function decodeWork(encoded: Uint8Array): Work {
  const work = decodeSignedMap(workSchema, encoded, "the trace's work");
  if (work.prompt <= work.tokens.length) return work;
  throw new Refuted("format", "signer", "the trace's prompt is longer than its tokens");
}

export function attachmentBytes(encodedWork: Uint8Array, leaves: number): number {
  const bytes = 4 + encodedWork.length + HASH_BYTES * leaves;
  checkLimit("the bytes in a trace", bytes, 2 ** 32 - 1, "local-limit");
  return bytes;
}

export async function* encodeTrace(trace: Trace): AsyncGenerator<Uint8Array> {
  const { envelope, encodedWork, claim } = trace;
  yield encodeHead(envelope, attachmentBytes(encodedWork, claim.leaves));
  yield bytesOf(Uint32Array.of(encodedWork.length));
  yield encodedWork;
  yield* leafRuns(trace, [0, claim.leaves]);
}

/** Reads a file of one trace, after any successions. It checks the signature and the work, but not yet the leaves. */
export async function openTrace(
  source: ByteSource,
  learn: (succession: Envelope, offset: number) => void,
): Promise<Trace> {
  const damaged = (fault: string): Error => new Refuted("format", "file", fault);
  const read = (offset: number, length: number): Promise<Uint8Array> =>
    offset + length <= source.size ? source.read(offset, length) : Promise.reject(damaged("it is cut short"));
  for (let offset = 0; ; ) {
    const frame = readFrame(await source.read(offset, Math.min(HEADER_BYTES, source.size - offset)), offset);
    if (frame.kind !== KIND.succession && frame.kind !== KIND.trace) throw damaged("it is evidence of another kind");
    const envelope = decodeEnvelope(await read(offset, frame.headBytes));
    if (offset + frame.bytes > source.size) throw damaged("it is cut short");
    if (frame.kind === KIND.succession) {
      learn(envelope, offset);
      offset += frame.bytes;
      continue;
    }
    checkSignature(envelope, offset);
    const claim = decodeClaim(envelope);
    const workStart = offset + frame.headBytes + 4;
    const [workBytes] = new Uint32Array(Uint8Array.from(await read(workStart - 4, 4)).buffer);
    const [start, size] = [workStart + workBytes, HASH_BYTES * claim.leaves];
    if (workBytes > WORK_BYTES || start + size !== source.size || offset + frame.bytes !== source.size) {
      throw damaged("its length is not that of its leaves");
    }
    const encodedWork = await read(workStart, workBytes);
    const leaves = { size, read: (from: number, length: number) => source.read(start + from, length) };
    return { envelope, claim, encodedWork, work: openWork(encodedWork, claim), leaves };
  }
}

export function readLeaves({ leaves }: Trace, [start, end]: Range): Promise<Uint8Array> {
  return leaves.read(HASH_BYTES * start, HASH_BYTES * (end - start));
}

export async function* leafRuns(trace: Trace, [start, end]: Range): AsyncGenerator<Uint8Array> {
  for (let from = start; from < end; from += RUN_LEAVES)
    yield readLeaves(trace, [from, Math.min(from + RUN_LEAVES, end)]);
}

export async function rootOfLeaves(trace: Trace, range: Range): Promise<Uint8Array> {
  const tree = new Frontier();
  for await (const run of leafRuns(trace, range)) for (const leaf of splitHashes(run)) tree.push(leaf);
  return tree.root;
}

export async function checkLeaves(trace: Trace): Promise<void> {
  if (equalBytes(await rootOfLeaves(trace, [0, trace.claim.leaves]), trace.claim.root)) return;
  throw new Refuted("format", "file", "its leaves do not have its signed root");
}
