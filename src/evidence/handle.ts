// A statement's extension by which a server finds a completion's receipts, and knows whose they are.
import { equalBytes } from "@noble/curves/utils.js";
import { concatBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../contract/digest.ts";
import type { Extensions } from "./signed-map.ts";
import type { Statement } from "./statement.ts";

const NAME = "tallystick.handle";
const TAG_BYTES = 16;

export function nameTag(name: string): Uint8Array {
  return sha256(utf8ToBytes(name)).subarray(0, TAG_BYTES);
}

/** `owner` is a secret of the server's, so a handle does not even show which receipts share one. */
function handleFrom(tag: Uint8Array, owner: Uint8Array): Uint8Array {
  return concatBytes(tag, sha256(owner, tag).subarray(0, TAG_BYTES));
}

export function handleExtension(name: string, owner: Uint8Array): Extensions {
  return { [NAME]: { critical: false, data: handleFrom(nameTag(name), owner) } };
}

export function tagOf({ extensions }: Statement): Uint8Array | undefined {
  const data = extensions[NAME]?.data;
  return data?.length === 2 * TAG_BYTES ? data.subarray(0, TAG_BYTES) : undefined;
}

export function isOwnedBy(statement: Statement, owner: Uint8Array): boolean {
  const tag = tagOf(statement);
  return tag !== undefined && equalBytes(statement.extensions[NAME].data, handleFrom(tag, owner));
}
