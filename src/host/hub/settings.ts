// The environment variables and folders that Hugging Face's own tools use.
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { TallystickError } from "../../contract/errors.ts";
import { HUB, isCommit } from "../../model/hub.ts";
import { statOf } from "../files.ts";

const STALL_SECONDS = 60;

export class HubSettings {
  readonly #environment: NodeJS.ProcessEnv;

  constructor(environment: NodeJS.ProcessEnv = process.env) {
    this.#environment = environment;
  }

  get offline(): boolean {
    return this.#isOn("HF_HUB_OFFLINE");
  }

  get stallSeconds(): number {
    return Math.min(Number(this.#environment.HF_HUB_DOWNLOAD_TIMEOUT) || STALL_SECONDS, 3600);
  }

  /** Empty where there is none, since for undefined undici would look at the process's own. */
  get proxies(): Record<"httpProxy" | "httpsProxy" | "noProxy", string> {
    const either = (name: string): string => this.#environment[name] ?? this.#environment[name.toUpperCase()] ?? "";
    const proxy = (name: string): string => (either(name) || either("all_proxy")).replace(/^(?!$|\w+:\/\/)/, "http://");
    return { httpProxy: proxy("http_proxy"), httpsProxy: proxy("https_proxy"), noProxy: either("no_proxy") };
  }

  url(path: string): URL {
    const endpoint = this.#environment.HF_ENDPOINT?.trim() || HUB;
    const url = URL.parse(`${endpoint.replace(/\/+$/, "")}/${path}`);
    if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
    throw new TallystickError("bad-input", "HF_ENDPOINT must be an http or https URL, without a user or password");
  }

  /** HF_TOKEN, by that name or its older one, or else the one that `hf auth login` saved. */
  async token(): Promise<string> {
    const path = this.#path("HF_TOKEN_PATH") ?? join(this.#home(), "token");
    const saved = async (): Promise<string> =>
      this.#isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? "" : readFile(path, "utf8").catch(() => "");
    const name = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"].find((each) => this.#environment[each]?.trim());
    const given = name && this.#environment[name]?.trim();
    const token = given || (await saved()).trim();
    // fetch would refuse it too, but with the token in its message.
    if (/^[!-~]*$/.test(token)) return token;
    throw new TallystickError("bad-input", `${name ?? path} holds a character no token has`);
  }

  /** A repository's folder in Hugging Face's cache, which is only ever read. */
  cacheOf(repository: string): string {
    const cache = this.#path("HF_HUB_CACHE") ?? this.#path("HUGGINGFACE_HUB_CACHE") ?? join(this.#home(), "hub");
    return join(cache, `models--${repository.replace("/", "--")}`);
  }

  /** The cache's folder for a revision, if it has one. It may lack files. */
  async snapshotOf(repository: string, revision: string): Promise<string | undefined> {
    const cache = this.cacheOf(repository);
    const commit = isCommit(revision)
      ? revision
      : (await readFile(join(cache, "refs", revision), "ascii").catch(() => "")).trim();
    const folder = join(cache, "snapshots", commit);
    return isCommit(commit) && (await statOf(folder))?.isDirectory() ? folder : undefined;
  }

  #home(): string {
    return this.#path("HF_HOME") ?? join(this.#path("XDG_CACHE_HOME") ?? join(homedir(), ".cache"), "huggingface");
  }

  #path(name: string): string | undefined {
    return this.#environment[name]?.replace(/^~(?=$|[/\\])/, homedir) || undefined;
  }

  #isOn(name: string): boolean {
    return /^(1|on|yes|true)$/i.test(this.#environment[name] ?? "");
  }
}
