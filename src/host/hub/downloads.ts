// Files on their way from the hub. One that is cut off stays, and the next attempt or process goes on from its end.

import { createHash, hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { open, readdir, rename, rm, truncate } from "node:fs/promises";
import { join } from "node:path";
import { contentHash, type RemoteFile } from "../../model/hub.ts";
import { appender, isAbandoned, isStale, ownerTag, statOf, withFile, writing } from "../files.ts";
import type { Get } from "./client.ts";

export async function isWhole(path: string, file: RemoteFile): Promise<boolean> {
  const { algorithm, prefix, hex } = contentHash(file);
  const status = await statOf(path);
  if (!status?.isFile() || status.size !== file.size) return false;
  const digest = createHash(algorithm).update(prefix);
  try {
    for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 20 })) digest.update(chunk);
  } catch {
    return false;
  }
  return digest.digest("hex") === hex;
}

const NAME = /^\.download-([0-9a-f]{64})(?:\.(.+))?$/;

/** A download is named by its content and its owner. It changes hands by a rename, so no two ever write to one. */
export class Downloads {
  readonly #folder: string;
  readonly #owner = ownerTag();
  readonly #held = new Set<string>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Our path for a file, with whatever an earlier try left of it. */
  async claim(file: RemoteFile, name: string): Promise<string> {
    // No name from the hub becomes a path.
    const key = hash("sha256", `${contentHash(file).hex} ${name}`);
    const path = join(this.#folder, `.download-${key}.${this.#owner}`);
    this.#held.add(path);
    for (const entry of await readdir(this.#folder).catch(() => [])) {
      const [, content, owner] = NAME.exec(entry) ?? [];
      const other = join(this.#folder, entry);
      if (content === key && (!owner || isAbandoned(owner))) await rename(other, path).catch(() => {});
      else if (content && (await isStale(other))) await rm(other, { force: true }).catch(() => {});
    }
    await withFile(path, open(path, "a"), async () => {});
    return path;
  }

  /** With `keep`, what has come stays for a later try. */
  async end(keep: boolean): Promise<void> {
    for (const path of this.#held) {
      const isKept = keep && (await statOf(path))?.size;
      await (isKept ? rename(path, path.slice(0, -this.#owner.length - 1)) : rm(path)).catch(() => {});
    }
  }
}

/** One attempt to complete the file at `path`. */
export async function complete(
  get: Get,
  url: URL,
  path: string,
  file: RemoteFile,
  report: (done: number) => void,
): Promise<void> {
  let done = (await statOf(path))?.size ?? 0;
  const refuse = async (fault: string, soundBytes = 0): Promise<never> => {
    await writing(path, truncate(path, soundBytes));
    throw new Error(fault);
  };
  const save: Parameters<Get>[1] = async ({ body, header }) => {
    // A server may ignore the range, and send everything.
    if (!header("content-range").startsWith(`bytes ${done}-`)) done = 0;
    const start = done;
    await withFile(path, open(path, start === 0 ? "w" : "a"), async (handle) => {
      for await (const chunk of body) {
        if (done + chunk.length > file.size) await refuse(`it is longer than the ${file.size} bytes listed`, start);
        report(done);
        done += chunk.length;
        await appender(path, handle)(chunk);
      }
    });
    // A cut connection has thrown by now, so this was a whole answer, and not the file.
    if (done < file.size) await refuse(`it ended after ${done} of ${file.size} bytes`, start);
  };
  if (done < file.size) await get(url, save, done);
  if (!(await isWhole(path, file))) await refuse("its hash is not the one listed");
  report(file.size);
}
