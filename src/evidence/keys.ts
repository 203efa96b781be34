import { toBase64url } from "@exodus/bytes/base64.js";
import { ed25519 } from "@noble/curves/ed25519.js";
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { nodeCrypto, sha256 } from "../contract/digest.ts";
import { remember } from "../contract/remember.ts";

/** What a key may sign. A key trusted for one role says nothing in the other. */
export const ROLES = ["receipts", "verdicts"] as const;
export type Role = (typeof ROLES)[number];

export interface PublicKey {
  role: Role;
  bytes: Uint8Array;
}

export interface Signer {
  readonly publicKey: PublicKey;
  /** The encoded successions that led to this key, oldest first. */
  readonly lineage: Uint8Array[];
  sign(message: Uint8Array): Uint8Array;
}

/** One word, ending in a checksum so that a mistyped key is an error and not a stranger. */
export function formatKey({ role, bytes }: PublicKey): string {
  const body = `tallystick:${role}:${bytesToHex(bytes)}`;
  return body + bytesToHex(sha256(utf8ToBytes(body)).subarray(0, 4));
}

type Check = (message: Uint8Array, signature: Uint8Array) => boolean;

const KEPT_CHECKS = 256;
const checks = new Map<string, Check>();

/** Ed25519 libraries disagree on points outside the prime-order subgroup, so those are refused outright. */
export function isSignedBy(publicKey: Uint8Array, message: Uint8Array, signature: Uint8Array): boolean {
  if (checks.size > KEPT_CHECKS) checks.clear();
  const check = remember(checks, bytesToHex(publicKey), () => (nodeCrypto ? openSslCheck : portableCheck)(publicKey));
  return signature.length === 64 && check(message, signature);
}

export function portableCheck(publicKey: Uint8Array): Check {
  if (!hasPrimeOrder(publicKey)) return () => false;
  return (message, signature) =>
    hasPrimeOrder(signature.subarray(0, 32)) && ed25519.verify(signature, message, publicKey, { zip215: false });
}

const IDENTITY = ed25519.Point.ZERO.toBytes();

/** OpenSSL compares R with the canonical encoding of a point in the key's subgroup, so only the identity can slip by. */
function openSslCheck(publicKey: Uint8Array): Check {
  if (!hasPrimeOrder(publicKey)) return () => false;
  const key = nodeCrypto.createPublicKey({
    format: "jwk",
    key: { kty: "OKP", crv: "Ed25519", x: toBase64url(publicKey) },
  });
  return (message, signature) =>
    !equalBytes(signature.subarray(0, 32), IDENTITY) && nodeCrypto.verify(null, message, key, signature);
}

function hasPrimeOrder(encoded: Uint8Array): boolean {
  try {
    const point = ed25519.Point.fromBytes(encoded, false);
    return !point.is0() && point.isTorsionFree();
  } catch {
    return false;
  }
}
