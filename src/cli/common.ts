import { buffer } from "node:stream/consumers";
import { loadModel, type Model } from "../audit/model.ts";
import { decodeFile } from "../contract/decode.ts";
import { type Json, parseJson } from "../contract/json.ts";
import type { Arithmetic } from "../engine/backend.ts";
import { type BackendChoice, checkChoice, MODULES, startBackend } from "../host/backends.ts";
import { readText } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { DEFAULT_MODEL, ModelStore } from "../host/models.ts";
import { openModelFile } from "../host/shelf.ts";
import { notify, showProgress } from "./terminal.ts";

/** The flags that every command takes. */
export interface CommonOptions {
  json?: boolean;
  offline?: boolean;
  backend: BackendChoice;
  arithmetic: Arithmetic;
  threads?: number;
  recipe: string;
}

export function openStore({ offline }: CommonOptions, maxDownloadBytes?: number): ModelStore {
  return new ModelStore({ home: defaultHome(), offline, maxDownloadBytes, progress: showProgress, notify });
}

export async function openModel(options: CommonOptions & { model?: string }): Promise<Model> {
  await checkChoice(options.backend, options);
  const { path } = await openStore(options).resolve(options.model ?? DEFAULT_MODEL, options.recipe);
  const file = await openModelFile(path);
  return loadModel(file, await startBackend(options.backend, options, notify, file.program), MODULES);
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

/** To a microsecond, which keeps JSON short. */
export function roundMs(durationMs: number): number {
  return Math.round(1000 * durationMs) / 1000;
}
