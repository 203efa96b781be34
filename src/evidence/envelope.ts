import { equalBytes } from "@noble/curves/utils.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { joinBytes, tag } from "../contract/digest.ts";
import { checkLimit } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { howToRaise, LOCAL_LIMITS } from "../contract/local-limits.ts";
import { isSignedBy, type Signer } from "./keys.ts";
import { Refuted, Undecided } from "./refusal.ts";

/** A high bit, both kinds of line end and a DOS end-of-file mark: saving the file as text damages one of them. */
export const MAGIC = Uint8Array.of(0x89, 0x54, 0x4c, 0x59, 0x0d, 0x0a, 0x1a, 0x0a);
const ENVELOPE_VERSION = 1;

/** From `proof` on, an envelope has only an attachment: it rests on a signature inside it, or before it. */
export const KIND = { receipt: 1, verdict: 2, trace: 3, succession: 4, proof: 5, excerpt: 6, path: 7 } as const;
const NAMES = ["evidence", ...Object.keys(KIND)];

export const HEADER_BYTES = MAGIC.length + 2 + 2 + 4 + 4;
const KEY_BYTES = 32;
const SIGNATURE_BYTES = 64;
const NOTHING = new Uint8Array();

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
  checkLimit(`the bytes in a ${NAMES[kind]}`, headBytes(kind, payload.length) + attachment.length, LIMITS.receiptBytes);
  const signed = { kind, version: ENVELOPE_VERSION, key: signer.publicKey.bytes, payload };
  return { ...signed, signature: signer.sign(signedBytes(signed)), attachment };
}

export function unsignedEnvelope(kind: number, attachment: Uint8Array): Envelope {
  return { kind, version: ENVELOPE_VERSION, payload: NOTHING, key: NOTHING, signature: NOTHING, attachment };
}

export function isSigned(envelope: Envelope): boolean {
  return isSignedBy(envelope.key, signedBytes(envelope), envelope.signature);
}

export function checkSignature(envelope: Envelope, offset: number): void {
  if (!isSigned(envelope)) throw new Refuted("signature", "file", `the signature at byte ${offset} does not hold`);
}

/** All but the attachment, which is to follow with this length. With none, it is the envelope with that withheld. */
export function encodeHead(envelope: Envelope, attachmentBytes = 0): Uint8Array {
  const { payload, key, signature } = envelope;
  const lengths = new Uint8Array(Uint32Array.of(payload.length, attachmentBytes).buffer);
  return concatBytes(MAGIC, kindAndVersion(envelope), lengths, payload, key, signature);
}

export function encodeEnvelope(envelope: Envelope): Uint8Array {
  return concatBytes(encodeHead(envelope, envelope.attachment.length), envelope.attachment);
}

/** Whether these bytes begin as an envelope does, even if they end within its magic. */
export function startsWithMagic(head: Uint8Array): boolean {
  const length = Math.min(head.length, MAGIC.length);
  return length > 0 && equalBytes(head.subarray(0, length), MAGIC.subarray(0, length));
}

export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/**
 * The envelopes in a stream, one in memory at a time. A trace comes without its attachment, which may have gigabytes.
 * Nothing after a damaged or newer frame can be found.
 */
export async function* readEnvelopes(chunks: Chunks): AsyncGenerator<Envelope & { offset: number }> {
  let held: Uint8Array[] = [];
  /** Where the next envelope begins, and where the bytes that have come end. */
  let [offset, end] = [0, 0];
  let needed = HEADER_BYTES;
  for await (const chunk of chunks) {
    end += chunk.length;
    if (end > offset) held.push(chunk.subarray(Math.max(0, chunk.length - (end - offset))));
    if (end - offset < needed) continue;
    let bytes = held.length === 1 ? held[0] : joinBytes(held);
    for (needed = HEADER_BYTES; needed <= bytes.length; needed = HEADER_BYTES) {
      const frame = readFrame(bytes, offset);
      needed = frame.kind === KIND.trace ? frame.headBytes : frame.bytes;
      if (needed > bytes.length) break;
      yield { ...decodeEnvelope(bytes.subarray(0, needed)), offset };
      offset += frame.bytes;
      bytes = bytes.subarray(frame.bytes);
    }
    held = [bytes];
  }
  if (end === offset) return;
  if (end > offset && !startsWithMagic(joinBytes(held))) throw damaged(offset, "has the wrong magic bytes");
  throw damaged(Math.min(offset, end), `is cut short: the file ends at byte ${end}`);
}

function damaged(offset: number, fault: string): Refuted {
  return new Refuted("format", "file", `the evidence at byte ${offset} ${fault}`);
}

function headBytes(kind: number, payloadBytes: number): number {
  return HEADER_BYTES + payloadBytes + (kind < KIND.proof ? KEY_BYTES + SIGNATURE_BYTES : 0);
}

/** What the header at the start of `bytes` says of its envelope: its kind, and its length without and with the attachment. */
export function readFrame(bytes: Uint8Array, offset: number): { kind: number; headBytes: number; bytes: number } {
  if (!startsWithMagic(bytes)) throw damaged(offset, "has the wrong magic bytes");
  if (bytes.length < HEADER_BYTES) throw damaged(offset, "is cut short");
  const { kind, version, payloadBytes, attachmentBytes } = readHeader(bytes);
  if (kind === 0 || version === 0) throw damaged(offset, "has a kind or version of 0");
  if (kind > KIND.path || version > ENVELOPE_VERSION) {
    const known = `this release reads kinds up to ${KIND.path}, in version ${ENVELOPE_VERSION}`;
    throw new Undecided(
      "newer-format",
      `the evidence at byte ${offset} is of kind ${kind}, version ${version}; ${known}`,
    );
  }
  const mostPayload = kind < KIND.proof ? LIMITS.statementBytes : 0;
  if (payloadBytes > mostPayload) {
    throw damaged(offset, `claims a statement of ${payloadBytes} bytes, past the limit of ${mostPayload}`);
  }
  const head = headBytes(kind, payloadBytes);
  const length = head + attachmentBytes;
  if (kind === KIND.proof && length > LOCAL_LIMITS.proofBytes) {
    throw new Undecided(
      "local-limit",
      `the proof at byte ${offset} has ${length} bytes, past the limit of ${LOCAL_LIMITS.proofBytes}`,
      howToRaise("proofBytes"),
    );
  }
  if (kind !== KIND.proof && kind !== KIND.trace && length > LIMITS.receiptBytes) {
    throw damaged(offset, `claims ${length} bytes, past the limit of ${LIMITS.receiptBytes}`);
  }
  return { kind, headBytes: head, bytes: length };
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

/** For bytes that are known to be exactly one envelope, or one without its attachment. */
export function decodeEnvelope(bytes: Uint8Array): Envelope {
  const { kind, version, payloadBytes } = readHeader(bytes);
  const [start, end] = [HEADER_BYTES + payloadBytes, headBytes(kind, payloadBytes)];
  const signing = bytes.subarray(start, end);
  const [key, signature] = [signing.subarray(0, KEY_BYTES), signing.subarray(KEY_BYTES)];
  return {
    kind,
    version,
    payload: bytes.subarray(HEADER_BYTES, start),
    key,
    signature,
    attachment: bytes.subarray(end),
  };
}

/** For bytes that should be exactly one envelope of this kind. */
export function expectEnvelope(bytes: Uint8Array, kind: number): Envelope {
  const frame = readFrame(bytes, 0);
  if (frame.kind !== kind || frame.bytes !== bytes.length) throw damaged(0, `is not one whole ${NAMES[kind]}`);
  return decodeEnvelope(bytes);
}
