// What outlasts a receipt, in a journal or a queue, is encrypted under its transcript's salt. Once that is erased or
// removed, nobody can read it.
import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { sha256 } from "../contract/digest.ts";
import type { Envelope } from "../evidence/envelope.ts";
import { SALT_BYTES } from "../evidence/transcript.ts";

const [NONCE_BYTES, TAG_BYTES] = [12, 16];

function keyOf({ attachment, payload }: Envelope): Uint8Array {
  return sha256(attachment.subarray(0, SALT_BYTES), payload);
}

export function encryptFor(receipt: Envelope, bytes: Uint8Array): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv("aes-256-gcm", keyOf(receipt), nonce);
  return Buffer.concat([nonce, cipher.update(bytes), cipher.final(), cipher.getAuthTag()]);
}

/** Undefined if it is damaged, or of another receipt. */
export function decryptFor(receipt: Envelope, bytes: Uint8Array): Buffer | undefined {
  try {
    const cipher = createDecipheriv("aes-256-gcm", keyOf(receipt), bytes.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    });
    cipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]);
  } catch {
    return undefined;
  }
}
