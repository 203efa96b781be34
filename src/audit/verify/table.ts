import { bytesToHex } from "@noble/hashes/utils.js";

/** What an audit must remember of every receipt. Keys are digests. A host may keep it on disk, so that memory stays flat. */
export interface Table {
  get(key: Uint8Array): Uint8Array | undefined;
  set(key: Uint8Array, value: Uint8Array): void;
}

export function memoryTable(): Table {
  const values = new Map<string, Uint8Array>();
  return { get: (key) => values.get(bytesToHex(key)), set: (key, value) => void values.set(bytesToHex(key), value) };
}
