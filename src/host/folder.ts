import { lstat, readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Checkpoint } from "../model/checkpoint.ts";
import { fileSource, reading } from "./files.ts";

export function folderCheckpoint(folder: string): Checkpoint {
  return {
    name: folder.replace(/(?<=.)\/+$/, ""),
    async open(file) {
      const path = join(folder, file);
      // A dangling link is an error, not an absent file: passing over it would give another model.
      return (await lstat(path).catch(() => undefined)) && fileSource(path);
    },
  };
}

/** The paths of all the files that a conversion might read. */
export async function checkpointFiles(folder: string): Promise<string[]> {
  const names = await reading(folder, () => readdir(folder));
  return names
    .filter((name) => /\.(json|jinja|safetensors)$/.test(name))
    .sort()
    .map((name) => join(folder, name));
}

/** Differs once any of those files does. The change time catches a copy that keeps the modification time. */
export async function folderState(folder: string): Promise<string> {
  const describe = async (path: string): Promise<string> => {
    const status = await stat(path, { bigint: true }).catch(() => undefined);
    return [path, status?.size, status?.mtimeNs, status?.ctimeNs, status?.ino].join("\0");
  };
  const files = await checkpointFiles(await reading(folder, () => realpath(folder)));
  return (await Promise.all(files.map(describe))).join("\0");
}
