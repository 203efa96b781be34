// RFC 9162's Merkle tree. Model ids, traces and the ledger all use it.
import { equalBytes } from "@noble/curves/utils.js";
import { sha256 } from "./digest.ts";

export const HASH_BYTES = 32;

/** The leaves from `start` up to but not including `end`. */
export type Range = [start: number, end: number];

export interface TreeHead {
  size: number;
  root: Uint8Array;
}

/** Hashing one buffer is several times faster than hashing its parts, while they are short. */
const joined = new Uint8Array(8192);

export function leafHash(leaf: Uint8Array): Uint8Array {
  if (leaf.length >= joined.length) return sha256(Uint8Array.of(0), leaf);
  joined[0] = 0;
  joined.set(leaf, 1);
  return sha256(joined.subarray(0, 1 + leaf.length));
}

function nodeHash(left: Uint8Array, right: Uint8Array): Uint8Array {
  joined[0] = 1;
  joined.set(left, 1);
  joined.set(right, 1 + HASH_BYTES);
  return sha256(joined.subarray(0, 1 + 2 * HASH_BYTES));
}

/** The left half has the largest power of two that leaves something for the right. */
function halves([start, end]: Range): [Range, Range] {
  let half = 1;
  while (2 * half < end - start) half *= 2;
  return [
    [start, start + half],
    [start + half, end],
  ];
}

/** The root of a range, from the subtrees that `known` has. They must cover it. */
export function rootFrom(range: Range, known: (range: Range) => Uint8Array | undefined): Uint8Array {
  if (range[0] === range[1]) return sha256();
  const root = known(range);
  if (root) return root;
  if (range[1] - range[0] === 1) throw new RangeError(`no subtree covers leaf ${range[0]}`);
  const [left, right] = halves(range);
  return nodeHash(rootFrom(left, known), rootFrom(right, known));
}

export function merkleRoot(leaves: Uint8Array[], range: Range = [0, leaves.length]): Uint8Array {
  return rootFrom(range, ([start, end]) => (end - start === 1 ? leaves[start] : undefined));
}

/**
 * The subtrees whose roots are the path of these leaves, which are in rising order.
 * For one leaf, that is RFC 9162's inclusion proof.
 */
export function pathRanges(tree: Range, indices: number[]): Range[] {
  const ranges: Range[] = [];
  let next = 0;
  const visit = (range: Range): void => {
    if (range[1] - range[0] === 1) return void next++;
    const unopened = halves(range).filter((half) => {
      const isOpened = indices[next] < half[1];
      if (isOpened) visit(half);
      return !isOpened;
    });
    ranges.push(...unopened);
  };
  visit(tree);
  return ranges;
}

/** The root that these leaf hashes, at these rising indices, make with a path. Undefined if they do not fit the tree. */
export function rootFromPath(
  tree: Range,
  indices: number[],
  leaves: Uint8Array[],
  path: Uint8Array[],
): Uint8Array | undefined {
  if (indices.length === 0 || indices[0] < tree[0] || indices[indices.length - 1] >= tree[1]) return undefined;
  const ranges = pathRanges(tree, indices);
  if (path.length !== ranges.length || leaves.length !== indices.length) return undefined;
  const opened = indices.map((index): Range => [index, index + 1]);
  return rootFrom(tree, among([...ranges, ...opened], [...path, ...leaves]));
}

export function isIncluded(
  tree: Range,
  root: Uint8Array,
  indices: number[],
  leaves: Uint8Array[],
  path: Uint8Array[],
): boolean {
  const made = rootFromPath(tree, indices, leaves, path);
  return made !== undefined && equalBytes(made, root);
}

/** The subtrees whose roots are RFC 9162's consistency proof. */
export function consistencyRanges(oldSize: number, size: number): Range[] {
  if (oldSize === 0) return [];
  const ranges: Range[] = [];
  let range: Range = [0, size];
  while (range[1] > oldSize) {
    const [left, right] = halves(range);
    ranges.unshift(oldSize <= left[1] ? right : left);
    range = oldSize <= left[1] ? left : right;
  }
  // The checker has the old root already.
  return range[0] === 0 ? ranges : [range, ...ranges];
}

/** Whether the later tree begins with the leaves of the earlier. */
export function isConsistent(earlier: TreeHead, later: TreeHead, path: Uint8Array[]): boolean {
  if (earlier.size > later.size) return false;
  const ranges = consistencyRanges(earlier.size, later.size);
  if (path.length !== ranges.length) return false;
  if (earlier.size === 0) return [earlier, later].every(({ size, root }) => size > 0 || equalBytes(root, sha256()));
  const hasOldRoot = ranges[0]?.[1] === earlier.size;
  const known = hasOldRoot ? among(ranges, path) : among([[0, earlier.size], ...ranges], [earlier.root, ...path]);
  return [earlier, later].every(({ size, root }) => equalBytes(rootFrom([0, size], known), root));
}

/** For subtrees that do not overlap. */
function among(ranges: Range[], roots: Uint8Array[]): (range: Range) => Uint8Array | undefined {
  const byStart = new Map(ranges.map(([start], index) => [start, index]));
  return ([start, end]) => {
    const index = byStart.get(start);
    return index !== undefined && ranges[index][1] === end ? roots[index] : undefined;
  };
}

/** A tree that grows at its end, and keeps only one root for each set bit of its size. */
export class Frontier {
  size = 0;
  readonly #roots: Uint8Array[] = [];

  /** Adds a leaf, or a full subtree of a width that divides the size. Gives its root, and those that it completes. */
  push(root: Uint8Array, width = 1): Uint8Array[] {
    const completed = [root];
    for (let before = this.size / width; before % 2 === 1; before = (before - 1) / 2) {
      completed.push(nodeHash(this.#roots.pop() as Uint8Array, completed[completed.length - 1]));
    }
    this.#roots.push(completed[completed.length - 1]);
    this.size += width;
    return completed;
  }

  get root(): Uint8Array {
    return this.size === 0 ? sha256() : this.#roots.reduceRight((right, left) => nodeHash(left, right));
  }
}

export function splitHashes(bytes: Uint8Array): Uint8Array[] {
  const count = Math.ceil(bytes.length / HASH_BYTES);
  return Array.from({ length: count }, (_, index) => bytes.subarray(HASH_BYTES * index, HASH_BYTES * (index + 1)));
}
