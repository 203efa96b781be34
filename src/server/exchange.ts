// One request's connection: its body in and its answer out, both within limits.

import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pastLimit } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { LOCAL_LIMITS } from "../contract/local-limits.ts";
import { HttpError } from "./errors.ts";

/** Shared by a server's exchanges. */
export interface Load {
  bodyBytes: number;
}

const ALWAYS = { "cache-control": "no-store", "x-content-type-options": "nosniff" };

export class Exchange {
  /** Fires when the connection is gone, or the answer has been sent. */
  readonly closed: AbortSignal;
  readonly #incoming: IncomingMessage;
  readonly #outgoing: ServerResponse;
  readonly #load: Load;
  #bodyBytes = 0;
  #stalled?: NodeJS.Timeout;

  constructor(incoming: IncomingMessage, outgoing: ServerResponse, load: Load) {
    const closing = new AbortController();
    this.closed = closing.signal;
    this.#incoming = incoming;
    this.#outgoing = outgoing;
    this.#load = load;
    const { socket } = incoming;
    const close = (): void => {
      if (this.closed.aborted) return;
      socket.off("close", close);
      this.#resume();
      load.bodyBytes -= this.#bodyBytes;
      closing.abort();
    };
    outgoing.on("drain", () => this.#resume()).on("close", close);
    // An answer that is pipelined behind another hears nothing of its connection's end.
    socket.setMaxListeners(0).on("close", close);
    if (socket.destroyed) queueMicrotask(close);
  }

  get hasStarted(): boolean {
    return this.#outgoing.headersSent;
  }

  async readBody(): Promise<Uint8Array> {
    const checkLength = (bytes: number): void => {
      if (bytes > LIMITS.requestBytes)
        throw new HttpError(413, "limit", pastLimit("the bytes in the request", bytes, LIMITS.requestBytes));
    };
    checkLength(Number(this.#incoming.headers["content-length"] ?? 0));
    const chunks: Buffer[] = [];
    // The connection must outlive a refusal, to carry it.
    for await (const chunk of this.#incoming.iterator({ destroyOnReturn: false })) {
      this.closed.throwIfAborted();
      this.#bodyBytes += chunk.length;
      this.#load.bodyBytes += chunk.length;
      checkLength(this.#bodyBytes);
      if (this.#load.bodyBytes > LOCAL_LIMITS.bodyBytes) {
        throw new HttpError(
          429,
          "queue_full",
          `the requests in hand have more than the limit of ${LOCAL_LIMITS.bodyBytes} bytes`,
        );
      }
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  start(type: string, status = 200, headers: Record<string, string> = {}): void {
    this.#outgoing.writeHead(status, { ...ALWAYS, "content-type": type, ...headers });
  }

  /** It never waits, since the engine serves others in the same step. */
  write(data: string | Uint8Array): void {
    if (this.closed.aborted) return;
    if (this.#outgoing.writableLength > LOCAL_LIMITS.unreadBytes) this.#outgoing.destroy();
    else if (!this.#outgoing.write(data)) this.#watch();
  }

  /** For an answer that can wait for its reader. */
  async writeInTurn(data: Uint8Array): Promise<void> {
    this.closed.throwIfAborted();
    if (this.#outgoing.write(data)) return;
    this.#watch();
    await once(this.#outgoing, "drain", { signal: this.closed });
  }

  end(data?: string | Uint8Array): void {
    if (this.closed.aborted) return;
    this.#outgoing.end(data);
    this.#watch();
  }

  send(type: string, data: string | Uint8Array, status = 200, headers: Record<string, string> = {}): void {
    this.start(type, status, { "content-length": String(Buffer.byteLength(data)), ...headers });
    this.end(data);
  }

  sendJson(value: object, status = 200, headers: Record<string, string> = {}): void {
    this.send("application/json", JSON.stringify(value), status, headers);
  }

  /** Once an answer has begun, only breaking the connection can tell the client that it is not whole. */
  fail({ body, status, headers }: HttpError): void {
    if (this.hasStarted) this.#outgoing.destroy();
    else this.sendJson(body, status, headers);
  }

  #watch(): void {
    this.#stalled ??= setTimeout(() => this.#outgoing.destroy(), LOCAL_LIMITS.unreadMs).unref();
  }

  #resume(): void {
    clearTimeout(this.#stalled);
    this.#stalled = undefined;
  }
}
