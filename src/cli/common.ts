import { buffer } from "node:stream/consumers";
import { decodeFile } from "../contract/decode.ts";
import { type Json, parseJson } from "../contract/json.ts";
import { readText } from "../host/files.ts";
import type { Options } from "../library/setup.ts";

/** The flags that every command takes, with the terminal's `onNotice` and `onProgress`. */
export interface CommonOptions extends Options {
  json?: boolean;
}

export function nameOfInput(path: string): string {
  return path === "-" ? "standard input" : path;
}

export async function readInput(path: string): Promise<string> {
  return path === "-" ? decodeFile(await buffer(process.stdin), nameOfInput(path)) : readText(path);
}

export async function readJsonInput(path: string): Promise<Json> {
  return parseJson(await readInput(path), nameOfInput(path));
}
