import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { leafHash, merkleRoot } from "../../src/contract/merkle.ts";

const hash = (...parts: Uint8Array[]) => createHash("sha256").update(Buffer.concat(parts)).digest();
const rootOf = (entries: Uint8Array[]) => Buffer.from(merkleRoot(entries.map(leafHash)));

/** MTH, as RFC 9162 defines it in section 2.1.1. */
function treeHash(entries: Uint8Array[]): Buffer {
  if (entries.length === 1) return hash(Uint8Array.of(0), entries[0]);
  let k = 1;
  while (2 * k < entries.length) k *= 2;
  return hash(Uint8Array.of(1), treeHash(entries.slice(0, k)), treeHash(entries.slice(k)));
}

test("the root is RFC 9162's at every size", () => {
  for (const size of [...Array.from({ length: 70 }, (_, i) => i + 1), 1023, 1024, 1025]) {
    const entries = Array.from({ length: size }, (_, i) => Buffer.from(i === 0 ? "" : `entry ${i}`));
    expect(rootOf(entries), `${size} entries`).toEqual(treeHash(entries));
  }
});

test("a leaf cannot pose as a node", () => {
  const entries = [Uint8Array.of(1), Uint8Array.of(2)];
  const children = entries.map(leafHash);
  expect(rootOf([Buffer.concat(children)])).not.toEqual(rootOf(entries));
  expect(rootOf([Buffer.concat([Uint8Array.of(1), ...children])])).not.toEqual(rootOf(entries));
});
