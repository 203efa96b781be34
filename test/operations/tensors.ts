// Tensors, from the ordinary to the worst that a model file may hold.
import { bytesOf } from "../../src/contract/digest.ts";
import { CURVE_POINTS, codeBytes, type Matrix, rowBytes } from "../../src/contract/tensor.ts";
import type { StoredTensor } from "../oracle/tensors.ts";
import type { Value } from "../oracle/values.ts";
import { type Random, times } from "./random.ts";
import { extremeExponent } from "./values.ts";

export const GROUPS = [32, 64, 128] as const;

type MatrixShape = Pick<Matrix, "name" | "rows" | "width" | "group" | "levels">;

interface RowRecipe {
  exponent: number;
  scale(): number;
  code(): number;
}

export function matrix(shape: MatrixShape, exponent: number, recipe: (row: number) => RowRecipe): StoredTensor {
  const groups = Math.ceil(shape.width / shape.group);
  const bytes = new Uint8Array(shape.rows * rowBytes(shape));
  for (let row = 0; row < shape.rows; row++) {
    const { exponent, scale, code } = recipe(row);
    const record = bytes.subarray(row * rowBytes(shape));
    record.set(bytesOf(Int16Array.from([exponent, ...times(groups, scale)])));
    record.set(times(codeBytes(shape), code), 2 + 2 * groups);
  }
  return { tensor: { type: "matrix", ...shape, exponent }, bytes };
}

/** Draws signed numbers of `size` bits, all in one style. */
function numbers(random: Random, size: number): () => number {
  const lowest = -(2 ** (size - 1));
  const any = () => random.between(lowest, -lowest - 1);
  const ends = () => random.pick([lowest, -lowest - 1]);
  const sparse = () => (random.chance(0.9) ? 0 : any());
  return random.pick([any, any, any, ends, sparse, () => lowest, () => -lowest - 1, () => random.between(-1, 1)]);
}

/** Often with 4-bit indices. Then `code` gives a byte of two. */
function anyCoding(random: Random, shape: MatrixShape): MatrixShape {
  return random.chance(0.4) ? { ...shape, levels: times(16, numbers(random, 8)) } : shape;
}

export function anyMatrix(random: Random, shape: MatrixShape): StoredTensor {
  const exponent = random.chance(0.7) ? random.between(-30, 10) : extremeExponent(random);
  return matrix(anyCoding(random, shape), exponent, () => {
    const edge = random.pick([-1, 0, 1, 2, 31, 32, 33, 61, 62, 63, 64, 256, exponent + 32768, exponent - 32767]);
    const shift = random.pick([edge, random.between(0, 48), random.between(6, 16), random.between(6, 16)]);
    return { exponent: exponent - shift, scale: numbers(random, 16), code: numbers(random, 8) };
  });
}

/** Roughly keeps its input's magnitude, so that a chain of steps stays in its interesting range. */
export function ordinaryMatrix(random: Random, shape: MatrixShape): StoredTensor {
  const exponent = -9 - Math.round(Math.log2(shape.width) / 2);
  return matrix(anyCoding(random, shape), exponent, () => ({
    exponent: exponent - random.between(10, 13),
    scale: () => random.between(-32768, 32767),
    code: () => random.between(-128, 127),
  }));
}

export function vector(name: string, { digits, exponent }: Value): StoredTensor {
  const bytes = bytesOf(Int32Array.from(digits, Number));
  return { tensor: { type: "vector", name, width: digits.length, exponent }, bytes };
}

function curve(name: string, point: (k: number) => number): StoredTensor {
  return { tensor: { type: "curve", name }, bytes: bytesOf(Int32Array.from(times(CURVE_POINTS, point))) };
}

export function curveOf(name: string, real: (x: number) => number): StoredTensor {
  return curve(name, (k) => Math.round(real((k - 1024) / 64) * 2 ** 24));
}

export const sigmoid = (x: number): number => 1 / (1 + Math.exp(-x));

export function anyCurve(random: Random, name: string): StoredTensor {
  if (random.chance(0.3)) return curveOf(name, random.pick([sigmoid, Math.tanh, () => 1, () => -1]));
  const steepest = 2 ** 19 - 1;
  const rise = random.pick([() => random.sign() * steepest, () => random.between(-steepest, steepest)]);
  let point = random.between(-(2 ** 24), 2 ** 24);
  return curve(name, () => {
    point = Math.min(Math.max(point + rise(), -(2 ** 24)), 2 ** 24);
    return point;
  });
}

export function frequencies(name: string, list: bigint[]): StoredTensor {
  return { tensor: { type: "frequencies", name, count: list.length }, bytes: bytesOf(BigUint64Array.from(list)) };
}

export function anyFrequencies(random: Random, name: string, count: number): StoredTensor {
  const word = () => BigInt(random.between(0, 2 ** 32 - 1));
  const list = times(count, () => {
    const any = (word() << 32n) | word();
    // At and beside the eighths of a turn, where quadrants meet and sine reaches its cap.
    const eighth = (BigInt(random.between(0, 7)) << 61n) + random.pick([0n, 0n, 1n, -1n, 2n ** 32n, -(2n ** 40n)]);
    return random.pick([any, any, any >> BigInt(random.between(1, 64)), eighth]);
  });
  return frequencies(name, list);
}
