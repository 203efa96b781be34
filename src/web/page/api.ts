// The console's calls to the server that it came from.
import { fromBase64 } from "@exodus/bytes/base64.js";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { chunksOf } from "../streams.ts";

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface Served {
  name: string;
  modelId: string;
  key: string;
}

export interface Signed {
  receipt: Uint8Array;
  /** Undefined if the turn was cancelled. */
  receiptId?: string;
}

/** A turn that is stopped is signed within a step, which may be a long one. */
const CANCELLED_TRIES = 20;
const CANCELLED_WAIT_MS = 250;

export class Api {
  readonly key: string;

  constructor(key: string) {
    this.key = key;
  }

  async describe(): Promise<Served> {
    const [models, key] = await Promise.all([this.#call("v1/models"), this.#call("v1/key")]);
    const [{ id, model_id }] = (await models.json()).data;
    return { name: id, modelId: model_id, key: (await key.text()).trim() };
  }

  /** Gives the receipt, also of a turn that `signal` stops once it has started. */
  async chat(body: string, signal: AbortSignal, onText: (text: string) => void): Promise<Signed> {
    let id: string | undefined;
    try {
      const response = await this.#call("v1/chat/completions", { method: "POST", body, signal });
      const events = response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
      for await (const { data } of chunksOf(events)) {
        const { error, choices, receipt, ...chunk } = JSON.parse(data);
        if (error) throw new ApiError(500, error.message);
        id = chunk.id;
        onText(choices[0].delta.content ?? "");
        if (receipt)
          return {
            receipt: fromBase64(receipt),
            receiptId: choices[0].finish_reason ? choices[0].receipt_id : undefined,
          };
      }
      throw new Error("the answer broke off, so the text shown is unchecked and unsigned");
    } catch (error) {
      if (!signal.aborted) throw error;
      if (!id) throw new Error("it was stopped before it began");
      return this.#cancelled(id);
    }
  }

  async #cancelled(id: string): Promise<Signed> {
    for (let tries = 1; ; tries++) {
      await new Promise((resolve) => setTimeout(resolve, CANCELLED_WAIT_MS));
      try {
        return {
          receipt: new Uint8Array(await (await this.#call(`v1/receipts/${encodeURIComponent(id)}`)).arrayBuffer()),
        };
      } catch (error) {
        if (tries === CANCELLED_TRIES || (error as ApiError).status !== 404) throw error;
      }
    }
  }

  async #call(path: string, options: RequestInit = {}): Promise<Response> {
    if (!/^[!-~]*$/.test(this.key)) throw new ApiError(401, "an API key is printable ASCII, with no space");
    const headers: HeadersInit = this.key ? { authorization: `Bearer ${this.key}` } : {};
    const response = await fetch(path, { ...options, headers });
    if (response.ok) return response;
    const failure = await response.json().catch(() => undefined);
    throw new ApiError(response.status, failure?.error?.message ?? `the server answered HTTP ${response.status}`);
  }
}
