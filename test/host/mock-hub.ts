import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";
import type { HubOptions } from "../../src/host/hub/hub.ts";
import { FILES, type Files, scratchFolder } from "../model/support.ts";

export const REPOSITORY = "someone/tiny";
export const COMMIT = "c0ffee".padEnd(40, "1");

const PAGE_FILES = 3;
const isLarge = (name: string): boolean => name.endsWith(".safetensors");

/** A hub on loopback that holds the fixture. Like the real one, it sends large files from a second host. */
export class MockHub {
  readonly commits = new Map<string, Files>([[COMMIT, FILES]]);
  readonly branches = new Map([["main", COMMIT]]);
  readonly requests: { host: "hub" | "storage"; path: string; authorization?: string; range?: string }[] = [];
  /** Answers in the hub's place if it returns true. */
  intercept: (path: string, response: ServerResponse) => boolean = () => false;
  readonly cacheHome = scratchFolder();
  endpoint = "";
  #storage = "";

  static async start(): Promise<MockHub> {
    const hub = new MockHub();
    hub.endpoint = await listen((request, response) => hub.#answer("hub", request, response));
    hub.#storage = await listen((request, response) => hub.#answer("storage", request, response));
    return hub;
  }

  options(environment: NodeJS.ProcessEnv = {}): HubOptions {
    return { environment: { HF_ENDPOINT: this.endpoint, HF_HOME: this.cacheHome, ...environment }, retryMs: 1 };
  }

  /** Spoils the first `times` requests whose path holds `part`. */
  fail(part: string, times: number, spoil: (response: ServerResponse) => unknown): void {
    let left = times;
    this.intercept = (path, response) => {
      if (!path.includes(part) || left-- <= 0) return false;
      spoil(response);
      return true;
    };
  }

  count(part: string): number {
    return this.requests.filter(({ host, path }) => host === "hub" && path.includes(part)).length;
  }

  #answer(host: "hub" | "storage", { url: path = "", headers }: IncomingMessage, response: ServerResponse): unknown {
    this.requests.push({ host, path, authorization: headers.authorization, range: headers.range });
    if (this.intercept(path, response)) return undefined;
    const url = new URL(path, this.endpoint);
    const [owner, model, action, revision, name] = url.pathname
      .replace(/^\/(api\/models\/)?/, "")
      .split("/")
      .map(decodeURIComponent);
    const sha = this.branches.get(revision) ?? revision;
    const files = this.commits.get(sha);
    if (`${owner}/${model}` !== REPOSITORY) return response.writeHead(401).end();
    if (!files) return response.writeHead(404).end();
    if (action === "revision") return response.end(JSON.stringify({ sha }));
    if (action === "tree") {
      const entries = listOf(files);
      const start = Number(url.searchParams.get("cursor"));
      const next = `<${this.#storage}${url.pathname}?cursor=${start + PAGE_FILES}>; rel="next"`;
      if (start + PAGE_FILES < entries.length) response.setHeader("link", next);
      return response.end(JSON.stringify(entries.slice(start, start + PAGE_FILES)));
    }
    if (host === "hub" && isLarge(name)) return response.writeHead(302, { location: this.#storage + path }).end();
    const [bytes, start] = [Buffer.from(files[name]), Number(/\d+/.exec(headers.range ?? "0"))];
    if (start > 0) response.writeHead(206, { "content-range": `bytes ${start}-${bytes.length - 1}/${bytes.length}` });
    return response.end(bytes.subarray(start));
  }
}

export function listOf(files: Files): object[] {
  return Object.entries(files).flatMap(([path, content]) => {
    if (content === undefined) return [];
    const bytes = Buffer.from(content);
    const oid = createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
    const large = { oid: "0".repeat(40), lfs: { oid: createHash("sha256").update(bytes).digest("hex") } };
    return [{ type: "file", path, size: bytes.length, ...(isLarge(path) ? large : { oid }) }];
  });
}

async function listen(answer: (request: IncomingMessage, response: ServerResponse) => unknown): Promise<string> {
  const server = createServer(answer).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
