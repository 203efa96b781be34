// The web pages: the verifier and the chat console. `serve` sends them, and `page` writes the verifier to a folder.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { HUB } from "../model/hub.ts";
import { readBytes, reading } from "./files.ts";

const BUILT = fileURLToPath(new URL("../../dist/site", import.meta.url));

/** The hub sends large files from other hosts of its own. */
const HUB_HOSTS = "https://huggingface.co https://*.huggingface.co https://*.hf.co";

const TITLES = { verifier: "Verify a receipt", console: "Chat" };
export type Page = keyof typeof TITLES;

export class Site {
  /** Has the assets' digest in its name, so that they can be cached for ever. */
  readonly folder: string;
  readonly assets: Map<string, Uint8Array>;
  readonly #hub: string;

  /** `hub` is a mirror to use in place of the hub. */
  static async open(hub = HUB): Promise<Site> {
    const url = URL.parse(hub);
    const address = url ? `${url.origin}${url.pathname}`.replace(/\/+$/, "") : "";
    // It goes into markup and into a policy, so it may hold nothing that means anything in those.
    if (!/^https?:\/\/[\w.:/-]+$/.test(address) || url?.username || url?.search)
      throw new TallystickError("bad-input", "--hub must be a plain http or https URL, without a user or a query");
    const names = (await reading(BUILT, () => readdir(BUILT))).sort();
    const assets = await Promise.all(names.map(async (name) => [name, await readBytes(join(BUILT, name))] as const));
    return new Site(new Map(assets), address);
  }

  private constructor(assets: Map<string, Uint8Array>, hub: string) {
    this.assets = assets;
    this.folder = `assets/${bytesToHex(sha256(...assets.values()).subarray(0, 8))}`;
    this.#hub = hub;
  }

  /** For every page and asset: a worker gets its policy from its own script. The isolation allows threads. */
  get headers(): Record<string, string> {
    return {
      "content-security-policy": `${this.#policy}; frame-ancestors 'none'`,
      "cross-origin-opener-policy": "same-origin",
      "cross-origin-embedder-policy": "require-corp",
      "cross-origin-resource-policy": "same-origin",
      "referrer-policy": "no-referrer",
    };
  }

  html(page: Page, { hasConsole }: { hasConsole: boolean }): Uint8Array {
    return utf8ToBytes(`<!doctype html>
<html lang="en" data-hub="${this.#hub}"${hasConsole ? " data-served" : ""}>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${this.#policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="referrer" content="no-referrer">
<title>${TITLES[page]} · Tallystick</title>
<link rel="icon" href="${this.folder}/icon.svg">
<link rel="stylesheet" href="${this.folder}/style.css">
<script type="module" src="${this.folder}/${page}.js"></script>
</head>
<body><p class="unstarted">This page needs JavaScript, and must come from a web server and not from a file.</p></body>
</html>
`);
  }

  get #policy(): string {
    return [
      "default-src 'none'",
      "script-src 'self' 'wasm-unsafe-eval'",
      "style-src 'self'",
      "img-src 'self'",
      `connect-src 'self' ${this.#hub === HUB ? HUB_HOSTS : new URL(this.#hub).origin}`,
      "base-uri 'none'",
      "form-action 'none'",
      // No string can then become markup or a script. The one policy is for the worker's address.
      "require-trusted-types-for 'script'",
      "trusted-types worker",
    ].join("; ");
  }
}
