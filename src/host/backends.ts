import { availableParallelism } from "node:os";
import type { Modules } from "../audit/model.ts";
import { TallystickError } from "../contract/errors.ts";
import type { Arithmetic, Backend } from "../engine/backend.ts";
import { selfTest } from "../engine/self-test.ts";
import { cpuBackend } from "./cpu.ts";
import { openText } from "./text.ts";
import { sealReference, wasmBackend } from "./wasm.ts";

export interface BackendOptions {
  arithmetic: Arithmetic;
  threads?: number;
}

export const MODULES: Modules = { sealReference, openText };

/** Past this, more threads only compete for the same memory bandwidth. */
const MOST_DEFAULT_THREADS = 16;

/** Best first. */
const BACKENDS = {
  cuda: async (): Promise<Backend> => {
    throw new TallystickError("backend-unavailable", "this release has no cuda back end");
  },
  cpu: (options: Required<BackendOptions>): Promise<Backend> =>
    cpuBackend({ ...options, instructionSet: process.env.TALLYSTICK_INSTRUCTION_SET || undefined }),
  wasm: wasmBackend,
};

export type BackendChoice = "auto" | keyof typeof BACKENDS;
export const BACKEND_NAMES = Object.keys(BACKENDS) as (keyof typeof BACKENDS)[];

function withThreads({ arithmetic, threads }: BackendOptions): Required<BackendOptions> {
  return { arithmetic, threads: threads ?? Math.min(availableParallelism(), MOST_DEFAULT_THREADS) };
}

/** Not yet tested. */
export function findBackend(name: keyof typeof BACKENDS, options: BackendOptions): Promise<Backend> {
  return BACKENDS[name](withThreads(options));
}

async function tested(backend: Backend): Promise<Backend> {
  await selfTest(backend);
  return backend;
}

/** A back end that has passed its known-answer test. Only `auto` falls back, and it says why. */
export async function startBackend(
  choice: BackendChoice,
  options: BackendOptions,
  notify: (message: string) => void,
): Promise<Backend> {
  if (choice !== "auto") return tested(await findBackend(choice, options));
  try {
    return await startBackend("cpu", options, notify);
  } catch (error) {
    if (!(error instanceof TallystickError)) throw error;
    notify(`Using the slower wasm back end, which gives the same results: ${error.message}`);
    return startBackend("wasm", options, notify);
  }
}

/** Reference kernels that `first` did not use: the plain ones, if it used the SIMD ones. */
export async function startReference(first: Backend, threads?: number): Promise<Backend> {
  const scalar = first.name === "wasm" && first.arithmetic === "direct";
  return tested(await wasmBackend({ ...withThreads({ arithmetic: "direct", threads }), scalar }));
}
