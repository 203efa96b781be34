import { formatKey } from "../evidence/keys.ts";
import { defaultHome } from "../host/home.ts";
import { openSigner } from "../host/keys.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";

export async function showKey(options: CommonOptions): Promise<Exit> {
  const key = formatKey((await openSigner(defaultHome(), notify)).publicKey);
  if (options.json) printJson({ key });
  else print(key);
  return EXIT.done;
}
