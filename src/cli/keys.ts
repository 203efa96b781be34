import { equalBytes } from "@noble/curves/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { formatKey, type PublicKey, ROLES, type Role } from "../evidence/keys.ts";
import { formatPem, formatRevocation, joinPolicies, type Policy } from "../evidence/policy.ts";
import { readCheckpoint } from "../host/checkpoint.ts";
import { defaultHome } from "../host/home.ts";
import { openSigner, readSigner, rotateKey } from "../host/keys.ts";
import { readPolicy, storedPolicy, storePolicy } from "../host/trust.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";

interface KeyOptions extends CommonOptions {
  role: Role;
  pem?: boolean;
  after?: string;
}

const NAME_OF_TEXT = "the text given as a key";

function printKey(key: PublicKey, { json, pem }: KeyOptions): Exit {
  if (json) printJson({ key: formatKey(key), pem: formatPem(key) });
  else print(pem ? formatPem(key) : formatKey(key));
  return EXIT.done;
}

export async function showKey(options: KeyOptions): Promise<Exit> {
  return printKey((await openSigner(defaultHome(), options.role, notify)).publicKey, options);
}

export async function rotate(options: KeyOptions): Promise<Exit> {
  const { old, key } = await rotateKey(defaultHome(), options.role);
  if (old)
    notify(`${formatKey(old)} has vouched for the new key. Its receipts stay good, and its private key is gone.`);
  return printKey(key, options);
}

export async function trust(sources: string[], options: KeyOptions): Promise<Exit> {
  const policy = joinPolicies(await Promise.all(sources.map((source) => readPolicy(source, NAME_OF_TEXT))));
  await adopt(policy);
  const stored = await storedPolicy(defaultHome());
  return printStandings(stored, [...policy.keys, ...policy.revocations.map(({ key }) => key)], options);
}

export async function revoke(source: string, options: KeyOptions): Promise<Exit> {
  const { keys } = await readPolicy(source, NAME_OF_TEXT);
  if (keys.length !== 1)
    throw new TallystickError("bad-input", `one key is revoked at a time, and ${keys.length} were given`);
  const after = options.after === undefined ? undefined : (await readCheckpoint(options.after)).checkpoint;
  if (after && keys[0].role !== "receipts")
    throw new TallystickError("bad-input", "--after applies only to a key for receipts");
  const revocation = formatRevocation({ key: keys[0], after });
  await adopt({ keys: [], revocations: [{ key: keys[0], after }] });
  notify(`Revoked here. Others learn of it from this line, through "keys trust" or --trust:`);
  if (options.json) printJson({ key: formatKey(keys[0]), revocation });
  else print(revocation);
  return EXIT.done;
}

/** A home must not go on signing with a key that it has revoked. */
async function adopt(policy: Policy): Promise<void> {
  const home = defaultHome();
  await storePolicy(home, policy);
  for (const { role, bytes } of await ownKeys()) {
    if (!policy.revocations.some(({ key }) => equalBytes(key.bytes, bytes))) continue;
    const { key } = await rotateKey(home, role);
    notify(`That was this home's own key. It now signs with ${formatKey(key)}; give that to those who verify.`);
  }
}

export async function listKeys(options: KeyOptions): Promise<Exit> {
  const stored = await storedPolicy(defaultHome());
  const keys = [...(await ownKeys()), ...stored.keys, ...stored.revocations.map(({ key }) => key)];
  if (keys.length === 0) notify("No key is stored.");
  return printStandings(stored, keys, options);
}

async function ownKeys(): Promise<PublicKey[]> {
  const signers = await Promise.all(ROLES.map((role) => readSigner(defaultHome(), role)));
  return signers.flatMap((signer) => signer?.publicKey ?? []);
}

async function printStandings(stored: Policy, keys: PublicKey[], { json }: KeyOptions): Promise<Exit> {
  const [own, trusted] = [await ownKeys(), stored.keys].map((list) => new Set(list.map(formatKey)));
  for (const [key, { role, bytes }] of new Map(keys.map((each) => [formatKey(each), each]))) {
    const revocations = stored.revocations.filter((revocation) => equalBytes(revocation.key.bytes, bytes));
    const isWhole = revocations.some(({ after }) => !after);
    const status =
      revocations.length > 0 ? (isWhole ? "revoked" : "revoked-after") : trusted.has(key) ? "trusted" : "untrusted";
    if (json) printJson({ key, role, status, signing: own.has(key), revocations: revocations.map(formatRevocation) });
    else
      print(
        `${key}  ${status}${isWhole ? "" : revocations.map(({ after }) => ` size ${after?.size}`).join()}${own.has(key) ? ", and signs here" : ""}`,
      );
  }
  return EXIT.done;
}
