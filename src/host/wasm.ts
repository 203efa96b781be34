import { readFile } from "node:fs/promises";
import { Worker } from "node:worker_threads";
import type { Spawn } from "../engine/wasm/crew.ts";
import { WasmHost } from "../engine/wasm/host.ts";

const MODULE_URL = new URL("../../wasm/reference/pkg/reference_bg.wasm", import.meta.url);
const WORKER_URL = new URL("../../dist/host/wasm-worker.js", import.meta.url);

const spawnWorker: Spawn = (onReply, onFailure) => {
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

export const wasm = new WasmHost(() => readFile(MODULE_URL), spawnWorker);
