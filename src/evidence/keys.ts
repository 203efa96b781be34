import { ed25519 } from "@noble/curves/ed25519.js";
import { bytesToHex, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";

/** What a key may sign. A key trusted for one role says nothing in the other. */
export type Role = "receipts" | "verdicts";

export interface PublicKey {
  role: Role;
  bytes: Uint8Array;
}

export interface Signer {
  readonly publicKey: PublicKey;
  sign(message: Uint8Array): Uint8Array;
}

export const KEY_PREFIX = "tallystick:";

/** One line, ending in a checksum so that a mistyped key is an error and not a stranger. */
export function formatKey({ role, bytes }: PublicKey): string {
  const body = `${KEY_PREFIX}${role}:${bytesToHex(bytes)}`;
  return body + bytesToHex(sha256(utf8ToBytes(body)).subarray(0, 4));
}

/** One key or more, a line each. No message repeats the text, which could be a secret. */
export function parseKeys(text: string, source: string): PublicKey[] {
  const refuse = (fault: string): never => {
    throw new TallystickError("bad-input", `${source} ${fault}`);
  };
  if (text.includes("PRIVATE KEY")) refuse(`holds a private key; give the public one, from "tallystick keys show"`);
  return text
    .trim()
    .split(/\s+/)
    .map((word) => {
      const match = /^tallystick:(receipts|verdicts):([0-9a-f]{64})[0-9a-f]{8}$/.exec(word);
      if (!match) return refuse(`is not a public key as "tallystick keys show" prints it`);
      const key = { role: match[1] as Role, bytes: hexToBytes(match[2]) };
      return formatKey(key) === word ? key : refuse("holds a mistyped key: its checksum is wrong");
    });
}

/** Ed25519 libraries disagree on points outside the prime-order subgroup, so those are refused outright. */
export function isSignedBy(publicKey: Uint8Array, message: Uint8Array, signature: Uint8Array): boolean {
  return (
    hasPrimeOrder(publicKey) &&
    hasPrimeOrder(signature.subarray(0, 32)) &&
    ed25519.verify(signature, message, publicKey, { zip215: false })
  );
}

function hasPrimeOrder(encoded: Uint8Array): boolean {
  try {
    const point = ed25519.Point.fromBytes(encoded, false);
    return !point.is0() && point.isTorsionFree();
  } catch {
    return false;
  }
}
