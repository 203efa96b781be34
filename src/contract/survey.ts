// A walk over MessagePack's headers that builds nothing. msgpackr builds all that it is given, and its extensions
// include references, with which a few hundred bytes stand for billions of values.
import { LIMITS } from "./limits.ts";

type Kind = "scalar" | "string" | "bin" | "array" | "map";

/** From 0xc0 on: each type that is allowed, and how many bytes follow with its value or its length. */
const LONG_FORMS = new Map<number, [Kind, number]>([
  ...forms(0xc0, "scalar", [0]),
  ...forms(0xc2, "scalar", [0, 0]),
  ...forms(0xc4, "bin", [1, 2, 4]),
  ...forms(0xcc, "scalar", [1, 2, 4, 8, 1, 2, 4, 8]),
  ...forms(0xd9, "string", [1, 2, 4]),
  ...forms(0xdc, "array", [2, 4]),
  ...forms(0xde, "map", [2, 4]),
]);

function forms(first: number, kind: Kind, widths: number[]): [number, [Kind, number]][] {
  return widths.map((width, at) => [first + at, [kind, width]]);
}

export function checkDepth(depth: number): void {
  if (depth >= LIMITS.packDepth) throw new Error(`nesting is past the limit of ${LIMITS.packDepth}`);
}

/** Throws unless the bytes are exactly one value of the allowed types. A bin counts as a container. */
export function survey(bytes: Uint8Array): { values: number; containers: number } {
  let [at, values, containers] = [0, 0, 0];
  const skip = (length: number): void => {
    at += length;
    if (at > bytes.length) throw new Error("it is cut short");
  };
  const header = (type: number): [Kind, length: number] => {
    if (type < 0xa0) return [type < 0x90 ? "map" : "array", type % 16];
    if (type < 0xc0) return ["string", type % 32];
    const [kind, width = 0] = LONG_FORMS.get(type) ?? [];
    if (!kind) throw new Error(`byte ${at - 1} begins a float, an extension or nothing known`);
    let length = 0;
    for (let byte = 0; byte < width; byte++) length = 256 * length + bytes[at + byte];
    skip(width);
    return [kind, length];
  };
  const walk = (depth: number): void => {
    skip(1);
    values++;
    const type = bytes[at - 1];
    if (type < 0x80 || type >= 0xe0) return;
    const [kind, length] = header(type);
    if (kind === "scalar") return;
    if (kind !== "string") containers++;
    if (kind === "string" || kind === "bin") {
      skip(length);
      return;
    }
    checkDepth(depth);
    for (let left = kind === "map" ? 2 * length : length; left > 0; left--) walk(depth + 1);
  };
  walk(0);
  if (at < bytes.length) throw new Error(`more follows its end at byte ${at}`);
  return { values, containers };
}
