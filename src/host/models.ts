import { hash } from "node:crypto";
import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { messageOf, TallystickError } from "../contract/errors.ts";
import { type Conversion, convert, prepareConversion } from "../model/convert.ts";
import { IMPORTERS } from "../model/families/index.ts";
import { ModelFile, readLabel, runsOfBytes } from "../model/file.ts";
import { type HubSource, hubSourceOf, isCommit, parseHubName } from "../model/hub.ts";
import type { Origin } from "../model/manifest.ts";
import { recipeNamed } from "../model/recipes/index.ts";
import { type Append, fileSource, removeAbandoned, statOf, writeAtomically, writePieces, writing } from "./files.ts";
import { checkpointFiles, folderCheckpoint, folderState } from "./folder.ts";
import { Downloads } from "./hub/downloads.ts";
import { Hub, type HubOptions } from "./hub/hub.ts";
import { checkTarget } from "./target.ts";
import { openText } from "./text.ts";

export const DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951";

const EXTENSION = ".tlm";

/** The id and origin are as the file's label claims. */
export interface StoredModel {
  path: string;
  id: Uint8Array;
  origin: Origin;
  /** This store converted it from that origin on the hub. */
  confirmed: boolean;
}

export interface StoreOptions extends HubOptions {
  home: string;
}

/** What a caller wants of a model. With `renew`, a branch is looked up again and a stored file is hashed before use. */
interface Order {
  recipe: string;
  renew: boolean;
  out?: string;
}

/**
 * Converted models, a file each. A file's name derives from what it was made of, and it appears by a rename, so there
 * is no index to keep in step and no lock: conversions that race write the same bytes.
 */
export class ModelStore {
  readonly #folder: string;
  readonly #options: StoreOptions;
  readonly #hub: Hub;

  constructor(options: StoreOptions) {
    this.#folder = join(options.home, "models");
    this.#options = options;
    this.#hub = new Hub(options);
  }

  /** `model` is a hub name, a checkpoint folder or a converted file. It is converted only if it has not been. */
  async resolve(model: string, recipe: string): Promise<StoredModel> {
    return this.#obtain(model, { recipe: recipeNamed(recipe), renew: false });
  }

  /** Also follows a branch that has moved, and repairs a damaged file. With `out`, the store is left alone. */
  async convert(model: string, recipe: string, out?: string): Promise<StoredModel> {
    return this.#obtain(model, { recipe: recipeNamed(recipe), renew: true, out });
  }

  async find(id: Uint8Array): Promise<StoredModel | undefined> {
    const found = (await this.list()).filter((model) => equalBytes(model.id, id));
    return found.find(({ confirmed }) => confirmed) ?? found[0];
  }

  /** A file that cannot be opened is left out. */
  async list(): Promise<StoredModel[]> {
    const names = (await readdir(this.#folder).catch(() => [])).filter((name) => name.endsWith(EXTENSION));
    const models: StoredModel[] = [];
    for (const name of names.sort()) {
      const model = await this.#open(join(this.#folder, name)).catch(() => undefined);
      if (model) models.push(model);
    }
    return models;
  }

  /** `name` is the start of one id, or a hub name, which without a commit means every commit and recipe. */
  async remove(name: string): Promise<StoredModel[]> {
    const isId = /^[0-9a-f]{8,64}$/i.test(name);
    const matches = ({ id, origin: { repository, commit } }: StoredModel): boolean =>
      isId
        ? bytesToHex(id).startsWith(name.toLowerCase())
        : repository !== null && [repository, `${repository}@${commit}`].includes(name);
    const models = (await this.list()).filter(matches);
    if (models.length === 0)
      throw new TallystickError(
        "bad-input",
        `no stored model is "${name}"; give an id or a name from "tallystick models list"`,
      );
    if (isId && models.some(({ id }) => !equalBytes(id, models[0].id))) {
      throw new TallystickError("bad-input", `the ids of several models start with ${name}; give more digits`);
    }
    for (const { path } of models) await writing(path, rm(path));
    return models;
  }

  async converted(origin: Origin): Promise<StoredModel | undefined> {
    const model = await this.#open(this.#hubPath(origin)).catch(() => undefined);
    return model?.confirmed ? model : undefined;
  }

  /** Downloads and converts what a receipt names. */
  async rebuild(origin: Origin): Promise<StoredModel> {
    const source = hubSourceOf(origin, "supply its checkpoint or converted file with --model");
    return this.#download(source, { importer: origin.importer });
  }

  async #obtain(model: string, order: Order): Promise<StoredModel> {
    const status = await statOf(model);
    if (order.out !== undefined)
      await checkOut(order.out, status?.isDirectory() ? await checkpointFiles(model) : [model]);
    if (status?.isDirectory()) return this.#fromFolder(model, order);
    if (status) return this.#fromFile(model, order);
    const name = parseHubName(model);
    const absent = `there is no file or folder "${model}"`;
    if (!name) throw new TallystickError("bad-input", `${absent}, and it is not a hub name (owner/name[@revision])`);
    return this.#fromHub(name.repository, name.revision, order).catch(async (error) => {
      if (error.code !== "model-unavailable") throw error;
      const snapshot = await this.#hub.snapshotOf(name.repository, name.revision);
      // Without the hub's list of files, nothing shows that the cache has all of them. So it counts as any folder.
      if (snapshot && this.#hub.offline) return this.#fromFolder(snapshot, order);
      if (snapshot) throw new TallystickError(error.code, `${error.message}; --offline uses the copy in ${snapshot}`);
      if (model.includes("@")) throw error;
      throw new TallystickError("model-unavailable", `${error.message} (and ${absent})`);
    });
  }

  async #fromFile(path: string, { renew, out }: Order): Promise<StoredModel> {
    const model = await this.#open(path);
    if (!renew) return model;
    await checkWhole(path);
    return out === undefined && dirname(path) === this.#folder ? model : this.#copy(model, out);
  }

  async #fromFolder(folder: string, order: Order): Promise<StoredModel> {
    const { recipe, out } = order;
    const state = await folderState(folder);
    const path = this.#path("folder", [state, recipe, ...IMPORTERS.map(({ name }) => name)]);
    const stored = await this.#reuse(path, order);
    if (stored) return stored;
    const conversion = await prepareConversion(folderCheckpoint(folder));
    return this.#write(path, out, async (append) => {
      await this.#convert(conversion, { repository: null, commit: null, recipe }, append);
      if ((await folderState(folder)) === state) return;
      throw new TallystickError("bad-input", `${folder} changed while it was being converted; try again`);
    });
  }

  async #fromHub(repository: string, revision: string, order: Order): Promise<StoredModel> {
    const { recipe, renew, out } = order;
    const branchPath = this.#path("branch", [repository, revision], ".commit");
    const known = await readFile(branchPath, "ascii").catch(() => "");
    const follow = !isCommit(known) || (renew && !this.#hub.offline);
    const commit = follow ? await this.#hub.commitOf(repository, revision) : known;
    let model: StoredModel | undefined;
    for (const { name } of IMPORTERS) {
      model ??= await this.#reuse(this.#hubPath({ repository, commit, recipe, importer: name }), order);
    }
    model ??= await this.#download({ repository, commit, recipe }, { out });
    if (out === undefined && commit !== revision && commit !== known) {
      await writePieces(branchPath, [utf8ToBytes(commit)]);
    }
    return model;
  }

  /** The stored model at `path`, if it can serve the order. */
  async #reuse(path: string, { renew, out }: Order): Promise<StoredModel | undefined> {
    const model = await this.#open(path).catch(() => undefined);
    if (!model || !renew) return model;
    try {
      await checkWhole(path);
    } catch (error) {
      this.#options.notify?.(`${messageOf(error)}; converting again`);
      return undefined;
    }
    return out === undefined ? model : this.#copy(model, out);
  }

  async #download(source: HubSource, { importer, out }: { importer?: string; out?: string }): Promise<StoredModel> {
    const listing = await this.#hub.list(source.repository, source.commit);
    const folder = await this.#prepareFolder(out);
    this.#options.notify?.(`downloading and converting ${source.repository}@${source.commit}`);
    const downloads = new Downloads(folder);
    let isCutOff = false;
    try {
      const conversion = await prepareConversion(this.#hub.checkpoint(listing, downloads), importer);
      const path = this.#hubPath({ ...source, importer: conversion.importer });
      return await this.#write(path, out, (append) => this.#convert(conversion, source, append));
    } catch (error) {
      isCutOff = error instanceof TallystickError && error.code === "model-unavailable";
      throw error;
    } finally {
      await downloads.end(isCutOff);
    }
  }

  async #convert(conversion: Conversion, origin: Omit<Origin, "importer">, append: Append): Promise<void> {
    // Only the text layer can judge a tokenizer. A template that it refuses still leaves the model usable with --raw.
    (await openText({ tokenizer: conversion.conversation.tokenizer, template: null, specialTokens: {} })).close();
    await convert(conversion, origin, append, (done, total) => this.#options.progress?.("converting", done, total));
  }

  /** A copy in the store is named by its id, so it never counts as confirmed. */
  #copy({ path, id }: StoredModel, out?: string): Promise<StoredModel> {
    return this.#write(this.#path("copy", [bytesToHex(id)]), out, async (append) => {
      for await (const run of runsOfBytes(await fileSource(path))) await append(run);
    });
  }

  async #write(path: string, out: string | undefined, write: (append: Append) => Promise<void>): Promise<StoredModel> {
    await this.#prepareFolder(out);
    await writeAtomically(out ?? path, write);
    return this.#open(out ?? path);
  }

  /** The folder that the model goes to. */
  async #prepareFolder(out?: string): Promise<string> {
    const folder = out === undefined ? this.#folder : dirname(out);
    if (out === undefined) await writing(folder, mkdir(folder, { recursive: true, mode: 0o700 }));
    await removeAbandoned(folder);
    return folder;
  }

  async #open(path: string): Promise<StoredModel> {
    const label = await readLabel(await fileSource(path), path);
    return { path, ...label, confirmed: path === this.#hubPath(label.origin) };
  }

  #hubPath({ repository, commit, recipe, importer }: Origin): string {
    return this.#path("hub", [repository, commit, recipe, importer]);
  }

  #path(kind: string, key: (string | null)[], extension = EXTENSION): string {
    return join(this.#folder, `${kind}-${hash("sha256", JSON.stringify(key))}${extension}`);
  }
}

async function checkOut(out: string, inputs: string[]): Promise<void> {
  await checkTarget(out, inputs);
  // A model is read from its end, which a pipe or a device does not have.
  if ((await statOf(out))?.isFile() !== false) return;
  throw new TallystickError("bad-input", `cannot write ${out}: it is not a plain file`);
}

export async function checkWhole(path: string): Promise<void> {
  const file = await ModelFile.open(await fileSource(path), path);
  const { id } = await file.read(() => {});
  if (equalBytes(id, file.label.id)) return;
  throw new TallystickError("bad-model", `${path} is damaged: its content does not have the id on its label`);
}
