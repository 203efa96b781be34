// Requests to the hub, with its token, proxies, retries and a watch for stalls.

import { setTimeout as sleep } from "node:timers/promises";
import type { Dispatcher } from "undici";
import { messageOf, TallystickError } from "../../contract/errors.ts";
import { type Answer, type HubClient, isPassing, type Progress, unavailable } from "../../model/hub.ts";
import type { HubSettings } from "./settings.ts";

const RETRIES = 5;
/** The hub counts requests in windows of five minutes. */
const LONGEST_WAIT_SECONDS = 300;

/** Gets a URL's content, or with `firstByte` asks for the rest of it, and hands the answer to `read`. */
export type Get = <Result>(url: URL, read: (answer: Answer) => Promise<Result>, firstByte?: number) => Promise<Result>;

export interface ClientOptions {
  offline?: boolean;
  notify?: (message: string) => void;
  progress?: Progress;
  /** The wait before the first retry. Each later one is twice as long. */
  retryMs?: number;
}

export class Client implements HubClient {
  readonly #options: ClientOptions;
  readonly #settings: HubSettings;
  #dispatcher?: Dispatcher;

  constructor(settings: HubSettings, options: ClientOptions) {
    this.#settings = settings;
    this.#options = options;
  }

  get offline(): boolean {
    return this.#options.offline || this.#settings.offline;
  }

  url(path: string): URL {
    return this.#settings.url(path);
  }

  get<Result>(what: string, url: URL, read: (answer: Answer) => Promise<Result>): Promise<Result> {
    return this.persist(what, (get) => get(url, read));
  }

  /** A TallystickError is final. Any other failure may pass, and is tried again. */
  async persist<Result>(what: string, attempt: (get: Get) => Promise<Result>): Promise<Result> {
    const { offline, notify, retryMs = 250 } = this.#options;
    if (this.offline)
      throw unavailable(
        what,
        `it is not stored here, and ${offline ? "--offline" : "HF_HUB_OFFLINE"} forbids a download`,
      );
    for (let retry = 0; ; retry++) {
      try {
        return await attempt((url, read, firstByte) => this.#get(what, url, read, firstByte));
      } catch (error) {
        if (error instanceof TallystickError) throw error;
        const reason = messageOf(rootCause(error)) || "the connection failed";
        if (retry === RETRIES)
          throw unavailable(what, `${this.#settings.url("").host} failed ${RETRIES + 1} times: ${reason}`);
        const seconds = error instanceof Busy ? error.waitSeconds : 0;
        notify?.(`cannot get ${what}: ${reason}; trying again${seconds > 0 ? ` in ${seconds} s` : ""}`);
        await this.#wait(seconds);
        await sleep(retryMs << retry);
      }
    }
  }

  /** It reports each second, since a report is where an aborted call ends. */
  async #wait(seconds: number): Promise<void> {
    for (let done = 1; done <= seconds; done++) {
      await sleep(1000);
      this.#options.progress?.("waiting for the hub", done, seconds);
    }
  }

  async #get<Result>(
    what: string,
    url: URL,
    read: (answer: Answer) => Promise<Result>,
    firstByte = 0,
  ): Promise<Result> {
    // It is loaded only now, since most commands never need the network.
    const { fetch, EnvHttpProxyAgent } = await import("undici");
    try {
      this.#dispatcher ??= new EnvHttpProxyAgent(this.#settings.proxies);
    } catch {
      throw new TallystickError("bad-input", "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not the URL of a proxy");
    }
    const token = await this.#settings.token();
    const headers = {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(firstByte && { range: `bytes=${firstByte}-` }),
    };
    const seconds = this.#settings.stallSeconds;
    const controller = new AbortController();
    const stall = setTimeout(() => controller.abort(new Error(`nothing came for ${seconds} s`)), 1000 * seconds);
    async function* watched(body: AsyncIterable<Uint8Array> | null): AsyncGenerator<Uint8Array> {
      for await (const chunk of body ?? []) {
        stall.refresh();
        yield chunk;
      }
    }
    try {
      // Large files redirect to another host, and fetch drops the authorization header on the way.
      const response = await fetch(url, { headers, signal: controller.signal, dispatcher: this.#dispatcher });
      const header = (name: string): string => response.headers.get(name) ?? "";
      if (!response.ok) throw failureOf(response.status, header, what, url.host);
      return await read({ body: watched(response.body), header });
    } finally {
      clearTimeout(stall);
      controller.abort();
    }
  }
}

function rootCause(error: unknown): unknown {
  return error instanceof Error && error.cause ? rootCause(error.cause) : error;
}

/** A refusal that may pass, with the wait that the hub asks for. */
class Busy extends Error {
  readonly waitSeconds: number;

  constructor(status: number, header: Answer["header"]) {
    super(`HTTP ${status}`);
    // Any answer may have a RateLimit. It calls for a wait only if no request remains.
    const [, reset] = /;\s*r=0\s*;\s*t=(\d+)/.exec(header("ratelimit")) ?? [];
    const [asked = 0] = /^\d+$/.exec(reset ?? header("retry-after")) ?? [];
    // The hub's count is in whole seconds, so its window may end up to one later.
    this.waitSeconds = Math.min(Number(asked), LONGEST_WAIT_SECONDS) + (reset ? 1 : 0);
  }
}

function failureOf(status: number, header: Answer["header"], what: string, host: string): Error {
  if (isPassing(status)) return new Busy(status, header);
  return unavailable(what, `${host} answered HTTP ${status}: ${explain(status, header)}`);
}

function explain(status: number, header: Answer["header"]): string {
  const [code, message] = [header("x-error-code"), header("x-error-message")];
  if (code === "GatedRepo")
    return "the model is gated; accept its terms on its page, and set HF_TOKEN to a token of that account";
  if (code === "EgressLimitReached") return "this account has used up its allowance of downloads";
  // The hub has no code for these two.
  if (message === "Invalid credentials in Authorization header")
    return 'the token is wrong or has expired; set another HF_TOKEN, or run "hf auth login"';
  if (message === "Access to this resource is disabled.") return "the model has been disabled";
  if (status === 401 || status === 403)
    return "the model does not exist, or is private or gated and needs an HF_TOKEN that may read it";
  return status === 404 ? "it has no such model, revision or file" : "it refuses the request";
}
