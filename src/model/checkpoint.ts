import { decodeFile } from "../contract/decode.ts";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { type Json, JsonNumber, parseJson } from "../contract/json.ts";
import { LIMITS } from "../contract/limits.ts";
import type { ByteSource } from "./file.ts";

/** A Hugging Face checkpoint: a flat folder of files, wherever it is. */
export interface Checkpoint {
  /** For messages only. */
  readonly name: string;
  /** Undefined if there is no such file. A remote checkpoint fetches a file when it is first read. */
  open(file: string): Promise<ByteSource | undefined>;
}

/** A JSON object, with its numbers as doubles. */
export type Settings = Record<string, unknown>;

export function describeFile(checkpoint: Checkpoint, file: string): string {
  return `${checkpoint.name}/${file}`;
}

export function missingFile(checkpoint: Checkpoint, file: string): TallystickError {
  return new TallystickError(
    "bad-model",
    `${checkpoint.name} has no ${file}; get that file from the model's publisher`,
  );
}

export function refusePointer(head: Uint8Array, what: string): void {
  if (String.fromCharCode(...head.subarray(0, 23)) !== "version https://git-lfs") return;
  throw new TallystickError("bad-model", `${what} is a Git LFS pointer, not the file itself; run "git lfs pull"`);
}

export async function readTextFile(checkpoint: Checkpoint, file: string): Promise<string | undefined> {
  const source = await checkpoint.open(file);
  if (!source) return undefined;
  const what = describeFile(checkpoint, file);
  checkLimit(`the bytes in ${what}`, source.size, LIMITS.tokenizerBytes);
  const bytes = await source.read(0, source.size);
  refusePointer(bytes, what);
  return blameModel(() => decodeFile(bytes, what));
}

export async function readSettings(checkpoint: Checkpoint, file: string): Promise<Settings | undefined> {
  const text = await readTextFile(checkpoint, file);
  return text === undefined ? undefined : parseSettings(text, describeFile(checkpoint, file));
}

export function parseSettings(text: string, what: string): Settings {
  const json = blameModel(() => parseJson(text, what));
  if (!(json instanceof Map)) throw new TallystickError("bad-model", `${what} does not hold a JSON object`);
  return plain(json, what) as Settings;
}

function plain(json: Json, what: string): unknown {
  if (Array.isArray(json)) return json.map((item) => plain(item, what));
  if (json instanceof Map) return Object.fromEntries([...json].map(([key, item]) => [key, plain(item, what)]));
  if (!(json instanceof JsonNumber)) return json;
  const number = Number(json.text);
  if (!Number.isFinite(number)) throw new TallystickError("bad-model", `${what} holds a number too large for a double`);
  return number;
}

/** The shared parsers speak of a caller's input; here the fault is the model's. */
export function blameModel<Result>(parse: () => Result): Result {
  try {
    return parse();
  } catch (cause) {
    if (!(cause instanceof TallystickError) || cause.code === "local-limit") throw cause;
    throw new TallystickError("bad-model", cause.message, { cause });
  }
}
