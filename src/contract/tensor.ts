import * as v from "valibot";
import { TallystickError } from "./errors.ts";
import { LIMITS } from "./limits.ts";
import { exponentSchema, integer, nameSchema } from "./schema.ts";

export const CURVE_POINTS = 2049;

const name = nameSchema;
const width = integer(1, LIMITS.rowWidth);

export const tensorSchema = v.variant("type", [
  v.strictObject({
    type: v.literal("matrix"),
    name,
    rows: integer(1, LIMITS.vocabulary),
    width,
    group: v.picklist([32, 64, 128]),
    /** If present, codes are stored as 4-bit indices into these. */
    levels: v.exactOptional(v.pipe(v.array(integer(-128, 127)), v.length(16))),
    exponent: exponentSchema,
  }),
  v.strictObject({ type: v.literal("vector"), name, width, exponent: exponentSchema }),
  v.strictObject({ type: v.literal("curve"), name }),
  v.strictObject({ type: v.literal("frequencies"), name, count: integer(1, LIMITS.headWidth / 2) }),
  v.strictObject({ type: v.literal("bytes"), name, length: integer(0, LIMITS.tokenizerBytes) }),
]);

export type Tensor = v.InferOutput<typeof tensorSchema>;
export type TensorOf<Type extends Tensor["type"]> = Extract<Tensor, { type: Type }>;
export type Matrix = TensorOf<"matrix">;

/** All that is needed to read a matrix's records. */
export type Coding = Pick<Matrix, "width" | "group" | "levels">;

export function codeBytes({ width, levels }: Coding): number {
  return levels ? Math.ceil(width / 2) : width;
}

/** A row's record: its exponent, a scale for each group, and its codes. */
export function rowBytes(coding: Coding): number {
  return 2 + 2 * Math.ceil(coding.width / coding.group) + codeBytes(coding);
}

export function tensorBytes(tensor: Tensor): number {
  switch (tensor.type) {
    case "matrix":
      return tensor.rows * rowBytes(tensor);
    case "vector":
      return 4 * tensor.width;
    case "curve":
      return 4 * CURVE_POINTS;
    case "frequencies":
      return 8 * tensor.count;
    case "bytes":
      return tensor.length;
  }
}

export function totalBytes(tensors: Tensor[]): number {
  return tensors.reduce((sum, tensor) => sum + tensorBytes(tensor), 0);
}

/** Refuses a vector or curve that breaks a bound the kernels rely on. Other tensors may hold any bytes. */
export function checkTensorBytes(tensor: Tensor, bytes: Uint8Array): void {
  if (tensor.type !== "vector" && tensor.type !== "curve") return;
  const numbers = new Int32Array(Uint8Array.from(bytes).buffer);
  const bad =
    tensor.type === "vector"
      ? numbers.indexOf(-(2 ** 31))
      : numbers.findIndex(
          (point, k) => Math.abs(point) > 2 ** 24 || Math.abs(point - (numbers[k - 1] ?? point)) >= 2 ** 19,
        );
  if (bad >= 0)
    throw new TallystickError("bad-model", `element ${bad} of ${tensor.name} is out of a ${tensor.type}'s bounds`);
}
