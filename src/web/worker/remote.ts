// Gets models: from the hub, and from the page's own host. Every request is a GET, and only names the model.

import { sha1 } from "@noble/hashes/legacy.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { checkLimit, messageOf, TallystickError } from "../../contract/errors.ts";
import type { Checkpoint } from "../../model/checkpoint.ts";
import type { ByteSource } from "../../model/file.ts";
import type { Progress } from "../../model/hub.ts";
import {
  type Answer,
  contentHash,
  filePath,
  type HubClient,
  type HubSource,
  isPassing,
  listFiles,
  MOST_DOWNLOAD_GIB,
  type RemoteFile,
  remoteCheckpoint,
  unavailable,
} from "../../model/hub.ts";
import { chunksOf } from "../streams.ts";
import { blobSource, collect } from "./blobs.ts";

const TRIES = 3;
const RETRY_MS = 500;
const STALL_MS = 60_000;
const MOST_BYTES = MOST_DOWNLOAD_GIB * 2 ** 30;

type Read<Result> = (answer: Answer & { status: number }) => Promise<Result>;

/** A try begins again from the start, since the hub's storage does not allow ranges to every page. */
async function persist<Result>(what: string, url: URL, read: Read<Result>, headers?: HeadersInit): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await get(url, read, headers);
    } catch (error) {
      if (error instanceof TallystickError) throw error;
      if (tries === TRIES) throw unavailable(what, `${url.host} failed ${TRIES} times: ${messageOf(error)}`);
      await new Promise((resolve) => setTimeout(resolve, tries * RETRY_MS));
    }
  }
}

async function get<Result>(url: URL, read: Read<Result>, headers?: HeadersInit): Promise<Result> {
  const controller = new AbortController();
  const watch = (): ReturnType<typeof setTimeout> =>
    setTimeout(() => controller.abort(new Error(`nothing came for ${STALL_MS / 1000} s`)), STALL_MS);
  let stall = watch();
  async function* watched({ body }: Response): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunksOf(body)) {
      clearTimeout(stall);
      stall = watch();
      yield chunk;
    }
  }
  try {
    const response = await fetch(url, {
      headers,
      signal: controller.signal,
      cache: "no-store",
      referrerPolicy: "no-referrer",
    });
    const { status } = response;
    if (isPassing(status)) throw new Error(`HTTP ${status}`);
    return await read({ status, body: watched(response), header: (name) => response.headers.get(name) ?? "" });
  } finally {
    clearTimeout(stall);
    controller.abort();
  }
}

/** `visit` gets each chunk, and the count of bytes so far. */
function save({ body }: Answer, visit: (done: number, chunk: Uint8Array) => void): Promise<Blob> {
  return collect(async (append) => {
    let done = 0;
    for await (const chunk of body) {
      done += chunk.length;
      visit(done, chunk);
      await append(chunk);
    }
  });
}

/** The converted file that lies beside the page, as under `serve`. Otherwise the status that refused it. */
export function fetchServed(
  id: Uint8Array,
  page: string,
  apiKey: string | undefined,
  progress: Progress,
): Promise<Blob | number> {
  const url = new URL(`models/${bytesToHex(id)}.tlm`, page);
  const read: Read<Blob | number> = async (answer) => {
    // Some hosts answer any path with their front page.
    if (answer.header("content-type").startsWith("text/html")) return 404;
    if (answer.status !== 200) return answer.status;
    return save(answer, (done) => {
      checkLimit(`the bytes to download from ${url.host}`, done, MOST_BYTES, "local-limit");
      progress(`Downloading the model from ${url.host}`, done, Number(answer.header("content-length")));
    });
  };
  return persist("the model", url, read, apiKey ? { authorization: `Bearer ${apiKey}` } : {});
}

export async function hubCheckpoint(
  hub: string,
  { repository, commit }: HubSource,
  progress: Progress,
): Promise<Checkpoint> {
  const client: HubClient = {
    url: (path) => new URL(`${hub}/${path}`),
    get: (what, url, read) =>
      persist(what, url, async (answer) => {
        if (answer.status === 200) return read(answer);
        throw unavailable(what, `${url.host} answered HTTP ${answer.status}: the model is gone, private or gated`);
      }),
  };
  const listing = await listFiles(client, repository, commit);
  // A damaged download would convert to another id, and so blame an honest signer.
  const download = (file: RemoteFile): Promise<ByteSource> =>
    client.get(`${file.path} of ${repository}@${commit}`, client.url(filePath(listing, file)), async (answer) => {
      const { algorithm, prefix, hex } = contentHash(file);
      const hash = { sha1, sha256 }[algorithm].create().update(utf8ToBytes(prefix));
      const blob = await save(answer, (done, chunk) => {
        if (done > file.size) throw new Error(`it is longer than the ${file.size} bytes listed`);
        hash.update(chunk);
        progress(`Downloading ${file.path} from ${new URL(hub).host}`, done, file.size);
      });
      if (bytesToHex(hash.digest()) !== hex) throw new Error("its hash is not the one listed");
      return blobSource(blob, file.path);
    });
  return remoteCheckpoint(listing, { mostBytes: MOST_BYTES, download });
}
