// CONTRACTS.md, section 4: `store` and `attention`.
// biome-ignore-all lint/suspicious/noFocusedTests: `fit` is the contract's helper, not a focused test.
import { abs, below, bits, bound, div, dot, max, min, mod, round, saturate, sum } from "./notation.ts";
import { divide, limit, merge, narrow, split, type Value, value } from "./values.ts";

export interface CachedHead {
  key: Value;
  value: Value;
}

/** One sequence's cached heads, by position. */
export type Cache = Map<number, CachedHead[]>;

/** A numerator or a denominator. Its exponent is not a value's: it reaches 2^40. */
interface Scaled {
  list: bigint[];
  exponent: bigint;
}

interface Fraction {
  numerator: Scaled;
  denominator: Scaled;
}

interface Scored {
  j: number;
  n: bigint;
  m: bigint;
  value: bigint[];
  ev: bigint;
}

export function fit({ digits: x, exponent: e }: Value): Value {
  const { digits: c, exponent: g } = narrow(x, e, 16);
  const squares = below(dot(c, c), 40, "fit's sum of squares");
  let t = 0;
  while (squares > (2n ** 31n - 2n ** 22n) * 4n ** BigInt(t)) t++;
  bound(t <= 5, "t ≤ 5 in fit");
  const fitted = c.map((digit) => round(digit, t));
  bound(dot(fitted, fitted) < 46312n ** 2n, "a fitted head is shorter than 46312");
  return value(fitted, limit(g + t));
}

export function store(keys: Value, values: Value, headWidth: number): CachedHead[] {
  const narrowed = split(values, headWidth).map(({ digits, exponent }) => narrow(digits, exponent, 16));
  return split(keys, headWidth).map((key, head) => ({ key: fit(key), value: narrowed[head] }));
}

export function power(s: bigint): bigint {
  const t = mod(s, 4096n) * 8n;
  let p = 7412n + round(2567n * t, 15);
  p = 22789n + round(p * t, 15);
  const result = 32768n + round(p * t, 15);
  bound(32768n <= result && result <= 65525n, "power is from 32768 to 65525");
  return result;
}

export function attention(input: Value, cache: Cache, position: number, window: number): Value {
  const at = (j: number): CachedHead[] => {
    const heads = cache.get(j);
    if (!heads) throw new Error(`position ${j} is visible, but was never stored`);
    return heads;
  };
  const queries = split(input, at(position)[0].key.digits.length);
  const queriesPerHead = queries.length / at(position).length;
  const first = Math.max(0, position - window + 1);
  const visible = Array.from({ length: position + 1 - first }, (_, i) => first + i);
  const results = queries.map((query, h) => {
    const q = fit(query);
    return attend(visible.map((j) => score(q, at(j)[Math.floor(h / queriesPerHead)], j)));
  });
  return merge(results);
}

function score({ digits: q, exponent: eq }: Value, { key, value }: CachedHead, j: number): Scored {
  const product = below(dot(q, key.digits), 31, "the dot product of two fitted heads");
  const score = saturate(round(product, -(eq + key.exponent + 12)), 53);
  const m = power(score) * 2n ** 8n;
  bound(2n ** 23n <= m && m < 2n ** 24n, "2^23 ≤ m < 2^24");
  return { j, n: div(score, 4096n), m, value: value.digits, ev: BigInt(value.exponent) };
}

function attend(visible: Scored[]): Value {
  const chunks = aligned(visible, 256).map(chunk);
  bound(chunks.length <= 2 ** 12, "there are at most 2^12 chunks");
  const { list: N, exponent: a } = chunks.map(({ numerator }) => numerator).reduce(fold);
  const { list, exponent: b } = chunks.map(({ denominator }) => denominator).reduce(fold);
  const D = below(list[0], 44, "the folded D");
  for (const digit of N) below(digit, 60, "the folded N");
  bound(D >= 2n ** 23n, "D ≥ 2^23");
  bound(abs(below(a, 41, "a") - below(b, 41, "b")) <= 1024n, "|a − b| ≤ 1024");
  return divide(N, Number(a - b), D, 0);
}

/** Groups positions by j div `size`, in order. */
function aligned(positions: Scored[], size: number): Scored[][] {
  const groups: Scored[][] = [];
  for (const [index, position] of positions.entries()) {
    if (index === 0 || position.j % size === 0) groups.push([]);
    groups[groups.length - 1].push(position);
  }
  return groups;
}

function chunk(positions: Scored[]): Fraction {
  const b = positions.map(({ n }) => n).reduce(max);
  const D = below(sum(positions.map(({ m, n }) => round(m, b - n))), 32, "a chunk's D");
  const a = positions.map(({ n, ev }) => n + ev).reduce(max);
  const blocks = aligned(positions, 64).map((members) => block(members, a));
  const N = blocks[0].map((_, i) => below(sum(blocks.map((list) => list[i])), 48, "a chunk's N"));
  return { numerator: { list: N, exponent: a }, denominator: { list: [D], exponent: b } };
}

function block(positions: Scored[], a: bigint): bigint[] {
  const u = positions.map(({ m, n, ev }) => round(m, a - n - ev));
  const t = Math.max(0, bits(below(sum(u), 30, "a block's Σ u")) - 15);
  const w = u.map((weight) => min(round(weight, t), 32767n));
  bound(sum(w) <= 2n ** 15n + 32n, "a block's Σ w ≤ 2^15 + 32");
  return positions[0].value.map((_, i) => {
    const column = positions.map(({ value }) => value[i]);
    return below(dot(w, column), 31, "a block's Σ w·value") << BigInt(t);
  });
}

function fold({ list: A, exponent: a }: Scaled, { list: B, exponent: b }: Scaled): Scaled {
  const c = max(a, b);
  return { list: A.map((_, i) => round(A[i], c - a) + round(B[i], c - b)), exponent: c };
}
