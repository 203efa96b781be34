// The keys that a home trusts and has revoked, and those that --trust names.
import { join } from "node:path";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { peekFile } from "../contract/decode.ts";
import { sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { formatKey } from "../evidence/keys.ts";
import { formatRevocation, joinPolicies, type Policy, parsePolicy, startsAsPolicy } from "../evidence/policy.ts";
import { listFolder, readHead, readText, statOf, writePieces } from "./files.ts";
import { privateFolder } from "./home.ts";

export async function storedPolicy(home: string): Promise<Policy> {
  const folder = join(home, "trusted");
  return (await statOf(folder)) ? policyInFolder(folder) : joinPolicies([]);
}

/** A file for each line, named after it, so that processes need not agree on anything. */
export async function storePolicy(home: string, { keys, revocations }: Policy): Promise<void> {
  const folder = await privateFolder(home, "trusted");
  for (const line of [...keys.map(formatKey), ...revocations.map(formatRevocation)]) {
    const bytes = utf8ToBytes(`${line}\n`);
    await writePieces(join(folder, `${bytesToHex(sha256(bytes).subarray(0, 16))}.pub`), [bytes]);
  }
}

/** Keys that are given replace the stored ones. What the home has revoked stays revoked. */
export async function choosePolicy(home: string, sources?: string[]): Promise<Policy> {
  const stored = await storedPolicy(home);
  if (!sources) return stored;
  const given = await Promise.all(sources.map((source) => readPolicy(source, "the text given to --trust")));
  return joinPolicies([{ ...stored, keys: [] }, ...given]);
}

/** `source` is a key's text, a file of keys, or a folder of such files. */
export async function readPolicy(source: string, nameOfText: string): Promise<Policy> {
  const status = await statOf(source);
  // What looks like a key or a secret must not be repeated as a missing file's name.
  const isText = startsAsPolicy(source) || /^\s*(-----|MC4CAQ|[0-9a-f]{32})/i.test(source);
  if (!status && isText) return parsePolicy(source, nameOfText);
  if (!status?.isDirectory()) return parsePolicy(await readText(source), source);
  const policy = await policyInFolder(source);
  if (policy.keys.length + policy.revocations.length > 0) return policy;
  throw new TallystickError("bad-input", `${source} holds no public key`);
}

async function policyInFolder(folder: string): Promise<Policy> {
  const policies: Policy[] = [];
  for (const name of await listFolder(folder)) {
    const path = join(folder, name);
    if (name.startsWith(".") || !(await statOf(path))?.isFile()) continue;
    const isKey = name.endsWith(".pub") || startsAsPolicy(peekFile(await readHead(path)));
    if (isKey) policies.push(parsePolicy(await readText(path), path));
  }
  return joinPolicies(policies);
}
