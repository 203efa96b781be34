// CONTRACTS.md, section 4, apart from `rope`, `store` and `attention`.
import type { Constant } from "../../src/contract/plan.ts";
import { below, bound, div, dot, mod, round, saturate, squareRoot } from "./notation.ts";
import { curve, type Matrix } from "./tensors.ts";
import { divide, limit, merge, narrow, split, type Value, value } from "./values.ts";

export function embed(matrix: Matrix, token: number): Value {
  const { weights, shift } = matrix.row(token);
  return narrow(weights, matrix.exponent - shift, 32);
}

/** Told of each list `a` that `linear` multiplies, and of its totals: what the seal sums. */
export type Witness = (matrix: Matrix, a: bigint[], totals: bigint[]) => void;

export function linear({ digits: x, exponent: e }: Value, matrix: Matrix, witness?: Witness): Value {
  const { digits: a, exponent: g } = narrow(x, e, 16);
  const totals = Array.from({ length: matrix.rows }, (_, r) => {
    const { codes, weights } = matrix.row(r);
    for (let start = 0; start < a.length; start += matrix.group) {
      const end = start + matrix.group;
      below(dot(codes.slice(start, end), a.slice(start, end)), 29, "a group's sum");
    }
    return below(dot(weights, a), 54, "a row's total");
  });
  witness?.(matrix, a, totals);
  const digits = totals.map((total, r) => saturate(round(total, matrix.row(r).shift), 32));
  return value(digits, limit(g + matrix.exponent));
}

export function slice({ digits: x, exponent: e }: Value, start: number, width: number): Value {
  return value(x.slice(start, start + width), e);
}

export function add({ digits: x, exponent: e }: Value, { digits: z, exponent: f }: Value): Value {
  const g = Math.max(e, f) - 30;
  const term = (digit: bigint, exponent: number) => below(round(digit, g - exponent), 61, "a term of add");
  const sums = x.map((_, i) => term(x[i], e) + term(z[i], f));
  return narrow(sums, g, 32);
}

export function scale({ digits: x, exponent: e }: Value, factor: Constant): Value {
  const products = x.map((digit) => below(digit * BigInt(factor.digits), 62, "a product of scale"));
  return narrow(products, e + factor.exponent, 32);
}

export function norm(input: Value, part: number, epsilon: Constant, gain: Value | null): Value {
  const factors = gain ?? value(new Array(part).fill(1n), 0);
  return merge(split(input, part).map((p) => normPart(p, epsilon, factors)));
}

function normPart({ digits: p, exponent: e }: Value, epsilon: Constant, gain: Value): Value {
  const { digits: c, exponent: g } = narrow(p, e, 24);
  const mean = div(below(dot(c, c), 63, "norm's sum of squares"), BigInt(p.length));
  const { digits, exponent: h } = add(narrow([mean], 2 * g, 32), value([BigInt(epsilon.digits)], epsilon.exponent));
  const k = 30 + Number(mod(BigInt(h), 2n));
  const square = digits[0] << BigInt(k);
  bound(2n ** 60n <= square && square < 2n ** 62n, "2^60 ≤ v·2^k < 2^62 in norm");
  const products = p.map((digit, i) => below(digit * gain.digits[i], 62, "p·gain"));
  return divide(products, e + gain.exponent, squareRoot(square), (h - k) / 2);
}

export function gate({ digits: x, exponent: e }: Value, { digits: z, exponent: f }: Value, P: bigint[]): Value {
  const products = x.map((digit, i) => {
    const first = below(digit * curve(P, digit, e), 55, "gate's first product");
    return below(below(round(first, 24), 31, "its rounding") * z[i], 62, "gate's second product");
  });
  return narrow(products, e + f, 16);
}

export function logits({ digits: x, exponent: e }: Value, cap: { P: bigint[]; factor: number } | null): Value {
  const digits = cap
    ? x.map((digit) => round(curve(cap.P, digit, e) * BigInt(cap.factor), 24))
    : x.map((digit) => saturate(round(digit, -(e + 16)), 32));
  return value(digits, -16);
}
