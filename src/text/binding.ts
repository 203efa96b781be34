import { initSync, listenForPanics, restart, Tokenizer } from "../../wasm/text/pkg/tallystick_text.js";
import { type ErrorCode, messageOf, TallystickError } from "../contract/errors.ts";

export { render } from "../../wasm/text/pkg/tallystick_text.js";

// One WebAssembly instance serves every caller. A trap leaves its heap in an unknown state, so it is then replaced.
let started: Promise<void> | undefined;
let instanceNumber = 0;
let panic: string | undefined;

/** Compiles the module, once. `read` supplies the bytes of tallystick_text_bg.wasm. */
export function startBinding(read: () => Promise<BufferSource>): Promise<void> {
  started ??= start(read).catch((error: unknown) => {
    started = undefined;
    throw new TallystickError("backend-unavailable", `the text module cannot start: ${messageOf(error)}`);
  });
  return started;
}

async function start(read: () => Promise<BufferSource>): Promise<void> {
  // The asynchronous initialiser would make Node load its whole HTTP client.
  initSync({ module: await WebAssembly.compile(await read()) });
  listen();
}

function listen(): void {
  panic = undefined;
  listenForPanics({
    panicked(message: string): void {
      panic = message;
    },
  });
}

/** Runs calls into the module, and turns its refusals and traps into errors that name `what`. */
export function guarded<Result>(what: string, call: () => Result): Result {
  try {
    return call();
  } catch (error) {
    if (typeof error === "string") {
      const space = error.indexOf(" ");
      throw new TallystickError(error.slice(0, space) as ErrorCode, error.slice(space + 1));
    }
    const failure = explainTrap(what, error);
    restart();
    instanceNumber++;
    listen();
    throw failure;
  }
}

/** A failed allocation aborts without a panic. Any other silent trap is one of the two stacks running out. */
function explainTrap(what: string, trap: unknown): unknown {
  const fail = (code: ErrorCode, fault: string): Error =>
    new TallystickError(code, `${what} ${fault}`, { cause: trap });
  const message = messageOf(trap);
  if (panic === undefined ? message.includes("unreachable") : panic === "capacity overflow") {
    return fail("out-of-memory", "ran out of WebAssembly memory");
  }
  if (panic !== undefined) return fail("bad-model", `crashed: ${panic}`);
  if (trap instanceof WebAssembly.RuntimeError || /call stack|recursion/.test(message)) {
    return fail("local-limit", `ran out of stack (${message})`);
  }
  return trap;
}

/** A tokenizer inside the module. It loads itself again when the instance has been replaced. */
export class BoundTokenizer {
  readonly #json: Uint8Array;
  #loaded: { tokenizer: Tokenizer; instanceNumber: number } | undefined;
  #closed = false;

  constructor(json: Uint8Array) {
    this.#json = json;
  }

  use<Result>(call: (tokenizer: Tokenizer) => Result): Result {
    if (this.#closed) throw new Error("the tokenizer is closed");
    return guarded("the tokenizer", () => {
      if (this.#loaded?.instanceNumber !== instanceNumber) {
        this.#loaded = { tokenizer: new Tokenizer(this.#json), instanceNumber };
      }
      return call(this.#loaded.tokenizer);
    });
  }

  close(): void {
    if (this.#loaded?.instanceNumber === instanceNumber) this.#loaded.tokenizer.free();
    this.#loaded = undefined;
    this.#closed = true;
  }
}
