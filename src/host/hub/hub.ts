import { join } from "node:path";
import * as v from "valibot";
import type { Checkpoint } from "../../model/checkpoint.ts";
import type { ByteSource } from "../../model/file.ts";
import {
  contentHash,
  filePath,
  isCommit,
  type Listing,
  listFiles,
  type RemoteFile,
  readJson,
  remoteCheckpoint,
} from "../../model/hub.ts";
import { fileSource } from "../files.ts";
import { Client, type ClientOptions } from "./client.ts";
import { complete, type Downloads, isWhole } from "./downloads.ts";
import { HubSettings } from "./settings.ts";

export interface HubOptions extends ClientOptions {
  maxDownloadBytes?: number;
  environment?: NodeJS.ProcessEnv;
}

const revisionSchema = v.object({ sha: v.pipe(v.string(), v.check(isCommit)) });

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
    return (await this.#client.get(`${repository}@${revision}`, url, (answer) => readJson(answer, revisionSchema))).sha;
  }

  list(repository: string, commit: string): Promise<Listing> {
    return listFiles(this.#client, repository, commit);
  }

  /** A file comes from Hugging Face's cache if it is whole there. */
  checkpoint(listing: Listing, downloads: Downloads): Checkpoint {
    const { maxDownloadBytes = Number.POSITIVE_INFINITY, progress } = this.#options;
    const download = async (file: RemoteFile): Promise<ByteSource> => {
      const url = this.#client.url(filePath(listing, file));
      const path = await downloads.claim(file, file.path);
      const report = (done: number): void => progress?.(`downloading ${file.path}`, done, file.size);
      const what = `${file.path} of ${listing.repository}@${listing.commit}`;
      await this.#client.persist(what, (get) => complete(get, url, path, file, report));
      return fileSource(path);
    };
    return remoteCheckpoint(listing, {
      mostBytes: maxDownloadBytes,
      findCached: (file) => this.#findCached(listing, file),
      download,
    });
  }

  /** A blob serves every commit that has it. Where links are not allowed, the cache has only snapshots. */
  async #findCached({ repository, commit }: Listing, file: RemoteFile): Promise<ByteSource | undefined> {
    const cache = this.#settings.cacheOf(repository);
    const blob = contentHash(file).hex.replace(/[^0-9a-f]/g, "");
    for (const path of [join(cache, "blobs", blob), join(cache, "snapshots", commit, file.path)]) {
      if (await isWhole(path, file)) return fileSource(path);
    }
    return undefined;
  }
}
