// A ledger's signed size and root: a C2SP tlog-checkpoint, which is a C2SP signed note.
import { fromBase64, toBase64 } from "@exodus/bytes/base64.js";
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, concatBytes, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { HASH_BYTES, type TreeHead } from "../contract/merkle.ts";
import { isSignedBy, type Signer } from "./keys.ts";

export interface LedgerHead extends TreeHead {
  ledger: Uint8Array;
}

export interface Checkpoint extends LedgerHead {
  /** The whole note. */
  text: string;
  /** The part that is signed. */
  body: string;
  /** Those under the ledger's own name, each after its key's id. A witness's are passed over. */
  signatures: Uint8Array[];
}

/** A checkpoint, perhaps with a proof that it extends the ledger as it stood at an earlier size. */
export interface SavedCheckpoint {
  checkpoint: Checkpoint;
  since?: { size: number; path: Uint8Array[] };
}

export const CHECKPOINT_BYTES = 2 ** 16;
const ED25519 = Uint8Array.of(1);
const KEY_ID_BYTES = 4;

/** The origin line, and the name of the key. */
function nameOf(ledger: Uint8Array): string {
  return `tallystick/${bytesToHex(ledger)}`;
}

function keyIdOf(ledger: Uint8Array, key: Uint8Array): Uint8Array {
  return sha256(utf8ToBytes(`${nameOf(ledger)}\n`), ED25519, key).subarray(0, KEY_ID_BYTES);
}

/** The key as other tools for signed notes take it. */
export function verifierKeyOf(ledger: Uint8Array, key: Uint8Array): string {
  return `${nameOf(ledger)}+${bytesToHex(keyIdOf(ledger, key))}+${toBase64(concatBytes(ED25519, key))}`;
}

/** A note holds no zero byte and all else that a key signs does, so neither can pass for the other. */
export function signCheckpoint({ ledger, size, root }: LedgerHead, signer: Signer): Checkpoint {
  const body = `${nameOf(ledger)}\n${size}\n${toBase64(root)}\n`;
  const signature = concatBytes(keyIdOf(ledger, signer.publicKey.bytes), signer.sign(utf8ToBytes(body)));
  const text = `${body}\n— ${nameOf(ledger)} ${toBase64(signature)}\n`;
  return { ledger, size, root, text, body, signatures: [signature] };
}

/** Undefined if it does not even claim to be. */
export function isCheckpointSignedBy({ ledger, body, signatures }: Checkpoint, key: Uint8Array): boolean | undefined {
  const id = keyIdOf(ledger, key);
  const signature = signatures.find((bytes) => equalBytes(bytes.subarray(0, KEY_ID_BYTES), id));
  return signature && isSignedBy(key, utf8ToBytes(body), signature.subarray(KEY_ID_BYTES));
}

const NOTE = /^(tallystick\/([0-9a-f]{32})\n(0|[1-9]\d{0,15})\n(\S{44})\n(?:\P{Cc}+\n)*)\n((?:— [^\s+]+ \S+\n)+)$/u;

export function parseCheckpoint(text: string, what: string): Checkpoint {
  const [, body, id, size, root, lines] = (text.length <= CHECKPOINT_BYTES && NOTE.exec(text)) || [];
  if (!body || !Number.isSafeInteger(Number(size))) throw notCheckpoint(what);
  const ledger = hexToBytes(id);
  const signatures = lines
    .split("\n")
    .map((line) => line.split(" "))
    .filter(([, name]) => name === nameOf(ledger))
    .map(([, , signature]) => decodeBase64(signature, what));
  return { ledger, size: Number(size), root: decodeBase64(root, what, HASH_BYTES), text, body, signatures };
}

/** The form in which C2SP's tlog-witness sends a checkpoint with its consistency proof. */
export function formatSaved({ checkpoint, since }: SavedCheckpoint): string {
  const proof = since ? [`old ${since.size}`, ...since.path.map((hash) => toBase64(hash)), ""] : [];
  return [...proof, checkpoint.text].join("\n");
}

export function startsAsCheckpoint(text: string): boolean {
  return /^\s*(tallystick\/[0-9a-f]{32}|old \d+)[ \t]*[\r\n]/.test(text);
}

/** A file as people save it: line ends, and white space at the ends of lines and of the file, do not count. */
export function parseSaved(saved: string, what: string): SavedCheckpoint {
  if (saved.length > CHECKPOINT_BYTES) throw notCheckpoint(what);
  const text = `${saved
    .trim()
    .split(/\r\n?|\n/)
    .map((line) => line.trimEnd())
    .join("\n")}\n`;
  const [proof = "", size, hashes] = /^old (\d{1,16})\n((?:\S+\n)*)\n/.exec(text) ?? [];
  const checkpoint = parseCheckpoint(text.slice(proof.length), what);
  if (!proof) return { checkpoint };
  const path = hashes
    .split("\n")
    .slice(0, -1)
    .map((line) => decodeBase64(line, what, HASH_BYTES));
  return { checkpoint, since: { size: Number(size), path } };
}

function decodeBase64(text: string, what: string, length?: number): Uint8Array {
  try {
    const bytes = fromBase64(text);
    if (bytes.length === (length ?? bytes.length)) return bytes;
  } catch {
    // Refused below.
  }
  throw notCheckpoint(what);
}

function notCheckpoint(what: string): TallystickError {
  return new TallystickError("bad-input", `${what} is not a checkpoint as "tallystick ledger checkpoint" prints it`);
}
