import { type Heap, Space } from "./heap.ts";
import { type Exports, KERNELS, type Kernel } from "./module.ts";

/** A 32-bit word, or a list of them, which is put in memory and passed by its address. */
export type Operand = number | Int32Array | Operand[];

/** Calls of one kernel. Its items are independent, and all are done before the next task starts. */
export interface Task {
  kernel: Kernel;
  items: number;
  /** A guess at one item's time. It only decides how many a thread takes at once. */
  itemNs: number;
  /** At most five. */
  operands: Operand[];
}

// A task's words in memory. A script is a list of tasks that ends with 0.
const TAKEN = 0;
const DONE = 1;
const KERNEL = 2;
const ITEMS = 3;
const GRAIN = 4;
const OPERANDS = 5;

/** A shorter call is not worth sharing. */
const SHORTEST_CALL_NS = 2000;
/** V8 switches to optimised code only between calls, and a thread with a long call keeps the others waiting. */
const LONGEST_CALL_NS = 50_000;
const CALLS_PER_THREAD = 4;

/** Some tens of microseconds: enough for most waits between tasks, since sleeping and waking take as long. */
const SPINS = 10_000;

/** Puts scripts where threads can read them. Each replaces the one before. */
export class ScriptWriter {
  readonly #heap: Heap;
  readonly #space: Space;
  readonly #threads: number;
  #words = new Uint32Array();
  #length = 0;
  /** The words that hold offsets. */
  readonly #links: number[] = [];
  /** The batch's own lists, which many tasks share. */
  readonly #placed = new Map<Int32Array, number>();

  constructor(heap: Heap, threads: number) {
    this.#heap = heap;
    this.#space = new Space(heap, "its list of tasks");
    this.#threads = threads;
  }

  /** Returns the script's address. */
  write(tasks: Task[]): number {
    this.#length = 0;
    this.#links.length = 0;
    const start = this.#place([
      ...tasks.map((task) => [0, 0, KERNELS.indexOf(task.kernel), task.items, this.#grain(task), ...task.operands]),
      0,
    ]);
    this.#placed.clear();
    const address = this.#space.reserve(4 * this.#length);
    for (const link of this.#links) this.#words[link] += address;
    this.#heap.view(Uint32Array, address, this.#length).set(this.#words.subarray(0, this.#length));
    return address + start;
  }

  /** Appends a list, and then the lists in it, and returns its byte offset. It runs for every token, so it allocates little. */
  #place(list: Exclude<Operand, number>): number {
    const start = this.#length;
    this.#length += list.length;
    if (this.#length > this.#words.length) {
      const words = new Uint32Array(2 * this.#length);
      words.set(this.#words);
      this.#words = words;
    }
    if (list instanceof Int32Array) {
      this.#words.set(list, start);
      this.#placed.set(list, 4 * start);
      return 4 * start;
    }
    for (let index = 0; index < list.length; index++) {
      const item = list[index];
      if (typeof item !== "number") this.#links.push(start + index);
      const word =
        typeof item === "number"
          ? item
          : ((item instanceof Int32Array ? this.#placed.get(item) : undefined) ?? this.#place(item));
      this.#words[start + index] = word;
    }
    return 4 * start;
  }

  #grain({ items, itemNs }: Task): number {
    const callNs = Math.min((items * itemNs) / (CALLS_PER_THREAD * this.#threads), LONGEST_CALL_NS);
    return Math.ceil(Math.max(callNs, SHORTEST_CALL_NS) / itemNs);
  }
}

/** A thread's own part of the memory. */
export interface Seat {
  thread: number;
  /** Four words for the kernels' `Work`. */
  work: number;
  scratch: number;
}

/** One thread's part in scripts. It waits only for items that another has taken, never for a thread that is late. */
export class ScriptRunner {
  readonly #kernels: Exports[Kernel][];
  readonly #memory: WebAssembly.Memory;
  readonly #seat: Seat;

  constructor(exports: Exports, memory: WebAssembly.Memory, seat: Seat) {
    this.#kernels = KERNELS.map((kernel) => exports[kernel]);
    this.#memory = memory;
    this.#seat = seat;
  }

  run(script: number): void {
    const words = new Int32Array(this.#memory.buffer);
    const { thread, work, scratch } = this.#seat;
    words.set([thread, scratch], work / 4 + 2);
    // The unsigned shift turns an address above 2 GiB, which reads as negative, into its index.
    for (let entry = script >>> 2; words[entry] !== 0; entry++) {
      this.#help(words, words[entry] >>> 2);
      awaitTask(words, words[entry] >>> 2);
    }
  }

  #help(words: Int32Array, task: number): void {
    const { work } = this.#seat;
    const kernel = this.#kernels[words[task + KERNEL]];
    const items = words[task + ITEMS];
    const grain = words[task + GRAIN];
    const at = task + OPERANDS;
    while (true) {
      const start = Atomics.add(words, task + TAKEN, grain);
      const count = Math.min(grain, items - start);
      if (count <= 0) return;
      words[work >>> 2] = start;
      words[(work >>> 2) + 1] = start + count;
      // A kernel with fewer operands ignores the rest.
      kernel(work, words[at], words[at + 1], words[at + 2], words[at + 3], words[at + 4]);
      if (Atomics.add(words, task + DONE, count) + count === items) Atomics.notify(words, task + DONE);
    }
  }
}

/** A thread that is alone never waits, so this is safe on a main thread and on memory that is not shared. */
function awaitTask(words: Int32Array, task: number): void {
  const items = words[task + ITEMS];
  for (let spins = 0; ; spins++) {
    const done = Atomics.load(words, task + DONE);
    if (done === items) return;
    if (spins >= SPINS) Atomics.wait(words, task + DONE, done);
  }
}
