// What a verifier has chosen to trust and to revoke, and how that is written down.

import { fromBase64, toBase64 } from "@exodus/bytes/base64.js";
import { bytesToHex, concatBytes, hexToBytes } from "@noble/hashes/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { checkLocal } from "../contract/local-limits.ts";
import type { LedgerHead } from "./checkpoint.ts";
import { formatKey, type PublicKey, type Role } from "./keys.ts";

export interface Revocation {
  key: PublicKey;
  /** The receipts in this ledger, as it then stood, stay good. */
  after?: LedgerHead;
}

export interface Policy {
  keys: PublicKey[];
  revocations: Revocation[];
}

export function joinPolicies(policies: Policy[]): Policy {
  return {
    keys: policies.flatMap(({ keys }) => keys),
    revocations: policies.flatMap(({ revocations }) => revocations),
  };
}

export function formatRevocation({ key, after }: Revocation): string {
  const bound = after ? `:after:${bytesToHex(after.ledger)}:${after.size}:${bytesToHex(after.root)}` : "";
  return `revoked:${formatKey(key)}${bound}`;
}

/** RFC 8410's SubjectPublicKeyInfo, up to the key. */
const SPKI_HEAD = hexToBytes("302a300506032b6570032100");
const PEM = /(?:Role: (\w+)\s+)?-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----/g;

/** PEM has no roles, and lets text come first. A key without that line is for receipts. */
export function formatPem({ role, bytes }: PublicKey): string {
  const pem = `-----BEGIN PUBLIC KEY-----\n${toBase64(concatBytes(SPKI_HEAD, bytes))}\n-----END PUBLIC KEY-----`;
  return role === "receipts" ? pem : `Role: ${role}\n${pem}`;
}

export function startsAsPolicy(text: string): boolean {
  return /^\s*((revoked:)?tallystick:|Role: |-----BEGIN PUBLIC KEY)/.test(text);
}

const WORD =
  /^(revoked:)?(tallystick:(receipts|verdicts):([0-9a-f]{64})[0-9a-f]{8})(?::after:([0-9a-f]{32}):(\d{1,16}):([0-9a-f]{64}))?$/;

/** Keys and revocations, a line each, and keys in PEM. No message repeats the text, which could be a secret. */
export function parsePolicy(text: string, source: string): Policy {
  const refuse = (fault: string): never => {
    throw new TallystickError("bad-input", `${source} ${fault}`);
  };
  checkLocal(`the characters in ${source}`, text.length, "policyCharacters");
  if (text.includes("PRIVATE KEY")) refuse(`holds a private key; give the public one, from "tallystick keys show"`);
  const words = text.replace(PEM, (_, role = "receipts", base64) => {
    const bytes = keyInPem(base64.replace(/\s/g, "")) ?? refuse("holds a PEM public key that is not Ed25519");
    return ` ${formatKey({ role, bytes })} `;
  });
  const policy: Policy = { keys: [], revocations: [] };
  for (const word of words.trim().split(/\s+/)) {
    const [, revoked, written, role, hex, ledger, size, root] = WORD.exec(word) ?? [];
    if (!written || (ledger && !revoked)) refuse(`is not a public key as "tallystick keys show" prints it`);
    const key = { role: role as Role, bytes: hexToBytes(hex) };
    if (formatKey(key) !== written) refuse("holds a mistyped key: its checksum is wrong");
    if (Number(size) > Number.MAX_SAFE_INTEGER) refuse("holds a mistyped revocation: no ledger has its size");
    const after = ledger ? { ledger: hexToBytes(ledger), size: Number(size), root: hexToBytes(root) } : undefined;
    if (revoked) policy.revocations.push({ key, after });
    else policy.keys.push(key);
  }
  return policy;
}

function keyInPem(base64: string): Uint8Array | undefined {
  const isKey = base64.startsWith(toBase64(SPKI_HEAD)) && /^[A-Za-z0-9+/]{58}[AEIMQUYcgkosw048]=$/.test(base64);
  return isKey ? fromBase64(base64).subarray(SPKI_HEAD.length) : undefined;
}
