// The check `model`: finds the weights that a statement names.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { totalBytes } from "../../contract/tensor.ts";
import { Refuted } from "../../evidence/refusal.ts";
import type { Statement } from "../../evidence/statement.ts";
import type { ModelFile } from "../../model/file.ts";
import type { Origin } from "../../model/manifest.ts";
import type { Model } from "../model.ts";
import { oneAtATime } from "./pacing.ts";

/** Where a verifier gets models. A file's label only finds it: loading hashes its bytes. */
export interface Shelf {
  /** `origin` says how to convert a checkpoint that the verifier holds. */
  find(id: Uint8Array, origin: Origin): Promise<ModelFile | undefined>;
  /** The id that this verifier got when it converted the origin itself. */
  converted(origin: Origin): Promise<Uint8Array | undefined>;
  /** Downloads and converts the origin. */
  rebuild(origin: Origin): Promise<ModelFile>;
  /** Hears whether a file that it gave has loaded, and so has the id on its label. */
  loaded?(file: ModelFile, isSound: boolean): void;
}

export interface Found {
  file: ModelFile;
  origin: "confirmed" | "claimed";
}

type Named = Pick<Statement, "model" | "origin">;

export async function findModel(shelf: Shelf, { model: id, origin }: Named): Promise<Found> {
  const checkOrigin = (converted: Uint8Array): void => {
    if (equalBytes(converted, id)) return;
    const fault = `${origin.repository}@${origin.commit} converts to ${bytesToHex(converted)}`;
    throw new Refuted("origin", "signer", `${fault}, but the receipt gives that origin to ${bytesToHex(id)}`);
  };
  const converted = await shelf.converted(origin);
  if (converted) checkOrigin(converted);
  const held = await shelf.find(id, origin);
  if (held) return { file: held, origin: converted ? "confirmed" : "claimed" };
  const file = await shelf.rebuild(origin);
  checkOrigin(file.label.id);
  return { file, origin: "confirmed" };
}

const KEPT_BYTES = 2 ** 31;

const KEPT_SEARCHES = 1024;
/** A search that failed is not repeated for every receipt, but a worker that runs for days must try again. */
const SEARCH_MS = 60_000;

interface Loaded {
  model: Model;
  bytes: number;
  users: Set<Promise<unknown>>;
}

/** Keeps the latest models loaded, so that receipts of several may alternate. */
export class LoadedModels {
  readonly #shelf: Shelf;
  readonly #load: (file: ModelFile) => Promise<Model>;
  readonly #searches = new Map<string, { found: Promise<Found>; endedMs: number }>();
  /** By id, the least recently used first. */
  readonly #models = new Map<string, Loaded>();
  readonly #inTurn = oneAtATime();

  constructor(shelf: Shelf, load: (file: ModelFile) => Promise<Model>) {
    this.#shelf = shelf;
    this.#load = load;
  }

  /** Models are found and loaded one at a time, and used by any number at once. */
  async use<Result>(named: Named, action: (model: Model, found: Found) => Promise<Result>): Promise<Result> {
    const { result } = await this.#inTurn(async () => {
      const found = await this.#find(named);
      const { model, users } = await this.#get(found.file);
      const user = action(model, found);
      const leave = (): boolean => users.delete(user);
      users.add(user);
      user.then(leave, leave);
      return { result: user };
    });
    return result;
  }

  close(): Promise<void> {
    return this.#inTurn(() => this.#shrinkTo(0));
  }

  async #find(named: Named): Promise<Found> {
    const key = JSON.stringify([bytesToHex(named.model), named.origin]);
    const earlier = this.#searches.get(key);
    if (earlier && performance.now() - earlier.endedMs < SEARCH_MS) return earlier.found;
    if (this.#searches.size >= KEPT_SEARCHES) this.#searches.clear();
    const found = findModel(this.#shelf, named);
    return found.finally(() => this.#searches.set(key, { found, endedMs: performance.now() }));
  }

  async #get(file: ModelFile): Promise<Loaded> {
    const id = bytesToHex(file.label.id);
    let loaded = this.#models.get(id);
    if (!loaded) {
      const bytes = totalBytes(file.manifest.tensors);
      await this.#shrinkTo(KEPT_BYTES - bytes);
      const model = await this.#load(file).catch((error) => {
        if (error.code === "bad-model" || error.code === "storage") this.#shelf.loaded?.(file, false);
        throw error;
      });
      this.#shelf.loaded?.(file, true);
      loaded = { model, bytes, users: new Set() };
    }
    this.#models.delete(id);
    this.#models.set(id, loaded);
    return loaded;
  }

  async #shrinkTo(limit: number): Promise<void> {
    let held = [...this.#models.values()].reduce((sum, { bytes }) => sum + bytes, 0);
    for (const [id, { model, bytes, users }] of this.#models) {
      if (held <= limit) return;
      await Promise.allSettled(users);
      model.close();
      this.#models.delete(id);
      held -= bytes;
    }
  }
}
