// What the calls that check evidence have in common.

import { LocalReplayer } from "../audit/verify/local.ts";
import type { Shelf } from "../audit/verify/models.ts";
import { Trust } from "../evidence/trust.ts";
import { MODULES, startBackend, startReference } from "../host/backends.ts";
import { checkWhole } from "../host/models.ts";
import { openModelFile, storeShelf } from "../host/shelf.ts";
import { choosePolicy } from "../host/trust.ts";
import type { ModelFile } from "../model/file.ts";
import { MOST_DOWNLOAD_GIB } from "../model/hub.ts";
import { type Options, openStore, type Setup } from "./setup.ts";

export interface AuditingOptions extends Options {
  /** Each is a key's text, a file of keys or a folder of those. They replace the home's trusted keys. */
  trust?: string[];
  /** The evidence must be of this model: a hub name, a checkpoint folder or a converted file. */
  model?: string;
  /** The most GiB to download for one model. The default is 20. */
  maxDownload?: number;
}

export async function openTrust({ home }: Setup, { trust }: AuditingOptions): Promise<Trust> {
  return new Trust(await choosePolicy(home, trust));
}

/** It has the model that the options name, whose id it also gives; then those at `paths`; and then the store's. */
export async function openShelf(
  setup: Setup,
  { model, maxDownload = MOST_DOWNLOAD_GIB }: AuditingOptions,
  paths: string[] = [],
): Promise<{ shelf: Shelf; id?: Uint8Array; confirmId?(): Promise<void> }> {
  const store = openStore(setup, maxDownload * 2 ** 30);
  const files: ModelFile[] = [];
  // A model that cannot be opened says nothing about a receipt, which may well be of another.
  for (const path of paths) {
    await openModelFile(path).then(
      (file) => files.push(file),
      (error) => setup.notify(`Skipped: ${error.message}`),
    );
  }
  const named = model === undefined ? undefined : await store.resolve(model, setup.recipe);
  if (named) files.push(await openModelFile(named.path));
  let confirming: Promise<void> | undefined;
  const confirmId = named && ((): Promise<void> => (confirming ??= checkWhole(named.path)));
  return { shelf: storeShelf(store, files), id: named?.id, confirmId };
}

export function localReplayer(shelf: Shelf, setup: Setup): LocalReplayer {
  return new LocalReplayer({
    shelf,
    modules: MODULES,
    signal: setup.signal,
    backend: ({ program }) => startBackend(setup.backend, setup, setup.notify, program),
    reference: (first) => startReference(first, setup.threads),
  });
}
