import { readFile } from "node:fs/promises";
import { Worker } from "node:worker_threads";
import { messageOf, TallystickError } from "../contract/errors.ts";
import { remember } from "../contract/remember.ts";
import type { Arithmetic, Backend, SealReference } from "../engine/backend.ts";
import { CrewPool, type Spawn } from "../engine/wasm/crew.ts";
import { createWasmBackend } from "../engine/wasm/machine.ts";
import { type Compiled, compileReference } from "../engine/wasm/module.ts";
import { WasmSealReference } from "../engine/wasm/seal.ts";

const MODULE_URL = new URL("../../wasm/reference/pkg/reference_bg.wasm", import.meta.url);
const WORKER_URL = new URL("../../dist/host/wasm-worker.js", import.meta.url);

// Kept for the whole process, so that every back end shares idle workers and V8's optimised code.
const modules = new Map<boolean, Promise<Compiled>>();
const pools = new Map<number, CrewPool>();

/** `scalar` selects the plain reference for `linear` and `attention` too. */
export async function wasmBackend(options: {
  arithmetic: Arithmetic;
  threads: number;
  scalar?: boolean;
}): Promise<Backend> {
  const { arithmetic, threads, scalar } = options;
  if (!Number.isInteger(threads) || threads < 1) throw new RangeError(`${threads} is not a number of threads`);
  const compiled = await loadReference({ shared: true });
  const crews = remember(pools, threads, () => new CrewPool(compiled, { threads, spawn: spawnWorker }));
  return createWasmBackend(crews, arithmetic, scalar);
}

export async function sealReference(): Promise<SealReference> {
  return new WasmSealReference(await loadReference({ shared: false }));
}

export function loadReference({ shared }: { shared: boolean }): Promise<Compiled> {
  return remember(modules, shared, async () => {
    const bytes = await readFile(MODULE_URL).catch((error) => {
      throw new TallystickError("backend-unavailable", `cannot read the WebAssembly reference: ${messageOf(error)}`);
    });
    return compileReference(bytes, shared);
  });
}

export const spawnWorker: Spawn = (onReply, onFailure) => {
  // The parent's flags, such as --input-type, are not for a worker.
  const worker = new Worker(WORKER_URL, { execArgv: [] });
  worker.on("message", onReply).on("messageerror", onFailure).on("error", onFailure);
  worker.on("exit", (code) => onFailure(`a worker exited with code ${code}`));
  worker.unref();
  return {
    post: (message) => worker.postMessage(message),
    keepAlive: (alive) => (alive ? worker.ref() : worker.unref()),
    terminate: () => void worker.terminate(),
  };
};
