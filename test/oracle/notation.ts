// CONTRACTS.md, section 1. The oracle follows that file line by line, and shares no arithmetic with any back end.

/** Fails if one of the contract's bounds turns out to be false. */
export function bound(holds: boolean, claim: string): void {
  if (!holds) throw new Error(`a bound in CONTRACTS.md is false: ${claim}`);
}

/** Passes `a` through, given that |a| < 2^n. */
export function below(a: bigint, n: number, what: string): bigint {
  if (abs(a) >> BigInt(n) !== 0n) bound(false, `${what} is ${a}, which is not below 2^${n}`);
  return a;
}

export const abs = (a: bigint): bigint => (a < 0n ? -a : a);
export const min = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const max = (a: bigint, b: bigint): bigint => (a > b ? a : b);
export const sum = (list: bigint[]): bigint => list.reduce((a, b) => a + b, 0n);
export const dot = (a: bigint[], b: bigint[]): bigint => a.reduce((total, digit, i) => total + digit * b[i], 0n);

export function div(a: bigint, b: bigint): bigint {
  return a / b - (a % b < 0n ? 1n : 0n);
}

export function mod(a: bigint, b: bigint): bigint {
  return a - b * div(a, b);
}

export function bits(a: bigint): number {
  return a === 0n ? 0 : abs(a).toString(2).length;
}

export function clamp(a: bigint, low: bigint, high: bigint): bigint {
  return min(max(a, low), high);
}

export function saturate(a: bigint, n: number): bigint {
  const largest = (1n << BigInt(n - 1)) - 1n;
  return clamp(a, -largest, largest);
}

/** (a + 2^(n−1)) div 2^n, in two shifts, since `attention` reaches n = 2^41 and no BigInt holds that power of two. */
export function round(a: bigint, n: number | bigint): bigint {
  const shift = BigInt(n);
  return shift > 0n ? ((a >> (shift - 1n)) + 1n) >> 1n : a << -shift;
}

/** The floor of √a, bit by bit. */
export function squareRoot(a: bigint): bigint {
  let root = 0n;
  for (let bit = 1n << BigInt(bits(a) >> 1); bit > 0n; bit >>= 1n) {
    if ((root + bit) ** 2n <= a) root += bit;
  }
  return root;
}

/** Cuts a list into runs of `size`. */
export function cut<Item>(list: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(list.length / size) }, (_, run) => list.slice(run * size, (run + 1) * size));
}
