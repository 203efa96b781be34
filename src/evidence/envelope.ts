import { equalBytes } from "@noble/curves/utils.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { tag } from "../contract/digest.ts";
import { checkLimit } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { isSignedBy, type Signer } from "./keys.ts";
import { Refuted, Undecided } from "./refusal.ts";

/** A high bit, both kinds of line end and a DOS end-of-file mark: saving the file as text damages one of them. */
export const MAGIC = Uint8Array.of(0x89, 0x54, 0x4c, 0x59, 0x0d, 0x0a, 0x1a, 0x0a);
export const RECEIPT_KIND = 1;
export const ENVELOPE_VERSION = 1;

const HEADER_BYTES = MAGIC.length + 2 + 2 + 4 + 4;
const KEY_BYTES = 32;
const SIGNATURE_BYTES = 64;
const FRAME_BYTES = HEADER_BYTES + KEY_BYTES + SIGNATURE_BYTES;

export interface Envelope {
  kind: number;
  version: number;
  payload: Uint8Array;
  key: Uint8Array;
  signature: Uint8Array;
  /** Not signed: the payload commits to it, so it can be withheld. */
  attachment: Uint8Array;
}

type Signed = Pick<Envelope, "kind" | "version" | "key" | "payload">;

function kindAndVersion({ kind, version }: Signed): Uint8Array {
  return new Uint8Array(Uint16Array.of(kind, version).buffer);
}

function signedBytes(signed: Signed): Uint8Array {
  return concatBytes(tag("signature"), kindAndVersion(signed), signed.key, signed.payload);
}

export function signEnvelope(kind: number, payload: Uint8Array, attachment: Uint8Array, signer: Signer): Envelope {
  checkLimit("the bytes in a statement", payload.length, LIMITS.statementBytes);
  checkLimit("the bytes in a receipt", FRAME_BYTES + payload.length + attachment.length, LIMITS.receiptBytes);
  const signed = { kind, version: ENVELOPE_VERSION, key: signer.publicKey.bytes, payload };
  return { ...signed, signature: signer.sign(signedBytes(signed)), attachment };
}

export function isSigned(envelope: Envelope): boolean {
  return isSignedBy(envelope.key, signedBytes(envelope), envelope.signature);
}

export function encodeEnvelope(envelope: Envelope): Uint8Array {
  const { payload, key, signature, attachment } = envelope;
  const lengths = new Uint8Array(Uint32Array.of(payload.length, attachment.length).buffer);
  return concatBytes(MAGIC, kindAndVersion(envelope), lengths, payload, key, signature, attachment);
}

/** Whether these bytes begin as an envelope does, even if they end within its magic. */
export function startsWithMagic(head: Uint8Array): boolean {
  const length = Math.min(head.length, MAGIC.length);
  return length > 0 && equalBytes(head.subarray(0, length), MAGIC.subarray(0, length));
}

export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** The envelopes in a stream, one in memory at a time. Nothing after a damaged or newer frame can be found. */
export async function* readEnvelopes(chunks: Chunks): AsyncGenerator<Envelope & { offset: number }> {
  let held: Uint8Array[] = [];
  let heldBytes = 0;
  let offset = 0;
  let needed = HEADER_BYTES;
  for await (const chunk of chunks) {
    held.push(chunk);
    heldBytes += chunk.length;
    if (heldBytes < needed) continue;
    let bytes = held.length === 1 ? chunk : concatBytes(...held);
    for (needed = envelopeBytes(bytes, offset); needed <= bytes.length; needed = envelopeBytes(bytes, offset)) {
      yield { ...decodeEnvelope(bytes.subarray(0, needed)), offset };
      offset += needed;
      bytes = bytes.subarray(needed);
    }
    held = [bytes];
    heldBytes = bytes.length;
  }
  if (heldBytes === 0) return;
  envelopeBytes(concatBytes(...held), offset);
  throw damaged(offset, `is cut short: the file ends at byte ${offset + heldBytes}`);
}

function damaged(offset: number, fault: string): Refuted {
  return new Refuted("format", "file", `the receipt at byte ${offset} ${fault}`);
}

/** The length of the envelope that `bytes` begins with, or of a header if there is less than one. */
function envelopeBytes(bytes: Uint8Array, offset: number): number {
  if (bytes.length > 0 && !startsWithMagic(bytes)) throw damaged(offset, "has the wrong magic bytes");
  if (bytes.length < HEADER_BYTES) return HEADER_BYTES;
  const { kind, version, payloadBytes, attachmentBytes } = readHeader(bytes);
  if (kind === 0 || version === 0) throw damaged(offset, "has a kind or version of 0");
  if (kind > RECEIPT_KIND || version > ENVELOPE_VERSION) {
    const known = `this release reads kind ${RECEIPT_KIND}, version ${ENVELOPE_VERSION}`;
    throw new Undecided(
      "newer-format",
      `the evidence at byte ${offset} is of kind ${kind}, version ${version}; ${known}`,
    );
  }
  const length = FRAME_BYTES + payloadBytes + attachmentBytes;
  if (payloadBytes > LIMITS.statementBytes) {
    throw damaged(offset, `claims a statement of ${payloadBytes} bytes, past the limit of ${LIMITS.statementBytes}`);
  }
  if (length > LIMITS.receiptBytes) {
    throw damaged(offset, `claims ${length} bytes, past the limit of ${LIMITS.receiptBytes}`);
  }
  return length;
}

function readHeader(bytes: Uint8Array): Record<"kind" | "version" | "payloadBytes" | "attachmentBytes", number> {
  const view = new DataView(bytes.buffer, bytes.byteOffset + MAGIC.length);
  return {
    kind: view.getUint16(0, true),
    version: view.getUint16(2, true),
    payloadBytes: view.getUint32(4, true),
    attachmentBytes: view.getUint32(8, true),
  };
}

/** For bytes that are known to be exactly one envelope. */
export function decodeEnvelope(bytes: Uint8Array): Envelope {
  const { kind, version, payloadBytes } = readHeader(bytes);
  let end = HEADER_BYTES;
  const next = (length: number): Uint8Array => {
    end += length;
    return bytes.subarray(end - length, end);
  };
  const [payload, key, signature] = [next(payloadBytes), next(KEY_BYTES), next(SIGNATURE_BYTES)];
  return { kind, version, payload, key, signature, attachment: bytes.subarray(end) };
}
