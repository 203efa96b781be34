import * as v from "valibot";
import { LIMITS } from "./limits.ts";
import { exponentSchema, integer, nameSchema } from "./schema.ts";

const name = nameSchema;
const positiveDigits = integer(1, 2 ** 31 - 1);
const constantSchema = v.strictObject({ digits: positiveDigits, exponent: exponentSchema });

function step<const Op extends string, Fields extends v.ObjectEntries>(op: Op, inputs: number, fields: Fields) {
  return v.strictObject({
    op: v.literal(op),
    name,
    layer: v.nullable(integer(0, LIMITS.layers - 1)),
    inputs: v.pipe(v.array(name), v.length(inputs)),
    ...fields,
  });
}

export const stepSchema = v.variant("op", [
  step("embed", 0, { matrix: name }),
  step("constant", 0, { vector: name }),
  step("linear", 1, { matrix: name }),
  step("slice", 1, { start: integer(0, LIMITS.rowWidth), width: integer(1, LIMITS.rowWidth) }),
  step("add", 2, {}),
  step("scale", 1, { factor: constantSchema }),
  step("norm", 1, { part: integer(1, LIMITS.rowWidth), epsilon: constantSchema, gain: v.nullable(name) }),
  step("rope", 1, { frequencies: name }),
  step("gate", 2, { curve: name }),
  step("store", 2, { headWidth: integer(1, LIMITS.headWidth) }),
  step("attention", 1, { cache: name, window: integer(1, LIMITS.positions) }),
  step("logits", 1, { cap: v.nullable(v.strictObject({ curve: name, factor: positiveDigits })) }),
]);

export const OPERATIONS = stepSchema.options.map((option) => option.entries.op.literal);

export type Constant = v.InferOutput<typeof constantSchema>;
export type Step = v.InferOutput<typeof stepSchema>;
export type Operation = Step["op"];
