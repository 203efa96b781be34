// The home's own signing keys, one for each role.
import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, randomBytes, sign } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { utf8ToBytes } from "@noble/hashes/utils.js";
import { messageOf, TallystickError } from "../contract/errors.ts";
import { checkSignature, encodeHead, readEnvelopes } from "../evidence/envelope.ts";
import type { PublicKey, Role, Signer } from "../evidence/keys.ts";
import { signSuccession } from "../evidence/succession.ts";
import { OWNER_ONLY, readBytes, readText, removeAbandoned, statOf, writePieces } from "./files.ts";
import { privateFolder } from "./home.ts";
import { withLock } from "./lock.ts";
import { storePolicy } from "./trust.ts";

function keyPath(home: string, role: Role): string {
  return join(home, "keys", `${role}.pem`);
}

function lineagePath(home: string, role: Role): string {
  return join(home, "keys", `${role}.successions`);
}

/** Undefined if the home has no such key yet. */
export async function readSigner(home: string, role: Role): Promise<Signer | undefined> {
  const path = keyPath(home, role);
  if (!(await statOf(path))) return undefined;
  const key = parsePrivateKey(await readText(path), path);
  // Read second, so that a rotation meanwhile can only add to it.
  return signerOf(key, role, await readLineage(home, role));
}

/** A key for receipts that is kept outside any home. */
export async function readSignerFile(path: string): Promise<Signer> {
  return signerOf(parsePrivateKey(await readText(path), path), "receipts", []);
}

/** A random secret that stays with the home. It is created at its first use. */
export function openSecret(home: string, name: string): Promise<Uint8Array> {
  const path = join(home, "keys", `${name}.secret`);
  return locked(home, async () => {
    if (!(await statOf(path))) await writePieces(path, [randomBytes(32)], OWNER_ONLY);
    const secret = await readBytes(path);
    if (secret.length === 32) return secret;
    throw new TallystickError("storage", `${path} is damaged; restore it, or move it away`);
  });
}

/** The first use creates the key and trusts it. */
export async function openSigner(home: string, role: Role, notify: (message: string) => void): Promise<Signer> {
  const create = async (): Promise<Signer> => {
    const signer = await replaceKey(home, role);
    notify(`Created a signing key, ${keyPath(home, role)}`);
    return signer;
  };
  return (await readSigner(home, role)) ?? locked(home, async () => (await readSigner(home, role)) ?? create());
}

/** Gives the home's signer as it is at each call. Its files are parsed and checked again only when they change. */
export function followSigner(home: string, role: Role, notify: (message: string) => void): () => Promise<Signer> {
  // Contents are compared, since a file's times can be too coarse to show a rotation.
  const contentOf = (path: string): Promise<string> => readFile(path, "hex").catch(({ code }) => code);
  let known: { contents: string; signer: Signer } | undefined;
  return async () => {
    const [key, lineage] = await Promise.all([keyPath(home, role), lineagePath(home, role)].map(contentOf));
    const contents = `${key} ${lineage}`;
    if (key === "ENOENT" || known?.contents !== contents)
      known = { contents, signer: await openSigner(home, role, notify) };
    return known.signer;
  };
}

/** The old key vouches for the new one, and is then gone: it is still trusted, so a copy could only serve a thief. */
export function rotateKey(home: string, role: Role): Promise<{ old?: PublicKey; key: PublicKey }> {
  return locked(home, async () => {
    const old = await readSigner(home, role);
    return { old: old?.publicKey, key: (await replaceKey(home, role, old)).publicKey };
  });
}

async function locked<Result>(home: string, action: () => Promise<Result>): Promise<Result> {
  const folder = await privateFolder(home, "keys");
  await removeAbandoned(folder);
  return withLock(join(folder, "lock"), action);
}

/** The key is trusted and vouched for before it exists, so no crash leaves a home that doubts itself. */
async function replaceKey(home: string, role: Role, old?: Signer): Promise<Signer> {
  const { privateKey } = generateKeyPairSync("ed25519");
  const { publicKey } = signerOf(privateKey, role, []);
  await storePolicy(home, { keys: [publicKey], revocations: [] });
  const lineage = old ? [...old.lineage, signSuccession(old, publicKey.bytes)] : [];
  if (old) await writePieces(lineagePath(home, role), lineage);
  await writePieces(
    keyPath(home, role),
    [utf8ToBytes(privateKey.export({ format: "pem", type: "pkcs8" }) as string)],
    OWNER_ONLY,
  );
  return signerOf(privateKey, role, lineage);
}

function parsePrivateKey(text: string, path: string): KeyObject {
  try {
    const key = createPrivateKey(text);
    if (key.asymmetricKeyType === "ed25519") return key;
  } catch {
    // Refused below, in words that repeat nothing of the file.
  }
  const remedy = "restore it from a backup, or move it away to get a new key";
  throw new TallystickError("storage", `${path} is not an Ed25519 private key in PEM form; ${remedy}`);
}

function signerOf(key: KeyObject, role: Role, lineage: Uint8Array[]): Signer {
  const bytes = Buffer.from(createPublicKey(key).export({ format: "jwk" }).x as string, "base64url");
  return { publicKey: { role, bytes }, lineage, sign: (message) => sign(null, message, key) };
}

export async function readLineage(home: string, role: Role): Promise<Uint8Array[]> {
  const path = lineagePath(home, role);
  const lineage: Uint8Array[] = [];
  if (!(await statOf(path))) return lineage;
  try {
    for await (const succession of readEnvelopes([await readBytes(path)])) {
      checkSignature(succession, succession.offset);
      lineage.push(encodeHead(succession));
    }
    return lineage;
  } catch (error) {
    throw new TallystickError("storage", `${path} is damaged: ${messageOf(error)}; restore it, or move it away`);
  }
}
