// A verifier's signed word on the exact bytes that it checked.
import { equalBytes } from "@noble/curves/utils.js";
import { concatBytes, randomBytes } from "@noble/hashes/utils.js";
import * as v from "valibot";
import { digest } from "../contract/digest.ts";
import { CONTRACT_VERSION } from "../contract/limits.ts";
import { pack } from "../contract/pack.ts";
import { bytes, countSchema, digestSchema, nameSchema } from "../contract/schema.ts";
import { type Envelope, KIND, signEnvelope } from "./envelope.ts";
import type { Signer } from "./keys.ts";
import { Refuted } from "./refusal.ts";
import { decodeSignedMap, extensionsSchema, refuseCritical } from "./signed-map.ts";
import { SALT_BYTES } from "./transcript.ts";

const verdictSchema = v.strictObject({
  contract: v.literal(CONTRACT_VERSION),
  subject: v.picklist(["receipt", "verdict", "proof", "ledger"]),
  sha256: v.nullable(digestSchema),
  receipt: v.nullable(digestSchema),
  entries: v.nullable(v.strictTuple([countSchema, countSchema])),
  outcome: v.picklist(["verified", "refuted", "undecided"]),
  code: nameSchema,
  blame: v.nullable(v.picklist(["signer", "file"])),
  position: v.nullable(countSchema),
  origin: v.nullable(v.picklist(["confirmed", "claimed"])),
  backend: v.nullable(nameSchema),
  timeMs: countSchema,
  detail: digestSchema,
  extensions: extensionsSchema,
});

/** It may quote the conversation, so it is an attachment, and salted. */
const detailSchema = v.strictObject({
  /** A verified receipt's certified text, or the reason for any other outcome. */
  text: bytes(),
  logits: v.nullable(digestSchema),
  replayMs: countSchema,
});

export type Verdict = v.InferOutput<typeof verdictSchema>;
export type Detail = v.InferOutput<typeof detailSchema>;
export type Ruling = Omit<Verdict, "contract" | "timeMs" | "detail" | "extensions">;

export function signVerdict(ruling: Ruling, detail: Detail, signer: Signer): Envelope {
  const attachment = concatBytes(randomBytes(SALT_BYTES), pack(detail));
  const timeMs = Math.max(0, Date.now());
  const verdict: Verdict = {
    contract: CONTRACT_VERSION,
    ...ruling,
    timeMs,
    detail: digest("detail", attachment),
    extensions: {},
  };
  return signEnvelope(KIND.verdict, pack(verdict), attachment, signer);
}

export function decodeVerdict({ payload }: Envelope): Verdict {
  const verdict = decodeSignedMap(verdictSchema, payload, "the verdict", { contract: CONTRACT_VERSION });
  refuseCritical(verdict.extensions, "the verdict");
  return verdict;
}

/** Undefined if it is withheld. */
export function openDetail({ attachment }: Envelope, verdict: Verdict): Detail | undefined {
  if (attachment.length === 0) return undefined;
  if (!equalBytes(digest("detail", attachment), verdict.detail)) {
    throw new Refuted("format", "file", "the verdict's detail does not match its signed digest");
  }
  return decodeSignedMap(detailSchema, attachment.subarray(SALT_BYTES), "the verdict's detail");
}
