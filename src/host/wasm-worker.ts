import { parentPort } from "node:worker_threads";
import { serveScripts } from "../engine/wasm/worker.ts";

parentPort?.on(
  "message",
  serveScripts(() => parentPort?.postMessage(null)),
);
