// The routes that a browser needs: the two pages, their assets, and the model to replay with.

import { extname } from "node:path";
import type { Page, Site } from "../host/site.ts";
import { runsOfBytes } from "../model/file.ts";
import { HttpError } from "./errors.ts";
import type { Route } from "./service.ts";

const TYPES: Record<string, string> = {
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".wasm": "application/wasm",
  ".svg": "image/svg+xml",
  ".txt": "text/plain; charset=utf-8",
};
const FOR_EVER = { "cache-control": "public, max-age=31536000, immutable" };

export function page(site: Site, name: Page): Route {
  const html = site.html(name, { hasConsole: true });
  return (_, { exchange }) => exchange.send("text/html; charset=utf-8", html, 200, site.headers);
}

export function asset(site: Site): Route {
  return (_, { exchange, parameter }) => {
    const name = parameter("name");
    const bytes = site.assets.get(name);
    if (!bytes) throw new HttpError(404, "unknown_url", "the pages have no such file");
    exchange.send(TYPES[extname(name)], bytes, 200, { ...site.headers, ...FOR_EVER });
  };
}

export const modelFile: Route = async ({ model: { id, file }, sharesModel }, { exchange, parameter }) => {
  if (!sharesModel) throw new HttpError(403, "forbidden_model", "this server does not give out its weights");
  if (parameter("name") !== `${id}.tlm`)
    throw new HttpError(404, "model_not_found", `this server has only /models/${id}.tlm`);
  exchange.start("application/octet-stream", 200, { "content-length": String(file.source.size) });
  for await (const run of runsOfBytes(file.source)) await exchange.writeInTurn(run);
  exchange.end();
};
