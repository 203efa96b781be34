// Decides which turns run now, and which wait.
import { freemem } from "node:os";
import type { Prepared } from "../audit/turn.ts";
import { totalBytes } from "../contract/tensor.ts";
import { cacheBytes } from "../engine/pages.ts";
import type { SigningModel } from "./model.ts";

/** Lets turns in, in order of arrival, while there is room for them and for the KV pages that they may come to need. */
export class Gate {
  running = 0;
  readonly #model: SigningModel;
  readonly #mostRunning: number;
  readonly #mostBytes: number;
  readonly #waiting = new Set<{ bytes: number; enter(): void }>();
  #bytes = 0;

  /** By default, KV pages may take half of the memory that is free now. */
  constructor(model: SigningModel, mostRunning: number, mostBytes?: number) {
    const { backend } = model.loaded;
    const free =
      backend.freeBytes === undefined
        ? Math.min(process.availableMemory?.() ?? freemem(), backend.residentBytes ?? Number.POSITIVE_INFINITY)
        : backend.freeBytes - totalBytes(model.file.program.tensors);
    this.#model = model;
    this.#mostRunning = mostRunning;
    this.#mostBytes = mostBytes ?? free / 2;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** How many more could start now, memory aside. */
  get room(): number {
    return this.waiting > 0 ? 0 : this.#mostRunning - this.running;
  }

  /** If `signal` fires while it waits, it rejects, and the turn never starts. */
  async pass<Result>(
    { inputs: { prompt, settings } }: Prepared,
    run: () => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    signal?.throwIfAborted();
    const bytes = cacheBytes(this.#model.file.program, Math.min(prompt.length + settings.maxTokens, settings.context));
    await new Promise<void>((resolve, reject) => {
      const giveUp = (): void => {
        this.#waiting.delete(waiter);
        reject(signal?.reason);
        // Not at once: others may be giving up on the same signal.
        queueMicrotask(() => this.#admit());
      };
      const enter = (): void => {
        signal?.removeEventListener("abort", giveUp);
        resolve();
      };
      const waiter = { bytes, enter };
      signal?.addEventListener("abort", giveUp);
      this.#waiting.add(waiter);
      this.#admit();
    });
    try {
      return await run();
    } finally {
      this.running--;
      this.#bytes -= bytes;
      this.#admit();
    }
  }

  /** One turn always runs, however much it may need. */
  #admit(): void {
    for (const waiter of this.#waiting) {
      if (this.running > 0 && (this.running >= this.#mostRunning || this.#bytes + waiter.bytes > this.#mostBytes))
        return;
      this.running++;
      this.#bytes += waiter.bytes;
      this.#waiting.delete(waiter);
      waiter.enter();
    }
  }
}
