// What the commands that check evidence have in common.
import { LocalReplayer } from "../audit/verify/local.ts";
import type { Shelf } from "../audit/verify/models.ts";
import { Trust } from "../evidence/trust.ts";
import { MODULES, startBackend, startReference } from "../host/backends.ts";
import { defaultHome } from "../host/home.ts";
import { openModelFile, storeShelf } from "../host/shelf.ts";
import { choosePolicy } from "../host/trust.ts";
import type { ModelFile } from "../model/file.ts";
import { type CommonOptions, openStore } from "./common.ts";
import { notify, oneLine } from "./terminal.ts";

export interface AuditingOptions extends CommonOptions {
  trust?: string[];
  model?: string;
  maxDownload: number;
}

export async function openTrust({ trust }: { trust?: string[] }): Promise<Trust> {
  return new Trust(await choosePolicy(defaultHome(), trust));
}

/** It has the model that --model names, whose id it also gives; then those at `paths`; and then the store's. */
export async function openShelf(
  options: AuditingOptions,
  paths: string[] = [],
): Promise<{ shelf: Shelf; id?: Uint8Array }> {
  const store = openStore(options, options.maxDownload * 2 ** 30);
  const files: ModelFile[] = [];
  // A model that cannot be opened says nothing about a receipt, which may well be of another.
  for (const path of paths) {
    await openModelFile(path).then(
      (file) => files.push(file),
      (error) => notify(`Skipped: ${oneLine(error.message)}`),
    );
  }
  const named = options.model === undefined ? undefined : await store.resolve(options.model, options.recipe);
  if (named) files.push(await openModelFile(named.path));
  return { shelf: storeShelf(store, files), id: named?.id };
}

export function localReplayer(shelf: Shelf, options: CommonOptions): LocalReplayer {
  return new LocalReplayer({
    shelf,
    modules: MODULES,
    backend: ({ program }) => startBackend(options.backend, options, notify, program),
    reference: (first) => startReference(first, options.threads),
  });
}
