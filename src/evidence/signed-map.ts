import * as v from "valibot";
import { TallystickError } from "../contract/errors.ts";
import { type Packable, unpack } from "../contract/pack.ts";
import { bytes, conform, nameSchema } from "../contract/schema.ts";
import { Refuted, Undecided } from "./refusal.ts";

/** Valibot passes over names such as `constructor`, which would hide a critical entry. A dot rules them all out. */
export const extensionsSchema = v.pipe(
  v.custom<object>(
    (map) => isMap(map) && Object.keys(map).every((name) => name.includes(".")),
    "not a map of dotted names",
  ),
  v.record(nameSchema, v.strictObject({ critical: v.boolean(), data: bytes() })),
);

function isMap(value: unknown): value is object {
  return Object.getPrototypeOf(value ?? 0) === Object.prototype;
}

export type Extensions = v.InferOutput<typeof extensionsSchema>;

/** Runs a reader over content that a signature covers, so that what it refuses is the signer's fault. */
export function readSigned<Result>(code: Refuted["code"], read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    const isFault = error instanceof TallystickError && (error.code === "bad-input" || error.code === "limit");
    throw isFault ? new Refuted(code, "signer", error.message) : error;
  }
}

/** `checkVersion` sees the map before the schema does, since a later release may have other fields. */
export function decodeSignedMap<Output extends Packable>(
  schema: v.GenericSchema<unknown, Output>,
  encoded: Uint8Array,
  what: string,
  checkVersion?: (fields: Record<string, unknown>) => void,
): Output {
  return readSigned("format", () => {
    const data = unpack(encoded, what, "bad-input");
    checkVersion?.(Object(data));
    return conform(schema, data, what, "bad-input");
  });
}

/** This release knows no extension. */
export function refuseCritical(extensions: Extensions, what: string): void {
  const critical = Object.keys(extensions).find((name) => extensions[name].critical);
  if (critical === undefined) return;
  throw new Undecided(
    "newer-format",
    `${what} has the critical extension ${critical}, which this release does not know`,
  );
}
