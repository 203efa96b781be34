import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, sign } from "node:crypto";
import { link, rm } from "node:fs/promises";
import { join } from "node:path";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { peekFile } from "../contract/decode.ts";
import { TallystickError } from "../contract/errors.ts";
import { formatKey, KEY_PREFIX, type PublicKey, parseKeys, type Signer } from "../evidence/keys.ts";
import { readText, statOf, syncFolder, withTemporary, writeAtomically, writing } from "./files.ts";
import { privateFolder } from "./home.ts";
import { listFolder, readHead } from "./inputs.ts";

/** The home's key for receipts. The first use creates it and trusts it. */
export async function openSigner(home: string, notify: (message: string) => void): Promise<Signer> {
  const path = join(home, "keys", "receipts.pem");
  if (!(await statOf(path)) && (await createKey(home, path))) notify(`Created a signing key, ${path}`);
  const text = await readText(path);
  try {
    return signerOf(createPrivateKey(text));
  } catch {
    const remedy = "restore it from a backup, or move it away to get a new key";
    throw new TallystickError("storage", `${path} is not an Ed25519 private key in PEM form; ${remedy}`);
  }
}

function signerOf(key: KeyObject): Signer {
  if (key.asymmetricKeyType !== "ed25519") throw new TypeError("not an Ed25519 key");
  const bytes = Buffer.from(createPublicKey(key).export({ format: "jwk" }).x as string, "base64url");
  return { publicKey: { role: "receipts", bytes }, sign: (message) => sign(null, message, key) };
}

/** The key is trusted before it exists, so no crash leaves a home that doubts itself. False if another process won. */
async function createKey(home: string, path: string): Promise<boolean> {
  const { privateKey } = generateKeyPairSync("ed25519");
  const { publicKey } = signerOf(privateKey);
  const trustPath = join(await privateFolder(home, "trusted"), `${bytesToHex(publicKey.bytes.subarray(0, 8))}.pub`);
  await writeAtomically(trustPath, (append) => append(utf8ToBytes(`${formatKey(publicKey)}\n`)));

  const folder = await privateFolder(home, "keys");
  const pem = privateKey.export({ format: "pem", type: "pkcs8" }) as string;
  try {
    await withTemporary(folder, async (temporary) => {
      await writeAtomically(temporary, (append) => append(utf8ToBytes(pem)), 0o600);
      // Unlike a rename, a link never replaces a key that is already there.
      await writing(path, link(temporary, path));
    });
  } catch (error) {
    await rm(trustPath);
    if (await statOf(path)) return false;
    throw error;
  }
  await syncFolder(folder);
  return true;
}

export async function storedTrust(home: string): Promise<PublicKey[]> {
  const folder = join(home, "trusted");
  return (await statOf(folder)) ? keysInFolder(folder) : [];
}

/** `source` is a key's text, a file of keys, or a folder of such files. */
export async function readTrust(source: string): Promise<PublicKey[]> {
  const status = await statOf(source);
  // What looks like a key or a secret must not be repeated as a missing file's name.
  const isText = /^\s*(tallystick:|-----|MC4CAQ|[0-9a-f]{32})/i.test(source);
  if (!status && isText) return parseKeys(source, "the text given to --trust");
  if (!status?.isDirectory()) return parseKeys(await readText(source), source);
  const keys = await keysInFolder(source);
  if (keys.length === 0) throw new TallystickError("bad-input", `${source} holds no public key`);
  return keys;
}

async function keysInFolder(folder: string): Promise<PublicKey[]> {
  const keys: PublicKey[] = [];
  for (const name of await listFolder(folder)) {
    const path = join(folder, name);
    if (name.startsWith(".") || !(await statOf(path))?.isFile()) continue;
    const isKey =
      name.endsWith(".pub") ||
      peekFile(await readHead(path))
        .trimStart()
        .startsWith(KEY_PREFIX);
    if (isKey) keys.push(...parseKeys(await readText(path), path));
  }
  return keys;
}
