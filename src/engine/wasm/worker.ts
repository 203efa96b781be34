import { instantiate } from "./module.ts";
import { ScriptRunner, type Seat } from "./script.ts";

/** A worker's first message. */
export interface Welcome {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  seat: Seat;
  stackTop: number;
}

/** Each later message is a script's address. */
export type WorkerMessage = Welcome | number;

/**
 * The whole of a worker: its host passes each message to the handler returned, and `reply` answers each script.
 * A trap is left uncaught, for the host to report as the worker's failure.
 */
export function serveScripts(reply: () => void): (message: WorkerMessage) => void {
  let runner: ScriptRunner;
  return (message) => {
    if (typeof message === "number") {
      runner.run(message);
      reply();
    } else {
      const exports = instantiate(message.module, message.memory);
      exports.__stack_pointer.value = message.stackTop;
      runner = new ScriptRunner(exports, message.memory, message.seat);
    }
  };
}
