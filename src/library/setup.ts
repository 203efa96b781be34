// The options that every call takes.

import { resolve } from "node:path";
import * as v from "valibot";
import { TallystickError } from "../contract/errors.ts";
import { conform, integer } from "../contract/schema.ts";
import { ARITHMETICS, type Arithmetic, BACKEND_CHOICES, type BackendChoice, MOST_THREADS } from "../engine/backend.ts";
import { defaultHome } from "../host/home.ts";
import { ModelStore } from "../host/models.ts";

export interface Options {
  /** The folder for keys, models and the ledger. The default is TALLYSTICK_HOME, or the platform's data folder. */
  home?: string;
  offline?: boolean;
  /** These three never change a result. */
  backend?: BackendChoice;
  arithmetic?: Arithmetic;
  threads?: number;
  /** How a checkpoint is converted: "q8", the default, or "q4". */
  recipe?: string;
  /** The call then rejects with the signal's reason. */
  signal?: AbortSignal;
  onProgress?(task: string, done: number, total: number): void;
  /** Gets remarks, such as that a key was created. Nothing is printed. */
  onNotice?(message: string): void;
}

const computeSchema = v.object({
  backend: v.optional(v.picklist(BACKEND_CHOICES), "auto"),
  arithmetic: v.optional(v.picklist(ARITHMETICS), "direct"),
  threads: v.optional(integer(1, MOST_THREADS)),
  recipe: v.optional(v.string(), "q8"),
});

/** Options, with their defaults. */
export interface Setup extends v.InferOutput<typeof computeSchema> {
  home: string;
  offline?: boolean;
  signal?: AbortSignal;
  notify(message: string): void;
  /** Every long task reports here, so this is also where one that is aborted ends. */
  progress(task: string, done: number, total: number): void;
}

export function setUp(options: Options): Setup {
  const { home, offline, signal, onProgress, onNotice } = options;
  return {
    ...conform(computeSchema, options, "the options", "bad-input"),
    home: home === undefined ? defaultHome() : resolve(home),
    offline,
    signal,
    notify: (message) => onNotice?.(message),
    progress(task, done, total) {
      if (signal?.aborted) throw new TallystickError("aborted", `${task} was aborted`);
      onProgress?.(task, done, total);
    },
  };
}

/** However an abort surfaces inside `action`, the caller gets the signal's reason. */
export async function abortable<Result>({ signal }: Options, action: () => Promise<Result>): Promise<Result> {
  signal?.throwIfAborted();
  return action().catch((error) => {
    signal?.throwIfAborted();
    throw error;
  });
}

export function openStore({ home, offline, progress, notify }: Setup, maxDownloadBytes?: number): ModelStore {
  return new ModelStore({ home, offline, maxDownloadBytes, progress, notify });
}
