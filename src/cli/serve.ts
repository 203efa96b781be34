import { basename } from "node:path";
import { utf8ToBytes } from "@noble/hashes/utils.js";
import { NOTHING_DECLARED } from "../evidence/settings.ts";
import { type ModelOptions, SigningModel } from "../library/model.ts";
import { readApiKeys } from "../server/access.ts";
import { checkBinding, type ServerOptions, startServer } from "../server/server.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";

interface ServeFlags
  extends CommonOptions,
    ModelOptions,
    Pick<ServerOptions, "host" | "port" | "maxRunning" | "maxQueued" | "modelDownload"> {
  model?: string;
  alias?: string[];
  apiKeyFile?: string;
  system?: string;
  maxTokens?: number;
  context?: number;
  kvMemory?: number;
  prefixCache?: number;
  retain?: number;
  grace: number;
}

const DAY_MS = 86_400_000;

export async function serve(options: ServeFlags): Promise<Exit> {
  const { system, maxTokens = null, context = null, kvMemory, retain } = options;
  const apiKeys = options.apiKeyFile === undefined ? undefined : await readApiKeys(options.apiKeyFile);
  checkBinding({ host: options.host, apiKeys });
  const model = await SigningModel.open(options.model, { ...options, prefixCacheMiB: options.prefixCache });
  // A local path is not for clients to see, so its last part comes before it.
  const given = options.model === undefined ? [] : [basename(options.model), options.model];
  const names = [...(options.alias ?? []), model.loaded.origin.repository ?? [], ...given, model.id].flat();
  const server = await startServer(model, {
    ...options,
    names,
    apiKeys,
    declared: { ...NOTHING_DECLARED, system: system === undefined ? null : utf8ToBytes(system), maxTokens, context },
    kvBytes: kvMemory === undefined ? undefined : kvMemory * 2 ** 20,
    retainMs: retain === undefined ? undefined : retain * DAY_MS,
  });

  // npm passes on the signal that the terminal has also sent, so a second one must not end the program.
  const stopped = new Promise((resolve) => process.on("SIGINT", resolve).on("SIGTERM", resolve).on("SIGHUP", resolve));
  if (options.json) printJson({ url: server.url, model: names[0], modelId: model.id, key: model.key });
  else
    print(
      `Serving ${names[0]} on ${model.backend} at ${server.url}/v1\nReceipts are signed by ${model.key}\nChat at ${server.url}/ and verify at ${server.url}/verify`,
    );
  await stopped;
  notify(`Shutting down. Running turns have ${options.grace} s to finish.`);
  await server.close(1000 * options.grace);
  await model.close();
  return EXIT.done;
}
