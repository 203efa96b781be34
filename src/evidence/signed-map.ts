import * as v from "valibot";
import { TallystickError } from "../contract/errors.ts";
import { unpack } from "../contract/pack.ts";
import { bytes, conform, nameSchema } from "../contract/schema.ts";
import { type Blame, Refuted, Undecided } from "./refusal.ts";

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

function blaming(blame: Blame): <Result>(code: Refuted["code"], read: () => Result) => Result {
  return (code, read) => {
    try {
      return read();
    } catch (error) {
      const isFault = error instanceof TallystickError && (error.code === "bad-input" || error.code === "limit");
      throw isFault ? new Refuted(code, blame, error.message) : error;
    }
  };
}

/** Runs a reader over content that a signature covers, so that what it refuses is the signer's fault. */
export const readSigned = blaming("signer");
export const readUnsigned = blaming("file");

type Schema<Output> = v.GenericSchema<unknown, Output>;

/** The versions come before the schema, since a later release may have other fields. */
export function decodeMap<Output>(
  schema: Schema<Output>,
  encoded: Uint8Array,
  what: string,
  versions: Record<string, number> = {},
): Output {
  const data = unpack(encoded, what, "bad-input");
  for (const [name, known] of Object.entries(versions)) {
    const version = Object(data)[name];
    if (typeof version !== "number" || version <= known) continue;
    throw new Undecided("newer-format", `${what} has ${name} version ${version}, and this release knows ${known}`);
  }
  return conform(schema, data, what, "bad-input");
}

export function decodeSignedMap<Output>(...parameters: Parameters<typeof decodeMap<Output>>): Output {
  return readSigned("format", () => decodeMap(...parameters));
}

/** No extension that this release knows is critical. */
export function refuseCritical(extensions: Extensions, what: string): void {
  const critical = Object.keys(extensions).find((name) => extensions[name].critical);
  if (critical === undefined) return;
  throw new Undecided(
    "newer-format",
    `${what} has the critical extension ${critical}, which this release does not know`,
  );
}
