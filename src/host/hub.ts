import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as v from "valibot";
import { checkLimit, messageOf, TallystickError } from "../contract/errors.ts";
import { conform, integer } from "../contract/schema.ts";
import type { Checkpoint } from "../model/checkpoint.ts";
import type { ByteSource } from "../model/file.ts";
import { appender, fileSource, withFile } from "./files.ts";

const RETRIES = 5;
const STALL_SECONDS = 60;
const MAX_ANSWER_BYTES = 16 * 2 ** 20;
const MAX_PAGES = 100;

/** In bytes. A task ends when `done` equals `total`. */
export type Progress = (task: string, done: number, total: number) => void;

export interface HubOptions {
  offline?: boolean;
  progress?: Progress;
  notify?: (message: string) => void;
  maxDownloadBytes?: number;
  /** Where HF_ENDPOINT, HF_TOKEN and HF_HUB_DOWNLOAD_TIMEOUT are read. */
  environment?: NodeJS.ProcessEnv;
  /** The wait before the first retry. Each later one is twice as long. */
  retryMs?: number;
}

export function isRepository(name: string): boolean {
  return /^\w[\w.-]{0,95}\/\w[\w.-]{0,95}$/.test(name) && !name.includes("..");
}

export function isCommit(revision: string): boolean {
  return /^[0-9a-f]{40}$/.test(revision);
}

/** Undefined unless the text is owner/name[@revision]. */
export function parseHubName(text: string): { repository: string; revision: string } | undefined {
  const [, repository = "", revision = "main"] = /^([^@]+)(?:@(\w[!-~]{0,255}))?$/.exec(text) ?? [];
  if (!isRepository(repository)) return undefined;
  return { repository, revision: isCommit(revision.toLowerCase()) ? revision.toLowerCase() : revision };
}

const revisionSchema = v.object({ sha: v.pipe(v.string(), v.check(isCommit)) });
const fileSchema = v.object({
  type: v.string(),
  path: v.string(),
  size: v.optional(integer(0, Number.MAX_SAFE_INTEGER), 0),
  /** Git's SHA-1 of the blob. For a large file that is a pointer, and `lfs` has the content's SHA-256. */
  oid: v.string(),
  lfs: v.nullish(v.object({ oid: v.string() })),
});

type RemoteFile = v.InferOutput<typeof fileSchema>;
type Reader<Result> = (body: AsyncIterable<Uint8Array>, headers: Headers) => Promise<Result>;

/** The top folder of one commit. */
export interface Listing {
  repository: string;
  commit: string;
  files: RemoteFile[];
}

/** A client of the Hugging Face hub. Whatever keeps it from a model is a "model-unavailable" error. */
export class Hub {
  readonly #options: HubOptions;
  readonly #environment: NodeJS.ProcessEnv;

  constructor(options: HubOptions) {
    this.#options = options;
    this.#environment = options.environment ?? process.env;
  }

  async commitOf(repository: string, revision: string): Promise<string> {
    if (isCommit(revision)) return revision;
    const url = this.#url(`api/models/${repository}/revision/${encodeURIComponent(revision)}`);
    return this.#get(url, `${repository}@${revision}`, async (body) => (await readAnswer(body, revisionSchema)).sha);
  }

  /** Each file is downloaded into `folder`, and checked, when it is first read. */
  checkpoint({ repository, commit, files }: Listing, folder: string): Checkpoint {
    const name = `${repository}@${commit}`;
    const { maxDownloadBytes = Number.POSITIVE_INFINITY } = this.#options;
    const sources = new Map<string, ByteSource>();
    const download = async (file: RemoteFile, path: string): Promise<ByteSource> => {
      // All the shards are opened before any is read, so their sum is refused before the first is fetched.
      const wanted = [...sources.values()].reduce((sum, { size }) => sum + size, 0);
      checkLimit(`the bytes to download for ${name}`, wanted, maxDownloadBytes, "local-limit");
      const url = this.#url(`${repository}/resolve/${commit}/${encodeURIComponent(file.path)}`);
      await this.#get(url, `${file.path} of ${name}`, (body) => this.#save(body, file, path));
      return fileSource(path);
    };
    const lazily = (file: RemoteFile, path: string): ByteSource => {
      let saved: Promise<ByteSource> | undefined;
      const read: ByteSource["read"] = async (...range) => {
        saved ??= download(file, path);
        return (await saved).read(...range);
      };
      return { size: file.size, read };
    };
    return {
      name,
      async open(wanted) {
        const index = files.findIndex(({ type, path }) => type === "file" && path === wanted);
        // A number stands for the file on disk, so that no name from the hub becomes a path.
        if (index >= 0 && !sources.has(wanted)) sources.set(wanted, lazily(files[index], join(folder, `${index}`)));
        return sources.get(wanted);
      },
    };
  }

  async list(repository: string, commit: string): Promise<Listing> {
    const what = `${repository}@${commit}`;
    const pages: RemoteFile[][] = [];
    for (let url: URL | null = this.#url(`api/models/${repository}/tree/${commit}`); url; ) {
      checkLimit(`the pages in the list of files of ${what}`, pages.length + 1, MAX_PAGES, "local-limit");
      const page: URL = url;
      url = await this.#get(page, what, async (body, headers) => {
        pages.push(await readAnswer(body, v.array(fileSchema)));
        // Only the cursor is taken, so that the token goes to no other host. Mirrors pass on the hub's own links.
        const cursor = /<[^>?]*(\?[^>]*)>;\s*rel="next"/.exec(headers.get("link") ?? "")?.[1];
        return cursor ? new URL(cursor, page) : null;
      });
    }
    return { repository, commit, files: pages.flat() };
  }

  async #save(body: AsyncIterable<Uint8Array>, file: RemoteFile, path: string): Promise<void> {
    const report = (done: number): void => this.#options.progress?.(`downloading ${file.path}`, done, file.size);
    const hash = file.lfs ? createHash("sha256") : createHash("sha1").update(`blob ${file.size}\0`);
    let done = 0;
    await withFile(path, open(path, "w"), async (handle) => {
      for await (const chunk of body) {
        if (done + chunk.length > file.size) throw new Error(`it is longer than the ${file.size} bytes listed`);
        report(done);
        done += chunk.length;
        hash.update(chunk);
        await appender(path, handle)(chunk);
      }
    });
    if (done < file.size) throw new Error(`it ended after ${done} of ${file.size} bytes`);
    if (hash.digest("hex") !== (file.lfs ?? file).oid) throw new Error("its hash is not the one listed");
    report(done);
  }

  /** A TallystickError is final. Any other failure may pass, and is tried again. */
  async #get<Result>(url: URL, what: string, read: Reader<Result>): Promise<Result> {
    const { offline, notify, retryMs = 250 } = this.#options;
    if (offline) throw unavailable(what, "it is not stored here, and --offline forbids a download");
    for (let retry = 0; ; retry++) {
      try {
        return await this.#attempt(url, what, read);
      } catch (error) {
        if (error instanceof TallystickError) throw error;
        const reason = messageOf((error as Error).cause ?? error) || "the connection failed";
        if (retry === RETRIES) throw unavailable(what, `${url.host} failed ${RETRIES + 1} times: ${reason}`);
        notify?.(`cannot get ${what}: ${reason}; trying again`);
        await sleep(retryMs << retry);
      }
    }
  }

  async #attempt<Result>(url: URL, what: string, read: Reader<Result>): Promise<Result> {
    const headers = this.#headers();
    const seconds = Math.min(Number(this.#environment.HF_HUB_DOWNLOAD_TIMEOUT) || STALL_SECONDS, 3600);
    const controller = new AbortController();
    const stall = setTimeout(() => controller.abort(new Error(`nothing came for ${seconds} s`)), 1000 * seconds);
    async function* watched({ body }: Response): AsyncGenerator<Uint8Array> {
      for await (const chunk of body ?? []) {
        stall.refresh();
        yield chunk;
      }
    }
    try {
      // Large files redirect to another host, and fetch drops the authorization header on the way.
      const response = await fetch(url, { headers, signal: controller.signal });
      if (!response.ok) throw failureOf(response.status, what, url.host);
      return await read(watched(response), response.headers);
    } finally {
      clearTimeout(stall);
      controller.abort();
    }
  }

  #url(path: string): URL {
    const endpoint = this.#environment.HF_ENDPOINT?.trim() || "https://huggingface.co";
    const url = URL.parse(`${endpoint.replace(/\/+$/, "")}/${path}`);
    if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
    throw new TallystickError("bad-input", "HF_ENDPOINT must be an http or https URL, without a user or password");
  }

  #headers(): Record<string, string> {
    const token = this.#environment.HF_TOKEN?.trim();
    if (!token) return {};
    // fetch would refuse it too, but with the token in its message.
    if (!/^[!-~]+$/.test(token)) throw new TallystickError("bad-input", "HF_TOKEN holds a character no token has");
    return { authorization: `Bearer ${token}` };
  }
}

async function readAnswer<Output>(
  body: AsyncIterable<Uint8Array>,
  schema: v.GenericSchema<unknown, Output>,
): Promise<Output> {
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

function failureOf(status: number, what: string, host: string): Error {
  if (status >= 500 || status === 408 || status === 429) return new Error(`HTTP ${status}`);
  const hint =
    status === 401 || status === 403
      ? "the model does not exist, or is private or gated and needs an HF_TOKEN that may read it"
      : "it has no such model, revision or file";
  return unavailable(what, `${host} answered HTTP ${status}: ${hint}`);
}

export function unavailable(what: string, reason: string): TallystickError {
  return new TallystickError("model-unavailable", `cannot get ${what}: ${reason}`);
}
