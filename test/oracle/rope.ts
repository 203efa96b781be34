// CONTRACTS.md, section 4: `rope`.
import { below, cut, div, min, mod, round } from "./notation.ts";
import { narrow, type Value } from "./values.ts";

export const C = [1686629713n, -693598668n, 85569306n, -5026995n, 172272n, -3864n, 61n, -1n];

const QUARTER = 2n ** 30n;

export function sine(t: bigint): bigint {
  const times = (p: bigint, factor: bigint) => round(below(below(p, 31, "p") * factor, 61, "a product of sine"), 30);
  const u = round(t * t, 30);
  let p = C[7];
  for (let k = 6; k >= 0; k--) p = C[k] + times(p, u);
  return min(times(p, t), 2n ** 30n);
}

function rotation(position: number, frequency: bigint): bigint[] {
  const angle = div(mod(BigInt(position) * frequency, 2n ** 64n), 2n ** 32n);
  const t = mod(angle, QUARTER);
  const s = sine(t);
  const c = sine(QUARTER - t);
  const quadrants = [
    [c, s],
    [-s, c],
    [-c, -s],
    [s, -c],
  ];
  return quadrants[Number(div(angle, QUARTER))];
}

export function rope({ digits, exponent: e }: Value, F: bigint[], position: number): Value {
  const n = F.length;
  const rotations = F.map((frequency) => rotation(position, frequency));
  const y = cut(digits, 2 * n).flatMap((x) => [
    ...rotations.map(([cos, sin], i) => x[i] * cos - x[n + i] * sin),
    ...rotations.map(([cos, sin], i) => x[i] * sin + x[n + i] * cos),
  ]);
  for (const digit of y) below(digit, 62, "a rotated digit");
  return narrow(y, e - 30, 32);
}
