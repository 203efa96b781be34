// CONTRACTS.md, section 3.
import type { Tensor, TensorOf } from "../../src/contract/tensor.ts";
import { abs, below, bound, clamp, div, mod, round } from "./notation.ts";
import { type Value, value } from "./values.ts";

export interface StoredTensor {
  tensor: Tensor;
  bytes: Uint8Array;
}

export interface MatrixRow {
  codes: bigint[];
  weights: bigint[];
  shift: number;
}

export interface Matrix extends TensorOf<"matrix"> {
  row(r: number): MatrixRow;
}

function viewOf(bytes: Uint8Array, length: number): DataView {
  if (bytes.length !== length) throw new Error(`a tensor has ${bytes.length} bytes, not ${length}`);
  return new DataView(bytes.buffer, bytes.byteOffset, length);
}

export function readMatrix(matrix: TensorOf<"matrix">, bytes: Uint8Array): Matrix {
  const { rows, width, group, exponent, levels } = matrix;
  const codesAt = 2 + 2 * Math.ceil(width / group);
  const size = codesAt + (levels ? Math.ceil(width / 2) : width);
  const view = viewOf(bytes, rows * size);
  const codeAt = (start: number, c: number): number =>
    levels
      ? levels[Math.floor(view.getUint8(start + Math.floor(c / 2)) / 16 ** (c % 2)) % 16]
      : view.getInt8(start + c);
  const read = (r: number): MatrixRow => {
    const record = r * size;
    const codes = Array.from({ length: width }, (_, c) => BigInt(codeAt(record + codesAt, c)));
    const weights = codes.map((code, c) => code * BigInt(view.getInt16(record + 2 + 2 * Math.floor(c / group), true)));
    for (const weight of weights) bound(abs(weight) <= 2n ** 22n, "|weight| ≤ 2^22");
    return { codes, weights, shift: Number(clamp(BigInt(exponent - view.getInt16(record, true)), 0n, 62n)) };
  };
  const known: MatrixRow[] = [];
  return { ...matrix, row: (r) => (known[r] ??= read(r)) };
}

function readI32(bytes: Uint8Array, length: number): bigint[] {
  const view = viewOf(bytes, 4 * length);
  return Array.from({ length }, (_, i) => BigInt(view.getInt32(4 * i, true)));
}

export function readVector({ width, exponent }: TensorOf<"vector">, bytes: Uint8Array): Value {
  return value(readI32(bytes, width), exponent);
}

export function readCurve(bytes: Uint8Array): bigint[] {
  const P = readI32(bytes, 2049);
  const valid = P.every((point, k) => abs(point) <= 2n ** 24n && (k === 0 || abs(point - P[k - 1]) < 2n ** 19n));
  if (!valid) throw new Error("a curve is too high or too steep");
  return P;
}

export function readFrequencies({ count }: TensorOf<"frequencies">, bytes: Uint8Array): bigint[] {
  const view = viewOf(bytes, 8 * count);
  return Array.from({ length: count }, (_, i) => view.getBigUint64(8 * i, true));
}

export function curve(P: bigint[], x: bigint, e: number): bigint {
  const t = clamp(round(x, -(e + 18)), -(2n ** 22n), 2n ** 22n - 1n) + 2n ** 22n;
  const k = Number(div(t, 2n ** 12n));
  const product = (P[k + 1] - P[k]) * mod(t, 2n ** 12n);
  below(abs(product) + 2n ** 11n, 31, "a curve's product with its rounding half");
  const result = P[k] + round(product, 12);
  bound(abs(result) <= 2n ** 24n, "|curve| ≤ 2^24");
  return result;
}
