import { stat } from "node:fs/promises";
import { bytesToHex } from "@noble/hashes/utils.js";
import type { StoredModel } from "../host/models.ts";
import { openStore, setUp } from "../library/setup.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";

export async function listModels(options: CommonOptions): Promise<Exit> {
  const models = await openStore(setUp(options)).list();
  if (models.length === 0) notify("No model is stored.");
  for (const model of models) {
    const { size: bytes, mtime } = await stat(model.path);
    const { path, origin, confirmed } = model;
    if (options.json) printJson({ modelId: bytesToHex(model.id), bytes, path, origin, confirmed });
    else
      print(
        `${shortId(model)}  ${(bytes / 1e6).toFixed(0).padStart(6)} MB  ${mtime.toISOString().slice(0, 10)}  ${describe(model)}`,
      );
  }
  return EXIT.done;
}

export async function removeModels(name: string, options: CommonOptions): Promise<Exit> {
  for (const model of await openStore(setUp(options)).remove(name)) {
    if (options.json) printJson({ modelId: bytesToHex(model.id), path: model.path });
    else print(`Removed ${shortId(model)}  ${describe(model)}`);
  }
  return EXIT.done;
}

function shortId({ id }: StoredModel): string {
  return bytesToHex(id).slice(0, 16);
}

function describe({ origin: { repository, commit, recipe, importer }, confirmed }: StoredModel): string {
  const source = repository === null ? "from a folder" : `${repository}@${commit}${confirmed ? "" : " (claimed)"}`;
  return `${recipe}  ${importer}  ${source}`;
}
