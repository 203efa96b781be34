import { join } from "node:path";
import * as v from "valibot";
import { checkLimit } from "../../contract/errors.ts";
import { conform, integer } from "../../contract/schema.ts";
import type { Checkpoint } from "../../model/checkpoint.ts";
import type { ByteSource } from "../../model/file.ts";
import { fileSource } from "../files.ts";
import { type Answer, Client, type ClientOptions } from "./client.ts";
import { complete, contentHash, type Downloads, isWhole } from "./downloads.ts";
import { isCommit } from "./names.ts";
import { HubSettings } from "./settings.ts";

const MAX_ANSWER_BYTES = 16 * 2 ** 20;
const MAX_PAGES = 100;

/** In bytes. A task ends when `done` equals `total`. */
export type Progress = (task: string, done: number, total: number) => void;

export interface HubOptions extends ClientOptions {
  progress?: Progress;
  maxDownloadBytes?: number;
  environment?: NodeJS.ProcessEnv;
}

const revisionSchema = v.object({ sha: v.pipe(v.string(), v.check(isCommit)) });
const fileSchema = v.object({
  type: v.string(),
  path: v.string(),
  size: v.optional(integer(0, Number.MAX_SAFE_INTEGER), 0),
  oid: v.string(),
  lfs: v.nullish(v.object({ oid: v.string() })),
});

type RemoteFile = v.InferOutput<typeof fileSchema>;

/** The top folder of one commit. */
export interface Listing {
  repository: string;
  commit: string;
  files: RemoteFile[];
}

/** A client of the Hugging Face hub. Whatever keeps it from a model is a "model-unavailable" error. */
export class Hub {
  readonly #options: HubOptions;
  readonly #settings: HubSettings;
  readonly #client: Client;

  constructor(options: HubOptions) {
    this.#options = options;
    this.#settings = new HubSettings(options.environment);
    this.#client = new Client(this.#settings, options);
  }

  get offline(): boolean {
    return this.#client.offline;
  }

  snapshotOf(repository: string, revision: string): Promise<string | undefined> {
    return this.#settings.snapshotOf(repository, revision);
  }

  async commitOf(repository: string, revision: string): Promise<string> {
    if (isCommit(revision)) return revision;
    const url = this.#settings.url(`api/models/${repository}/revision/${encodeURIComponent(revision)}`);
    const read = (answer: Answer): Promise<{ sha: string }> => readJson(answer, revisionSchema);
    return (await this.#client.persist(`${repository}@${revision}`, (get) => get(url, read))).sha;
  }

  async list(repository: string, commit: string): Promise<Listing> {
    const what = `${repository}@${commit}`;
    const pages: RemoteFile[][] = [];
    for (let url: URL | null = this.#settings.url(`api/models/${repository}/tree/${commit}`); url; ) {
      checkLimit(`the pages in the list of files of ${what}`, pages.length + 1, MAX_PAGES, "local-limit");
      const page: URL = url;
      const read = async (answer: Answer): Promise<URL | null> => {
        pages.push(await readJson(answer, v.array(fileSchema)));
        // Only the cursor is taken, so that the token goes to no other host. Mirrors pass on the hub's own links.
        const cursor = /<[^>?]*(\?[^>]*)>;\s*rel="next"/.exec(answer.header("link"))?.[1];
        return cursor ? new URL(cursor, page) : null;
      };
      url = await this.#client.persist(what, (get) => get(page, read));
    }
    return { repository, commit, files: pages.flat() };
  }

  /** A file comes from Hugging Face's cache if it is whole there. If not, it is downloaded when it is first read. */
  checkpoint({ repository, commit, files }: Listing, downloads: Downloads): Checkpoint {
    const name = `${repository}@${commit}`;
    const { maxDownloadBytes = Number.POSITIVE_INFINITY, progress } = this.#options;
    const sources = new Map<string, Promise<ByteSource>>();
    let wantedBytes = 0;
    const download = async (file: RemoteFile): Promise<ByteSource> => {
      // All the shards are opened before any is read, so their sum is refused before the first is fetched.
      checkLimit(`the bytes to download for ${name}`, wantedBytes, maxDownloadBytes, "local-limit");
      const url = this.#settings.url(`${repository}/resolve/${commit}/${encodeURIComponent(file.path)}`);
      const path = await downloads.claim(file, file.path);
      const report = (done: number): void => progress?.(`downloading ${file.path}`, done, file.size);
      await this.#client.persist(`${file.path} of ${name}`, (get) => complete(get, url, path, file, report));
      return fileSource(path);
    };
    const sourceOf = async (file: RemoteFile): Promise<ByteSource> => {
      const cached = await this.#findCached(repository, commit, file);
      if (cached) return fileSource(cached);
      wantedBytes += file.size;
      let saved: Promise<ByteSource> | undefined;
      const read: ByteSource["read"] = async (...range) => {
        saved ??= download(file);
        return (await saved).read(...range);
      };
      return { size: file.size, read };
    };
    return {
      name,
      async open(wanted) {
        const file = files.find(({ type, path }) => type === "file" && path === wanted);
        if (file && !sources.has(wanted)) sources.set(wanted, sourceOf(file));
        return sources.get(wanted);
      },
    };
  }

  /** A blob serves every commit that has it. Where links are not allowed, the cache has only snapshots. */
  async #findCached(repository: string, commit: string, file: RemoteFile): Promise<string | undefined> {
    const cache = this.#settings.cacheOf(repository);
    const blob = contentHash(file).replace(/[^0-9a-f]/g, "");
    for (const path of [join(cache, "blobs", blob), join(cache, "snapshots", commit, file.path)]) {
      if (await isWhole(path, file)) return path;
    }
    return undefined;
  }
}

async function readJson<Output>({ body }: Answer, schema: v.GenericSchema<unknown, Output>): Promise<Output> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of body) {
    length += chunk.length;
    checkLimit("the bytes in an answer of the hub", length, MAX_ANSWER_BYTES, "local-limit");
    chunks.push(chunk);
  }
  try {
    return conform(schema, JSON.parse(Buffer.concat(chunks).toString()), "the answer", "model-unavailable");
  } catch {
    throw new Error("the answer is not the JSON that a hub sends");
  }
}
