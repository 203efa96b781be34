// Replays receipts in this process. Those that overlap share batches.
import type { Backend } from "../../engine/backend.ts";
import { Refuted, Undecided } from "../../evidence/refusal.ts";
import type { ModelFile } from "../../model/file.ts";
import { loadModel, type Model, type Modules } from "../model.ts";
import type { Replayed } from "./findings.ts";
import { checkPrompt, checkSettings } from "./inputs.ts";
import { type Found, LoadedModels, type Shelf } from "./models.ts";
import { oneAtATime } from "./pacing.ts";
import { replay } from "./replay.ts";
import type { Receipt, Replayer } from "./verifier.ts";

export interface LocalOptions {
  shelf: Shelf;
  modules: Modules;
  signal?: AbortSignal;
  /** Called for each model, once a receipt needs it. */
  backend(file: ModelFile): Promise<Backend>;
  /** Kernels of the reference, other than those of `first`, to confirm what `first` found. */
  reference(first: Backend): Promise<Backend>;
}

export class LocalReplayer implements Replayer {
  readonly #options: LocalOptions;
  readonly #models: LoadedModels;
  readonly #confirming = oneAtATime();
  #started = 0;

  constructor(options: LocalOptions) {
    this.#options = options;
    this.#models = new LoadedModels(options.shelf, async (file) =>
      loadModel(file, await options.backend(file), options.modules),
    );
  }

  replay(receipt: Receipt): Promise<Replayed> {
    this.#started++;
    return this.#models.use(receipt.statement, (model, found) => this.#replay(model, found, receipt));
  }

  close(): Promise<void> {
    return this.#models.close();
  }

  async #replay(model: Model, { file, origin }: Found, receipt: Receipt): Promise<Replayed> {
    const { statement, transcript, request, watcher } = receipt;
    this.#options.signal?.throwIfAborted();
    const startedMs = performance.now();
    watcher?.reach("settings");
    checkSettings(model, request, transcript.inputs);
    watcher?.reach("prompt");
    checkPrompt(model, request, transcript.inputs, statement);
    watcher?.reach("logits");
    const checksMs = performance.now() - startedMs;
    // A receipt on its own has nobody to leave its pages to.
    const scope = this.#started > 1 ? "audit" : undefined;
    const options = {
      scope,
      watcher,
      signal: this.#options.signal,
      topLogprobs: receipt.needsLogprobs ? request.topLogprobs : undefined,
    };
    const { computeMs, ...replayed } = await replay(model, statement, transcript, options).catch((error) => {
      if (!(error instanceof Refuted)) throw error;
      return this.#confirming(() => this.#confirm(error, model.backend, file, receipt));
    });
    return { ...replayed, origin, backend: model.backend.name, replayMs: checksMs + computeMs };
  }

  /** Only the reference can refute, alone and on weights that it has read and hashed anew. */
  async #confirm(
    found: Refuted,
    first: Backend,
    file: ModelFile,
    { statement, transcript, watcher }: Receipt,
  ): Promise<never> {
    const reference = await loadModel(file, await this.#options.reference(first), this.#options.modules);
    await replay(reference, statement, transcript, { signal: this.#options.signal, watcher }).finally(() =>
      reference.close(),
    );
    const fault = `the ${first.name} back end here (${first.detail}) is faulty: it found that ${found.message}`;
    throw new Undecided("verifier-fault", `${fault}, and the reference agrees with the receipt`);
  }
}
