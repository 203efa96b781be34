import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import {
  consistencyRanges,
  Frontier,
  isConsistent,
  isIncluded,
  leafHash,
  merkleRoot,
  pathRanges,
} from "../../src/contract/merkle.ts";

const hash = (...parts: Uint8Array[]) => createHash("sha256").update(Buffer.concat(parts)).digest();
const rootOf = (entries: Uint8Array[]) => Buffer.from(merkleRoot(entries.map(leafHash)));

const splitOf = ({ length }) => 2 ** ((length - 1).toString(2).length - 1);

/** MTH, as RFC 9162 defines it in section 2.1.1. */
function treeHash(entries: Uint8Array[]): Buffer {
  if (entries.length === 0) return hash();
  if (entries.length === 1) return hash(Uint8Array.of(0), entries[0]);
  const k = splitOf(entries);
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

/** PATH, section 2.1.3.1. */
function inclusionProof(m: number, D: Uint8Array[]): Buffer[] {
  if (D.length === 1) return [];
  const [left, right] = [D.slice(0, splitOf(D)), D.slice(splitOf(D))];
  return m < left.length
    ? [...inclusionProof(m, left), treeHash(right)]
    : [...inclusionProof(m - left.length, right), treeHash(left)];
}

/** SUBPROOF, section 2.1.4.1. */
function consistencyProof(m: number, D: Uint8Array[], b = true): Buffer[] {
  if (m === D.length) return b ? [] : [treeHash(D)];
  const [left, right] = [D.slice(0, splitOf(D)), D.slice(splitOf(D))];
  return m <= left.length
    ? [...consistencyProof(m, left, b), treeHash(right)]
    : [...consistencyProof(m - left.length, right, false), treeHash(left)];
}

const entries = Array.from({ length: 35 }, (_, i) => Buffer.from(`entry ${i}`));
const leaves = entries.map(leafHash);
const headOf = (size) => ({ size, root: treeHash(entries.slice(0, size)) });
const rootsOf = (ranges) => ranges.map((range) => Buffer.from(merkleRoot(leaves, range)));
const OTHER = hash(Buffer.from("other"));

/** Each hash changed or dropped in turn, and one added. */
function spoiled(path) {
  return [...path.flatMap((_, at) => [path.with(at, OTHER), path.toSpliced(at, 1)]), [...path, OTHER]];
}

test("inclusion proofs are RFC 9162's, and hold for nothing else", () => {
  for (let size = 1; size <= entries.length; size++) {
    const { root } = headOf(size);
    for (let index = 0; index < size; index++) {
      const path = rootsOf(pathRanges([0, size], [index]));
      const holds = (at, leaf, hashes) => isIncluded([0, size], root, [at], [leaf], hashes);
      expect(path).toEqual(inclusionProof(index, entries.slice(0, size)));
      expect(holds(index, leaves[index], path)).toBe(true);
      expect([holds(index, OTHER, path), holds(index + 1, leaves[index], path)]).toEqual([false, false]);
      expect(spoiled(path).filter((bad) => holds(index, leaves[index], bad))).toEqual([]);
    }
  }
});

test("consistency proofs are RFC 9162's, and hold for nothing else", () => {
  for (let size = 0; size <= entries.length; size++) {
    for (let oldSize = 0; oldSize <= size; oldSize++) {
      const [earlier, later, path] = [headOf(oldSize), headOf(size), rootsOf(consistencyRanges(oldSize, size))];
      expect(path).toEqual(oldSize === 0 ? [] : consistencyProof(oldSize, entries.slice(0, size)));
      expect(isConsistent(earlier, later, path)).toBe(true);
      expect(isConsistent({ ...earlier, root: OTHER }, later, path)).toBe(false);
      expect(isConsistent(earlier, { ...later, root: OTHER }, path)).toBe(oldSize === 0 && size > 0);
      expect(isConsistent(later, earlier, path)).toBe(oldSize === size);
      expect(spoiled(path).filter((bad) => isConsistent(earlier, later, bad))).toEqual([]);
    }
  }
});

test("one path serves any set of leaves", () => {
  const sets = fc
    .integer({ min: 1, max: entries.length })
    .chain((size) => fc.tuple(fc.constant(size), fc.subarray([...Array(size).keys()], { minLength: 1 })));
  fc.assert(
    fc.property(sets, ([size, indices]) => {
      const [opened, path] = [indices.map((index) => leaves[index]), rootsOf(pathRanges([0, size], indices))];
      const holds = (some, hashes) => isIncluded([0, size], headOf(size).root, indices, some, hashes);
      expect(holds(opened, path)).toBe(true);
      expect([
        ...spoiled(path).map((bad) => holds(opened, bad)),
        ...spoiled(opened).map((bad) => holds(bad, path)),
      ]).not.toContain(true);
    }),
  );
});

test("a growing tree has the same roots", () => {
  const tree = new Frontier();
  for (const [size, leaf] of leaves.entries()) {
    expect(Buffer.from(tree.root)).toEqual(headOf(size).root);
    tree.push(leaf);
  }
});
