// Recomputes each magic number, and reads it from CONTRACTS.md, so that neither can drift.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { div, mod, round, squareRoot } from "./notation.ts";
import { C } from "./rope.ts";

const contract = readFileSync(new URL("../../CONTRACTS.md", import.meta.url), "utf8").replaceAll("−", "-");

function stated(pattern: RegExp): bigint[] {
  const numbers = pattern.exec(contract)?.[1].match(/-?\d+/g);
  if (!numbers) throw new Error(`CONTRACTS.md has nothing like ${pattern}`);
  return numbers.map(BigInt);
}

function modularPower(base: bigint, exponent: bigint, q: bigint): bigint {
  if (exponent === 0n) return 1n;
  return (modularPower((base * base) % q, exponent / 2n, q) * (exponent % 2n ? base : 1n)) % q;
}

/** arctan(1/x) in Q128, by its series. */
function arccotangent(x: bigint): bigint {
  let total = 0n;
  for (let k = 0n; k < 64n; k++) total += ((-1n) ** k * 2n ** 128n) / ((2n * k + 1n) * x ** (2n * k + 1n));
  return total;
}

test("sine's coefficients are the Taylor series of sin(x·π/2), in Q30", () => {
  const halfPi = 8n * arccotangent(5n) - 2n * arccotangent(239n);
  const series = [halfPi];
  for (let k = 1n; k < 8n; k++) {
    series.push(-round(series[series.length - 1] * halfPi * halfPi, 256) / (2n * k * (2n * k + 1n)));
  }
  expect(C).toEqual(series.map((term) => round(term, 98)));
  expect(stated(/^C = \[(.*)\]/m)).toEqual(C);
});

test("fitted heads are short enough for 32-bit dot products", () => {
  const longest = squareRoot(2n ** 31n - 2n ** 22n) + 1n + squareRoot(1024n) / 2n;
  expect(stated(/√1024 \/ 2 < (\d+)/)).toEqual([longest]);
  expect(longest ** 2n).toBeLessThan(2n ** 31n);
});

describe("the ring", () => {
  const primes = [stated(/^\| q₁ +\|(.*)/m), stated(/^\| q₂ +\|(.*)/m)];
  const [[q1], [q2]] = primes;

  test.each(primes)("%s is prime, with its Barrett factor and a root of order 1024", (q, barrett, root) => {
    const candidates = Array.from({ length: Number(squareRoot(q)) - 1 }, (_, i) => BigInt(i + 2));
    expect(candidates.filter((candidate) => q % candidate === 0n)).toEqual([]);
    expect(barrett).toBe(div(2n ** 60n, q));
    expect(modularPower(root, 512n, q)).toBe(q - 1n);
  });

  test("Garner's constant is the inverse of q₁ mod q₂", () => {
    expect(stated(/\(r₂ - r₁\)·(\d+) mod q₂/)).toEqual([modularPower(mod(q1, q2), q2 - 2n, q2)]);
  });

  test("the centred range holds every inner product", () => {
    const half = (q1 * q2 - 1n) / 2n;
    expect(stated(/\(M - 1\)\/2 = (\d+)/)).toEqual([half]);
    expect(half).toBeGreaterThan(2n ** 54n);
  });
});
