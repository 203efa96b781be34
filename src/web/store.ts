// The models that this browser keeps. A browser that keeps nothing, or has no room, still verifies.
import { bytesToHex } from "@noble/hashes/utils.js";
import { createStore, del, set, values } from "idb-keyval";
import type { Label } from "../model/manifest.ts";

export interface Kept {
  blob: Blob;
  label: Label;
  /** The hub that this browser converted it from. Without one, its label's origin is only a claim. */
  hub?: string;
}

const models = createStore("tallystick", "models");

export function keyOf({ label: { id, origin }, hub }: Omit<Kept, "blob">): string {
  return hub ? JSON.stringify([hub, origin.repository, origin.commit, origin.recipe, origin.importer]) : bytesToHex(id);
}

export async function listKept(): Promise<Kept[]> {
  try {
    return await values<Kept>(models);
  } catch {
    return [];
  }
}

export async function keep(model: Kept): Promise<void> {
  await set(keyOf(model), model, models);
}

export async function forget(model: Kept): Promise<void> {
  await del(keyOf(model), models);
}
