import { availableParallelism } from "node:os";
import type { Modules } from "../audit/model.ts";
import { TallystickError } from "../contract/errors.ts";
import type { Program } from "../contract/program.ts";
import { totalBytes } from "../contract/tensor.ts";
import type { Arithmetic, Backend, BackendChoice } from "../engine/backend.ts";
import { passSelfTest } from "../engine/self-test.ts";
import { cpuBackend } from "./cpu.ts";
import { cudaBackend } from "./cuda.ts";
import { openText } from "./text.ts";
import { wasm } from "./wasm.ts";

export interface BackendOptions {
  arithmetic: Arithmetic;
  threads?: number;
}

export const MODULES: Modules = { sealReference: () => wasm.sealReference(), openText };

/** Past this, more threads only compete for the same memory bandwidth. */
const MOST_DEFAULT_THREADS = 16;

/** Best first. */
const BACKENDS = {
  cuda: cudaBackend,
  cpu: (options: Required<BackendOptions>): Promise<Backend> =>
    cpuBackend({ ...options, instructionSet: process.env.TALLYSTICK_INSTRUCTION_SET || undefined }),
  wasm: (options: Required<BackendOptions>): Promise<Backend> => wasm.backend(options),
};

export const BACKEND_NAMES = Object.keys(BACKENDS) as (keyof typeof BACKENDS)[];

function withThreads({ arithmetic, threads }: BackendOptions): Required<BackendOptions> {
  return { arithmetic, threads: threads ?? Math.min(availableParallelism(), MOST_DEFAULT_THREADS) };
}

/** Not yet tested. */
function findBackend(name: keyof typeof BACKENDS, options: BackendOptions): Promise<Backend> {
  return BACKENDS[name](withThreads(options));
}

/** Lets a command report a back end that is asked for and missing, before any download. */
export async function checkChoice(choice: BackendChoice, options: BackendOptions): Promise<void> {
  if (choice !== "auto") await findBackend(choice, options);
}

type Notify = (message: string) => void;

/** A back end that has passed its known-answer test and can hold `program`. Only `auto` falls back, and it says why. */
export async function startBackend(
  choice: BackendChoice,
  options: BackendOptions,
  notify: Notify,
  program?: Program,
): Promise<Backend> {
  if (choice !== "auto") return passSelfTest(checkRoom(await findBackend(choice, options), program), notify);
  const attempt = (name: BackendChoice, explain: (error: TallystickError) => void): Promise<Backend | undefined> =>
    startBackend(name, options, notify, program).catch((error) => {
      if (!(error instanceof TallystickError)) throw error;
      return void explain(error);
    });
  return (
    (await attempt("cuda", ({ code, message }) => {
      // Most machines have no GPU, which needs no remark.
      if (code !== "backend-unavailable") notify(`Not using the GPU, which changes no result: ${message}`);
    })) ??
    (await attempt("cpu", ({ message }) => {
      notify(`Using the slower wasm back end, which gives the same results: ${message}`);
    })) ??
    startBackend("wasm", options, notify, program)
  );
}

/** For a batch's values and the first KV pages. */
const WORKING_BYTES = 2 ** 29;

function checkRoom(backend: Backend, program?: Program): Backend {
  const { name, detail, freeBytes = Number.POSITIVE_INFINITY } = backend;
  const need = program ? totalBytes(program.tensors) + WORKING_BYTES : 0;
  if (need <= freeBytes) return backend;
  const [needed, free] = [need, freeBytes].map((bytes) => (bytes / 2 ** 30).toFixed(1));
  throw new TallystickError(
    "out-of-memory",
    `the model needs ${needed} GiB on the ${name} back end (${detail}), and ${free} GiB are free`,
  );
}

export function startReference(first: Backend, threads?: number): Promise<Backend> {
  return wasm.startReference(first, withThreads({ arithmetic: "direct", threads }).threads);
}

/** A back end that is named is traced even if it fails its self-test, since a trace is there to find the fault. */
export function startTraced(
  choice: BackendChoice,
  options: BackendOptions,
  notify: Notify,
  program: Program,
): Promise<Backend> {
  return startBackend(choice, options, notify, program).catch((error) => {
    if (choice === "auto" || error.code !== "backend-fault") throw error;
    notify(`Tracing it all the same: ${error.message}`);
    return findBackend(choice, options);
  });
}
