import type { TextLimit } from "../contract/decode.ts";
import { type Json, parseJson } from "../contract/json.ts";
import { readText, readTextStream } from "../host/files.ts";
import type { Options } from "../library/setup.ts";

/** The flags that every command takes, with the terminal's `onNotice` and `onProgress`. */
export interface CommonOptions extends Options {
  json?: boolean;
}

export function nameOfInput(path: string): string {
  return path === "-" ? "standard input" : path;
}

export function readInput(path: string, limit: TextLimit = "textBytes"): Promise<string> {
  return path === "-" ? readTextStream(process.stdin, nameOfInput(path), limit) : readText(path, limit);
}

export async function readJsonInput(path: string): Promise<Json> {
  return parseJson(await readInput(path, "smallFileBytes"), nameOfInput(path));
}
