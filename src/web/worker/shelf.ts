// A page's models: the files that it was given, then those that it kept, then its host's, and then the hub's.

import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import type { Shelf } from "../../audit/verify/models.ts";
import { messageOf } from "../../contract/errors.ts";
import type { Checkpoint } from "../../model/checkpoint.ts";
import { convert, prepareConversion } from "../../model/convert.ts";
import { ModelFile, readLabel } from "../../model/file.ts";
import type { Progress } from "../../model/hub.ts";
import { checkConvertible, hubSourceOf } from "../../model/hub.ts";
import type { Origin } from "../../model/manifest.ts";
import { holdsModel } from "../files.ts";
import type { Order, Places, Post } from "../protocol.ts";
import { forget, type Kept, keep, keyOf, listKept } from "../store.ts";
import { blobSource, collect } from "./blobs.ts";
import { fetchServed, hubCheckpoint } from "./remote.ts";

const WHAT = "the model";

/** A new model is kept only once its bytes have hashed to its label's id. */
interface Opened {
  model: Kept;
  isNew: boolean;
}

export class BrowserShelf implements Shelf {
  readonly #order: Order;
  readonly #places: Places;
  readonly #post: Post;
  readonly #progress: Progress;
  readonly #opened = new WeakMap<ModelFile, Opened>();
  readonly #keeping: Promise<void>[] = [];

  constructor(order: Order, places: Places, post: Post, progress: Progress) {
    this.#order = order;
    this.#places = places;
    this.#post = post;
    this.#progress = progress;
  }

  async converted(origin: Origin): Promise<Uint8Array | undefined> {
    const key = keyOf({ label: { id: new Uint8Array(), origin }, hub: this.#places.hub });
    return (await listKept()).find((model) => keyOf(model) === key)?.label.id;
  }

  async find(id: Uint8Array, origin: Origin): Promise<ModelFile | undefined> {
    const kept = (await listKept()).find(({ label }) => equalBytes(label.id, id));
    if (this.#order.confirmsOrigin && !(await this.converted(origin))) return undefined;
    if (kept) return this.#open(kept, false);
    const model = (await this.#findGiven(id, origin)) ?? (await this.#findServed(id));
    return model && this.#open(model, true);
  }

  async rebuild(origin: Origin): Promise<ModelFile> {
    const { hub } = this.#places;
    const source = hubSourceOf(origin, "choose its converted file, or its checkpoint's files");
    const model = { ...(await this.#convert(await hubCheckpoint(hub, source, this.#progress), origin)), hub };
    this.#keep(model);
    return this.#open(model, false);
  }

  loaded(file: ModelFile, isSound: boolean): void {
    const { model, isNew } = this.#opened.get(file) as Opened;
    if (isSound && isNew) this.#keep(model);
    // The next try then gets another copy.
    if (!isSound && !isNew) this.#keeping.push(forget(model).catch(() => {}));
  }

  async close(): Promise<void> {
    await Promise.all(this.#keeping);
  }

  async #open(model: Kept, isNew: boolean): Promise<ModelFile> {
    const file = await ModelFile.open(blobSource(model.blob, WHAT), WHAT).catch(async (error) => {
      if (!isNew) await forget(model);
      throw error;
    });
    this.#opened.set(file, { model, isNew });
    return file;
  }

  #keep(model: Kept): void {
    const explain = (error: unknown): void =>
      this.#post({
        notice: `This browser did not keep the model for next time: ${messageOf(error) || "it has no room"}`,
      });
    this.#keeping.push(keep(model).catch(explain));
  }

  async #findGiven(id: Uint8Array, origin: Origin): Promise<Kept | undefined> {
    const loose = new Map<string, File>();
    for (const file of this.#order.modelFiles ?? []) {
      if (!(await holdsModel(file))) loose.set(file.name, file);
      const model = !loose.has(file.name) && (await this.#ifSought(id, file.name, () => labelled(file, file.name)));
      if (model) return model;
    }
    if (loose.size === 0) return undefined;
    checkConvertible(origin);
    const open: Checkpoint["open"] = async (name) => {
      const file = loose.get(name);
      return file && blobSource(file, name);
    };
    const checkpoint = { name: "the chosen checkpoint", open };
    return this.#ifSought(id, checkpoint.name, () =>
      this.#convert(checkpoint, { ...origin, repository: null, commit: null }),
    );
  }

  #findServed(id: Uint8Array): Promise<Kept | undefined> {
    const { page } = this.#places;
    const what = `the file on ${new URL(page).host}`;
    return this.#ifSought(id, what, async () => {
      const served = await fetchServed(id, page, this.#order.apiKey, this.#progress);
      if (served === 401) throw new Error("it needs one of that server's API keys");
      return typeof served === "number" ? undefined : labelled(served, what);
    });
  }

  /** The model, if it is the one sought. A source that fails says nothing against a receipt, so the next is tried. */
  async #ifSought(id: Uint8Array, what: string, obtain: () => Promise<Kept | undefined>): Promise<Kept | undefined> {
    try {
      const model = await obtain();
      if (!model || equalBytes(model.label.id, id)) return model;
      throw new Error(`it is model ${bytesToHex(model.label.id)}, and not the one that was signed`);
    } catch (error) {
      return void this.#post({ notice: `Passed over ${what}: ${messageOf(error)}` });
    }
  }

  async #convert(checkpoint: Checkpoint, origin: Origin): Promise<Kept> {
    const conversion = await prepareConversion(checkpoint, origin.importer);
    const report = (done: number, total: number): void => this.#progress("Converting the model", done, total);
    return labelled(await collect((append) => convert(conversion, origin, append, report)), WHAT);
  }
}

async function labelled(blob: Blob, what: string): Promise<Kept> {
  return { blob, label: await readLabel(blobSource(blob, what), what) };
}
