// The check `model`: finds the weights that a statement names.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { totalBytes } from "../../contract/tensor.ts";
import { Refuted } from "../../evidence/refusal.ts";
import type { Statement } from "../../evidence/statement.ts";
import type { ModelFile } from "../../model/file.ts";
import type { Origin } from "../../model/manifest.ts";
import type { Model } from "../model.ts";

/** Where a verifier gets models. A file's label only finds it: loading hashes its bytes. */
export interface Shelf {
  /** The id that every receipt must name, if the user demands one. */
  requiredId?: Uint8Array;
  find(id: Uint8Array): Promise<ModelFile | undefined>;
  /** The id that this verifier got when it converted the origin itself. */
  converted(origin: Origin): Promise<Uint8Array | undefined>;
  /** Downloads and converts the origin. */
  rebuild(origin: Origin): Promise<ModelFile>;
}

export interface Found {
  file: ModelFile;
  origin: "confirmed" | "claimed";
}

export async function findModel(shelf: Shelf, { model: id, origin }: Statement): Promise<Found> {
  if (shelf.requiredId && !equalBytes(shelf.requiredId, id)) {
    const fault = `the receipt is of model ${bytesToHex(id)} (by its own word, in ${origin.recipe}), not of ${bytesToHex(shelf.requiredId)}`;
    throw new Refuted("wrong-model", "signer", fault);
  }
  const checkOrigin = (converted: Uint8Array): void => {
    if (equalBytes(converted, id)) return;
    const fault = `${origin.repository}@${origin.commit} converts to ${bytesToHex(converted)}`;
    throw new Refuted("origin", "signer", `${fault}, but the receipt gives that origin to ${bytesToHex(id)}`);
  };
  const converted = await shelf.converted(origin);
  if (converted) checkOrigin(converted);
  const held = await shelf.find(id);
  if (held) return { file: held, origin: converted ? "confirmed" : "claimed" };
  const file = await shelf.rebuild(origin);
  checkOrigin(file.label.id);
  return { file, origin: "confirmed" };
}

const KEPT_BYTES = 2 ** 31;

/** Keeps the latest models loaded, so that receipts of several may alternate. */
export class LoadedModels {
  readonly #load: (file: ModelFile) => Promise<Model>;
  /** By id, the least recently used first. */
  readonly #models = new Map<string, { model: Model; bytes: number }>();

  constructor(load: (file: ModelFile) => Promise<Model>) {
    this.#load = load;
  }

  async get(file: ModelFile): Promise<Model> {
    const id = bytesToHex(file.label.id);
    const entry = this.#models.get(id) ?? (await this.#loadEntry(file));
    this.#models.delete(id);
    this.#models.set(id, entry);
    return entry.model;
  }

  close(): void {
    this.#shrinkTo(0);
  }

  async #loadEntry(file: ModelFile): Promise<{ model: Model; bytes: number }> {
    const bytes = totalBytes(file.manifest.tensors);
    this.#shrinkTo(KEPT_BYTES - bytes);
    return { model: await this.#load(file), bytes };
  }

  #shrinkTo(limit: number): void {
    let held = [...this.#models.values()].reduce((sum, { bytes }) => sum + bytes, 0);
    for (const [id, { model, bytes }] of this.#models) {
      if (held <= limit) return;
      model.close();
      this.#models.delete(id);
      held -= bytes;
    }
  }
}
