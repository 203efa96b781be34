// The HTTP server: its routes, its limits, and how it starts and ends.

import { once, setMaxListeners } from "node:events";
import { createServer, type ServerOptions as HttpOptions } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout } from "node:timers/promises";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import { TallystickError } from "../contract/errors.ts";
import { LOCAL_LIMITS } from "../contract/local-limits.ts";
import { type Declared, NOTHING_DECLARED } from "../evidence/settings.ts";
import { reasonOf } from "../host/files.ts";
import { openSecret } from "../host/keys.ts";
import { Site } from "../host/site.ts";
import { Gate } from "../library/gate.ts";
import type { SigningModel } from "../library/model.ts";
import { type Options, setUp } from "../library/setup.ts";
import { Access, isLoopback } from "./access.ts";
import { chatCompletions, listModels, showModel, textCompletions } from "./completions.ts";
import { HttpError, toHttpError } from "./errors.ts";
import { checkpoint, inclusion, publicKey, receipts, traces } from "./evidence.ts";
import { Exchange } from "./exchange.ts";
import { Metrics } from "./metrics.ts";
import { asset, modelFile, page } from "./pages.ts";
import { retain } from "./retention.ts";
import type { Route, Service } from "./service.ts";

export interface ServerOptions extends Options {
  host: string;
  port: number;
  names: string[];
  apiKeys?: string[];
  declared?: Declared;
  maxRunning: number;
  maxQueued: number;
  kvBytes?: number;
  retainMs?: number;
  /** False keeps the weights from callers. */
  modelDownload?: boolean;
}

export interface Server {
  url: string;
  /** Takes no more requests, and lets running turns finish. Those still running after `graceMs` are signed as cancelled. */
  close(graceMs: number): Promise<void>;
}

const BACKLOG = 4096;
const KEEP_ALIVE_MS = 65_000;
/** For the last answers to reach their clients. */
const FAREWELL_MS = 2000;

export function checkBinding({ host, apiKeys }: Pick<ServerOptions, "host" | "apiKeys">): void {
  if (apiKeys || isLoopback(host)) return;
  throw new TallystickError(
    "bad-input",
    `--host ${host} can be reached from other machines, so it needs --api-key-file`,
  );
}

export async function startServer(model: SigningModel, options: ServerOptions): Promise<Server> {
  checkBinding(options);
  const { host, port, names, declared = NOTHING_DECLARED, retainMs } = options;
  const setup = setUp(options);
  const [draining, stopping] = [new AbortController(), new AbortController()];
  setMaxListeners(0, draining.signal, stopping.signal);
  const gate = new Gate(model, options.maxRunning, options.kvBytes);
  const metrics = new Metrics(model, gate);
  const service: Service = {
    model,
    setup,
    names,
    declared,
    gate,
    metrics,
    isFaulty: false,
    sharesModel: options.modelDownload ?? true,
    mostQueued: options.maxQueued,
    draining: draining.signal,
    stopping: stopping.signal,
  };
  const access = new Access(await openSecret(setup.home, "owners"), options.apiKeys);
  const calls = new Set<Promise<unknown>>();
  const app = route(service, access, await Site.open(), calls);

  const server = createServer(httpTimes(), getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  server.maxConnections = LOCAL_LIMITS.connections;
  await once(server.listen({ host, port, backlog: BACKLOG }), "listening").catch((error) => {
    throw new TallystickError("bad-input", `cannot listen on ${host}, port ${port}: ${reasonOf(error)}`);
  });
  const retaining = retainMs === undefined ? undefined : retain(model.ledgers, retainMs, draining.signal, setup.notify);

  const within = (waitMs: number, promise: Promise<unknown>): Promise<unknown> =>
    Promise.race([promise, setTimeout(waitMs, undefined, { ref: false })]);
  const close = async (graceMs: number): Promise<void> => {
    server.close();
    draining.abort(new HttpError(503, "shutting_down", "the server is shutting down"));
    await within(graceMs, Promise.all(calls));
    stopping.abort();
    while (gate.running > 0) await setTimeout(10);
    await within(FAREWELL_MS, Promise.all(calls));
    server.closeAllConnections();
    await retaining;
  };
  return { url: `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`, close };
}

function httpTimes(): HttpOptions {
  const { headersMs, bodyMs } = LOCAL_LIMITS;
  const headersTimeout = Math.min(headersMs, bodyMs);
  return {
    headersTimeout,
    requestTimeout: bodyMs,
    keepAliveTimeout: KEEP_ALIVE_MS,
    // Node looks every 30 s by default, which would add that much to both limits.
    connectionsCheckingInterval: Math.ceil(headersTimeout / 60),
  };
}

const health: Route = ({ isFaulty }, { exchange }) =>
  isFaulty ? exchange.sendJson({ status: "faulty" }, 503) : exchange.sendJson({ status: "ok" });

type Bound = { Bindings: HttpBindings };

/** `calls` has a promise for each request whose answer has not been delivered. */
function route(service: Service, access: Access, site: Site, calls: Set<Promise<unknown>>): Hono<Bound> {
  const { metrics, draining, setup } = service;
  const load = { bodyBytes: 0 };
  const handle =
    (name: string, serve: Route, isOpen = false) =>
    async ({ env: { incoming, outgoing }, req }: Context<Bound>): Promise<Response> => {
      const exchange = new Exchange(incoming, outgoing, load);
      const delivered = once(exchange.closed, "abort").then(() => {
        calls.delete(delivered);
        metrics.countRequest(name, exchange.hasStarted ? outgoing.statusCode : 499);
      });
      calls.add(delivered);
      try {
        access.checkSite(incoming.headers.host, incoming.headers.origin);
        draining.throwIfAborted();
        const owner = isOpen ? new Uint8Array() : access.identify(incoming.headers.authorization);
        await serve(service, {
          exchange,
          owner,
          parameter: (key) => req.param(key) as string,
          query: (key) => req.query(key),
        });
      } catch (error) {
        // A client that has left is no failure, but a turn that could not be stored is.
        if (!exchange.closed.aborted || error instanceof TallystickError)
          exchange.fail(toHttpError(error, setup.notify));
      }
      return RESPONSE_ALREADY_SENT;
    };

  const routes: [method: string, path: string, serve: Route][] = [
    ["POST", "/v1/chat/completions", chatCompletions],
    ["POST", "/v1/completions", textCompletions],
    ["GET", "/v1/models", listModels],
    ["GET", "/v1/models/:name{.+}", showModel],
    ["GET", "/v1/receipts/:id", receipts],
    ["GET", "/v1/receipts/:id/inclusion", inclusion],
    ["GET", "/v1/ledger/checkpoint", checkpoint],
    ["GET", "/v1/key", publicKey],
    ["POST", "/v1/traces/:model", traces()],
    ["GET", "/models/:name", modelFile],
    [
      "GET",
      "/metrics",
      async (_, { exchange }) => exchange.send(metrics.registry.contentType, await metrics.registry.metrics()),
    ],
  ];
  /** These hold nothing of the operator's or a caller's, so they need no API key. */
  const openRoutes: [path: string, serve: Route][] = [
    ["/", page(site, "console")],
    ["/verify", page(site, "verifier")],
    [`/${site.folder}/:name`, asset(site)],
    ["/health", health],
  ];
  const app = new Hono<Bound>();
  for (const [path, serve] of openRoutes) app.get(path, handle(path, serve, true));
  for (const [method, path, serve] of routes) app.on(method, path, handle(path, serve));
  const known = routes.map(([method, path]) => `${method} ${path.replace("{.+}", "")}`).join(", ");
  return app.notFound(
    handle("other", () =>
      Promise.reject(new HttpError(404, "unknown_url", `there is no such route; this server has ${known}`)),
    ),
  );
}
