// What every client of the Hugging Face hub must know, whatever it sends requests with.

import * as v from "valibot";
import { joinBytes } from "../contract/digest.ts";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { remember } from "../contract/remember.ts";
import { conform, integer } from "../contract/schema.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { IMPORTERS } from "./families/index.ts";
import type { ByteSource } from "./file.ts";
import type { Origin } from "./manifest.ts";
import { RECIPES } from "./recipes/index.ts";

export const HUB = "https://huggingface.co";
/** The most that a verifier downloads for one model, unless it is told otherwise. */
export const MOST_DOWNLOAD_GIB = 20;

const MOST_ANSWER_BYTES = 16 * 2 ** 20;
const MOST_PAGES = 100;

/** A task ends when `done` equals `total`. */
export type Progress = (task: string, done: number, total: number) => void;

function isRepository(name: string): boolean {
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

export function unavailable(what: string, reason: string): TallystickError {
  return new TallystickError("model-unavailable", `cannot get ${what}: ${reason}`);
}

/** Whether a failure with this HTTP status is worth another try. */
export function isPassing(status: number): boolean {
  return status >= 500 || status === 408 || status === 429;
}

export interface HubSource {
  repository: string;
  commit: string;
  recipe: string;
}

/** Refuses an origin whose conversion this release cannot repeat. */
export function checkConvertible({ recipe, importer }: Origin): void {
  const importers = IMPORTERS.map(({ name }) => name);
  if (RECIPES.has(recipe) && importers.includes(importer)) return;
  const known = `this release has the recipes ${[...RECIPES.keys()].join(", ")} and the importers ${importers.join(", ")}`;
  throw new TallystickError("newer-format", `the model needs recipe ${recipe} and importer ${importer}; ${known}`);
}

/** Where to rebuild what a receipt names, so nothing in `origin` is trusted. */
export function hubSourceOf(origin: Origin, remedy: string): HubSource {
  const { repository, commit, recipe } = origin;
  checkConvertible(origin);
  if (repository !== null && commit !== null && isRepository(repository) && isCommit(commit))
    return { repository, commit, recipe };
  const reason = repository === null ? "it was converted from a folder" : "its origin is no commit on the hub";
  throw unavailable("the model", `${reason}; ${remedy}`);
}

const fileSchema = v.object({
  type: v.string(),
  path: v.string(),
  size: v.optional(integer(0, Number.MAX_SAFE_INTEGER), 0),
  /** Git's SHA-1 of the blob. For a large file that is a pointer, and `lfs` has the content's SHA-256. */
  oid: v.string(),
  lfs: v.nullish(v.object({ oid: v.string() })),
});

export type RemoteFile = v.InferOutput<typeof fileSchema>;

/** The hash that a file's content must have, once `prefix` has been put before it. */
export function contentHash({ size, oid, lfs }: RemoteFile): {
  algorithm: "sha1" | "sha256";
  prefix: string;
  hex: string;
} {
  return lfs
    ? { algorithm: "sha256", prefix: "", hex: lfs.oid }
    : { algorithm: "sha1", prefix: `blob ${size}\0`, hex: oid };
}

/** The top folder of one commit. */
export interface Listing {
  repository: string;
  commit: string;
  files: RemoteFile[];
}

export function filePath({ repository, commit }: Listing, { path }: RemoteFile): string {
  return `${repository}/resolve/${commit}/${encodeURIComponent(path)}`;
}

export interface Answer {
  body: AsyncIterable<Uint8Array>;
  header(name: string): string;
}

export interface HubClient {
  url(path: string): URL;
  /** Hands the answer to `read`, and tries again if that fails with other than a TallystickError. */
  get<Result>(what: string, url: URL, read: (answer: Answer) => Promise<Result>): Promise<Result>;
}

export async function listFiles(client: HubClient, repository: string, commit: string): Promise<Listing> {
  const what = `${repository}@${commit}`;
  const pages: RemoteFile[][] = [];
  for (let url: URL | null = client.url(`api/models/${repository}/tree/${commit}`); url; ) {
    checkLimit(`the pages in the list of files of ${what}`, pages.length + 1, MOST_PAGES, "local-limit");
    const page: URL = url;
    url = await client.get(what, page, async (answer): Promise<URL | null> => {
      pages.push(await readJson(answer, v.array(fileSchema)));
      // Only the cursor is taken, so that a token goes to no other host. Mirrors pass on the hub's own links.
      const cursor = /<[^>?]*(\?[^>]*)>;\s*rel="next"/.exec(answer.header("link"))?.[1];
      return cursor ? new URL(cursor, page) : null;
    });
  }
  return { repository, commit, files: pages.flat() };
}

export async function readJson<Output>({ body }: Answer, schema: v.GenericSchema<unknown, Output>): Promise<Output> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of body) {
    length += chunk.length;
    checkLimit("the bytes in an answer of the hub", length, MOST_ANSWER_BYTES, "local-limit");
    chunks.push(chunk);
  }
  try {
    return conform(schema, JSON.parse(new TextDecoder().decode(joinBytes(chunks))), "the answer", "model-unavailable");
  } catch {
    throw new Error("the answer is not the JSON that a hub sends");
  }
}

export interface Fetcher {
  mostBytes: number;
  /** A whole copy that needs no download. */
  findCached?(file: RemoteFile): Promise<ByteSource | undefined>;
  download(file: RemoteFile): Promise<ByteSource>;
}

/** A file is downloaded when it is first read. */
export function remoteCheckpoint({ repository, commit, files }: Listing, fetcher: Fetcher): Checkpoint {
  const name = `${repository}@${commit}`;
  const sources = new Map<string, Promise<ByteSource>>();
  let wantedBytes = 0;
  const sourceOf = async (file: RemoteFile): Promise<ByteSource> => {
    const cached = await fetcher.findCached?.(file);
    if (cached) return cached;
    wantedBytes += file.size;
    let saved: Promise<ByteSource> | undefined;
    const read: ByteSource["read"] = async (...range) => {
      // All the shards are opened before any is read, so their sum is refused before the first is fetched.
      checkLimit(`the bytes to download for ${name}`, wantedBytes, fetcher.mostBytes, "local-limit");
      saved ??= fetcher.download(file);
      return (await saved).read(...range);
    };
    return { size: file.size, read };
  };
  return {
    name,
    async open(wanted) {
      const file = files.find(({ type, path }) => type === "file" && path === wanted);
      return file && remember(sources, wanted, () => sourceOf(file));
    },
  };
}
