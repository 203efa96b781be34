// Who may call. A caller's receipts and cached prefixes are theirs alone.
import { createHmac } from "node:crypto";
import { BlockList, isIP } from "node:net";
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { readText } from "../host/files.ts";
import { HttpError } from "./errors.ts";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** No other name counts, since whoever owns it can point it here. */
export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, "$1");
  const version = isIP(address);
  return version === 0 ? host.toLowerCase() === "localhost" : LOOPBACK.check(address, version === 4 ? "ipv4" : "ipv6");
}

/** A key on each line, and perhaps comments. No message repeats a line. */
export async function readApiKeys(path: string): Promise<string[]> {
  const lines = (await readText(path)).split(/\r\n?|\n/).map((line) => line.trim());
  const isKey = (line: string): boolean => line !== "" && !line.startsWith("#");
  const bad = lines.findIndex((line) => isKey(line) && !/^[!-~]+$/.test(line));
  if (bad >= 0)
    throw new TallystickError("bad-input", `${path}, line ${bad + 1}: an API key is printable ASCII, with no space`);
  if (!lines.some(isKey)) throw new TallystickError("bad-input", `${path} holds no API key`);
  return lines.filter(isKey);
}

export class Access {
  readonly #secret: Uint8Array;
  /** Undefined if no key is needed. */
  readonly #owners?: Set<string>;

  constructor(secret: Uint8Array, keys?: string[]) {
    this.#secret = secret;
    this.#owners = keys && new Set(keys.map((key) => bytesToHex(this.#ownerOf(key))));
  }

  /** A web page can send to any address, and can rebind its own name to this one. Its browser gives it away. */
  checkSite(host = "", origin?: string): void {
    const own = URL.parse(`http://${host}`);
    if (!this.#owners && !isLoopback(own?.hostname ?? "")) {
      throw new HttpError(
        403,
        "forbidden_host",
        "without API keys, this server answers only as localhost or a loopback address",
      );
    }
    if (origin !== undefined && (URL.parse(origin)?.host ?? "") !== own?.host) {
      throw new HttpError(403, "forbidden_origin", "this server does not answer the pages of other sites");
    }
  }

  /** A secret that stands for the caller. Keys are compared by their MACs, so timing tells nothing of them. */
  identify(authorization = ""): Uint8Array {
    const owner = this.#ownerOf(this.#owners ? (/^Bearer +(\S+)$/i.exec(authorization)?.[1] ?? "") : "");
    if (!this.#owners || this.#owners.has(bytesToHex(owner))) return owner;
    throw new HttpError(401, "invalid_api_key", "give a valid API key, as Authorization: Bearer KEY");
  }

  #ownerOf(key: string): Uint8Array {
    return createHmac("sha256", this.#secret).update(key).digest();
  }
}
