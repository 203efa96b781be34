import * as v from "valibot";
import { type ErrorCode, TallystickError } from "./errors.ts";
import { LIMITS } from "./limits.ts";

export function integer(min: number, max: number): v.GenericSchema<number> {
  return v.pipe(v.number(), v.safeInteger(), v.minValue(min), v.maxValue(max));
}

export function bytes(length?: number): v.GenericSchema<Uint8Array> {
  const any: v.GenericSchema<Uint8Array> = v.instance(Uint8Array);
  return length === undefined ? any : v.pipe(any, v.length(length));
}

/** Names are printable ASCII, so that they mean the same to every reader. Free text travels as bytes. */
export const nameSchema = v.pipe(v.string(), v.regex(/^[!-~]+$/), v.maxLength(LIMITS.nameBytes));
export const exponentSchema = integer(-1024, 1023);
export const digestSchema = bytes(32);
/** Hashes, end to end. */
export const hashesSchema = v.pipe(
  bytes(),
  v.check(({ length }) => length % 32 === 0, "not whole hashes"),
);
export const countSchema = integer(0, Number.MAX_SAFE_INTEGER);

/** Checks `data` against `schema`, naming the first field at fault. */
export function conform<Schema extends v.GenericSchema>(
  schema: Schema,
  data: unknown,
  what: string,
  code: ErrorCode,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, data, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = v.getDotPath(issue);
  throw new TallystickError(code, `${what}${path ? `, at ${path}` : ""}: ${issue.message}`);
}
