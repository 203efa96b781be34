import { messageOf, TallystickError } from "../../contract/errors.ts";
import { ALIGNMENT, Heap } from "./heap.ts";
import { type Compiled, type Exports, instantiate, MEMORY_PAGE_BYTES, MEMORY_PAGES } from "./module.ts";
import { ScriptRunner, type Seat } from "./script.ts";
import type { WorkerMessage } from "./worker.ts";

/** A thread that runs `serveScripts`. */
export interface Worker {
  post(message: WorkerMessage): void;
  /** Whether the worker keeps the process alive. It starts out not doing so. */
  keepAlive(alive: boolean): void;
  /** Must also stop a worker that is in `Atomics.wait`. */
  terminate(): void;
}

/** Starts a worker. `onFailure` is for an uncaught error or an exit. */
export type Spawn = (onReply: () => void, onFailure: (error: unknown) => void) => Worker;

/** No kernel recurses, and the deepest takes under 16 KiB. */
const STACK_BYTES = 64 * 1024;

/** A memory and the threads that work on it. It serves one machine at a time. */
export class Crew {
  readonly threads: number;
  readonly exports: Exports;
  readonly #memory: WebAssembly.Memory;
  readonly #heapStart: number;
  readonly #runner: ScriptRunner;
  readonly #workers: Worker[] = [];
  #pending: { replies: number; resolve(): void; reject(error: Error): void } | undefined;
  #failure: TallystickError | undefined;

  /** Without `spawn`, everything runs on the calling thread. */
  constructor(compiled: Compiled, threads: number, spawn?: Spawn) {
    const { module, ownPages } = compiled;
    const memory = createMemory(compiled);
    this.threads = threads;
    this.#memory = memory;
    this.exports = instantiate(module, memory);

    const seatBytes = STACK_BYTES + ALIGNMENT + this.exports.scratch_bytes();
    const seats = new Heap(memory, ownPages * MEMORY_PAGE_BYTES).allocate(threads * seatBytes, `${threads} threads`);
    this.#heapStart = seats.address + seats.bytes;
    const seat = (thread: number): Seat => {
      const work = seats.address + thread * seatBytes + STACK_BYTES;
      return { thread, work, scratch: work + ALIGNMENT };
    };
    // The calling thread works only while the workers rest, so it can borrow a seat.
    this.#runner = new ScriptRunner(this.exports, memory, seat(0));
    try {
      for (let thread = 0; spawn && thread < threads; thread++) {
        const worker = spawn(
          () => this.#onReply(),
          (error) => this.#fail(error),
        );
        this.#workers.push(worker);
        worker.post({ module, memory, seat: seat(thread), stackTop: seat(thread).work });
      }
    } catch (error) {
      this.dismiss();
      throw new TallystickError("backend-unavailable", `the wasm back end cannot start a thread: ${messageOf(error)}`);
    }
  }

  get busy(): boolean {
    return this.#pending !== undefined;
  }

  get ready(): boolean {
    return !this.#failure && !this.busy;
  }

  get memoryBytes(): number {
    return this.#memory.buffer.byteLength;
  }

  /** All the memory that the threads leave free. It takes the place of any earlier heap. */
  newHeap(): Heap {
    return new Heap(this.#memory, this.#heapStart);
  }

  /** Runs a script on the calling thread. */
  runHere(script: number): void {
    if (this.#failure) throw this.#failure;
    try {
      this.#runner.run(script);
    } catch (error) {
      throw this.#fail(error);
    }
  }

  /** Settles once every worker has left the script, or as soon as one fails. */
  async run(script: number): Promise<void> {
    if (this.#failure) throw this.#failure;
    if (this.#workers.length === 0) return this.runHere(script);
    try {
      await new Promise<void>((resolve, reject) => {
        this.#pending = { replies: 0, resolve, reject };
        for (const worker of this.#workers) {
          worker.keepAlive(true);
          worker.post(script);
        }
      });
    } finally {
      this.#pending = undefined;
      for (const worker of this.#workers) worker.keepAlive(false);
    }
  }

  dismiss(): void {
    this.#fail("it was closed");
  }

  #onReply(): void {
    if (this.#pending && ++this.#pending.replies === this.threads) this.#pending.resolve();
  }

  /** The others would wait for ever for the items of a thread that failed, so all of them go. */
  #fail(cause: unknown): TallystickError {
    this.#failure ??= new TallystickError("backend-fault", `the wasm back end stopped: ${messageOf(cause)}`, { cause });
    for (const worker of this.#workers.splice(0)) worker.terminate();
    this.#pending?.reject(this.#failure);
    return this.#failure;
  }
}

function createMemory({ ownPages, shared }: Compiled): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory({ initial: ownPages, maximum: MEMORY_PAGES, shared });
  } catch (cause) {
    const message = `the wasm back end cannot reserve addresses for 4096 MiB: ${messageOf(cause)}`;
    throw new TallystickError("out-of-memory", message, { cause });
  }
}

/** A memory never shrinks, so one that grew past this is dropped along with its workers. */
const LARGEST_IDLE_BYTES = 256 * 2 ** 20;
const MOST_IDLE_CREWS = 2;

/** Keeps the crews of closed machines, since starting workers takes far longer than running a small program. */
export class CrewPool {
  readonly threads: number;
  readonly #create: () => Crew;
  #idle: Crew[] = [];

  /** `compiled` is for shared memory if there are `workers`, and for unshared memory if not. */
  constructor(compiled: Compiled, workers?: { threads: number; spawn: Spawn }) {
    this.threads = workers?.threads ?? 1;
    this.#create = () => new Crew(compiled, this.threads, workers?.spawn);
  }

  take(): Crew {
    this.#idle = this.#idle.filter((crew) => crew.ready);
    return this.#idle.pop() ?? this.#create();
  }

  giveBack(crew: Crew): void {
    const keep = crew.ready && crew.memoryBytes <= LARGEST_IDLE_BYTES && this.#idle.length < MOST_IDLE_CREWS;
    if (keep) this.#idle.push(crew);
    else crew.dismiss();
  }
}
