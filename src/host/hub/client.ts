// Requests to the hub, with its token, proxies, retries and a watch for stalls.
import { setTimeout as sleep } from "node:timers/promises";
import type { Dispatcher } from "undici";
import { messageOf, TallystickError } from "../../contract/errors.ts";
import type { HubSettings } from "./settings.ts";

const RETRIES = 5;

export interface Answer {
  body: AsyncIterable<Uint8Array>;
  header(name: string): string;
}

/** Gets a URL's content, or with `firstByte` asks for the rest of it, and hands the answer to `read`. */
export type Get = <Result>(url: URL, read: (answer: Answer) => Promise<Result>, firstByte?: number) => Promise<Result>;

export interface ClientOptions {
  offline?: boolean;
  notify?: (message: string) => void;
  /** The wait before the first retry. Each later one is twice as long. */
  retryMs?: number;
}

export class Client {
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
        notify?.(`cannot get ${what}: ${reason}; trying again`);
        await sleep(retryMs << retry);
      }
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
      if (!response.ok) throw failureOf(response.status, header("x-error-code"), what, url.host);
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

function failureOf(status: number, code: string, what: string, host: string): Error {
  if (status >= 500 || status === 408 || status === 429) return new Error(`HTTP ${status}`);
  const refuse = (hint: string): Error => unavailable(what, `${host} answered HTTP ${status}: ${hint}`);
  if (code === "GatedRepo")
    return refuse("the model is gated; accept its terms on its page, and set HF_TOKEN to a token of that account");
  if (status !== 401 && status !== 403) return refuse("it has no such model, revision or file");
  return refuse("the model does not exist, or is private or gated and needs an HF_TOKEN that may read it");
}

export function unavailable(what: string, reason: string): TallystickError {
  return new TallystickError("model-unavailable", `cannot get ${what}: ${reason}`);
}
