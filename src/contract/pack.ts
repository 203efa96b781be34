import { equalBytes } from "@noble/curves/utils.js";
import { Packr } from "msgpackr";
import { type ErrorCode, messageOf, TallystickError } from "./errors.ts";
import { checkLocal } from "./local-limits.ts";
import { checkDepth, survey } from "./survey.ts";

/** What canonical MessagePack can hold. Numbers are safe integers and strings are ASCII; free text travels as bytes. */
export type Packable = null | boolean | number | string | Uint8Array | Packable[] | { [key: string]: Packable };

const packr = new Packr({ useRecords: false, variableMapSize: true, mapsAsObjects: false, int64AsType: "number" });

/** The one encoding of a value. */
export function pack(value: Packable): Uint8Array {
  // The copy matters: msgpackr returns a view of a buffer that it reuses.
  return new Uint8Array(packr.pack(canonical(value, 0)));
}

/** Decodes bytes that `pack` could have made, and refuses all others. */
export function unpack(bytes: Uint8Array, what: string, code: ErrorCode): Packable {
  try {
    const { values, containers } = survey(bytes);
    checkLocal(`the values in ${what}`, values, "packValues");
    checkLocal(`the maps, arrays and bins in ${what}`, containers, "packContainers");
    const value = plain(packr.unpack(bytes));
    if (!equalBytes(pack(value), bytes)) throw new Error("a shorter or better ordered encoding exists");
    return value;
  } catch (error) {
    if (error instanceof TallystickError) throw error;
    throw new TallystickError(code, `${what} is not canonical MessagePack: ${messageOf(error).slice(0, 100)}`);
  }
}

/** Sorts maps, and widens large integers, which msgpackr would write as floats. */
function canonical(value: Packable, depth: number): unknown {
  if (value === null || typeof value === "boolean" || value instanceof Uint8Array) return value;
  if (typeof value === "number") {
    if (!Number.isSafeInteger(value)) throw new Error(`${value} is not an integer below 2^53`);
    return value >= 2 ** 32 || value < -(2 ** 31) ? BigInt(value) : value + 0;
  }
  if (typeof value === "string") {
    if (!/^[ -~]*$/.test(value)) throw new Error("a string is not printable ASCII");
    return value;
  }
  checkDepth(depth);
  if (Array.isArray(value)) return value.map((item) => canonical(item, depth + 1));
  const keys = Object.keys(value).sort();
  return new Map(keys.map((key) => [canonical(key, depth), canonical(value[key], depth + 1)]));
}

/** Turns maps into objects. */
function plain(value: unknown): Packable {
  if (!(value instanceof Map || Array.isArray(value))) return value as Packable;
  if (Array.isArray(value)) return value.map(plain);
  if ([...value.keys()].some((key) => typeof key !== "string")) throw new Error("a key is not a string");
  return Object.fromEntries([...value].map(([key, item]) => [key, plain(item)]));
}
