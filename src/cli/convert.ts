import { stat } from "node:fs/promises";
import { bytesToHex } from "@noble/hashes/utils.js";
import { openStore, setUp } from "../library/setup.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, print, printJson } from "./terminal.ts";

export async function convert(model: string, options: CommonOptions & { out?: string }): Promise<Exit> {
  const setup = setUp(options);
  const { path, id, origin } = await openStore(setup).convert(model, setup.recipe, options.out);
  const { size: bytes } = await stat(path);
  if (options.json) printJson({ modelId: bytesToHex(id), bytes, path, origin });
  else print(`Model ${bytesToHex(id)}\n${(bytes / 1e6).toFixed(1)} MB in ${path}`);
  return EXIT.done;
}
