import { bytesToHex } from "@noble/hashes/utils.js";
import type { Shelf } from "../audit/verify/models.ts";
import { ModelFile } from "../model/file.ts";
import { fileSource } from "./files.ts";
import type { ModelStore } from "./models.ts";

export async function openModelFile(path: string): Promise<ModelFile> {
  return ModelFile.open(await fileSource(path), path);
}

/** A verifier's models: the files that it was given, and then its store. */
export function storeShelf(store: ModelStore, given: ModelFile[]): Shelf {
  const files = new Map(given.map((file) => [bytesToHex(file.label.id), file]));
  return {
    async find(id) {
      const key = bytesToHex(id);
      const stored = files.has(key) ? undefined : await store.find(id);
      if (stored) files.set(key, await openModelFile(stored.path));
      return files.get(key);
    },
    converted: async (origin) => (await store.converted(origin))?.id,
    rebuild: async (origin) => openModelFile((await store.rebuild(origin)).path),
  };
}
