import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { fileSource, listFolder, statOf, writePieces, writing } from "../host/files.ts";
import { Site } from "../host/site.ts";
import { openStore, setUp } from "../library/setup.ts";
import { runsOfBytes } from "../model/file.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, print, printJson } from "./terminal.ts";

interface PageFlags extends CommonOptions {
  out: string;
  hub?: string;
  model?: string[];
}

export async function page(options: PageFlags): Promise<Exit> {
  const { out, model = [] } = options;
  const [site, setup] = [await Site.open(options.hub), setUp(options)];
  // Another site's index.html must not be lost.
  if ((await statOf(out)) && (await listFolder(out)).length > 0)
    throw new TallystickError("bad-input", `cannot write the page to ${out}: it is not empty`);
  const models = [];
  for (const name of model) models.push(await openStore(setup).resolve(name, setup.recipe));

  const write = async (folder: string, name: string, pieces: Parameters<typeof writePieces>[1]): Promise<void> => {
    await writing(join(out, folder), mkdir(join(out, folder), { recursive: true }));
    await writePieces(join(out, folder, name), pieces);
  };
  for (const [name, bytes] of site.assets) if (name !== "console.js") await write(site.folder, name, [bytes]);
  for (const { id, path } of models)
    await write("models", `${bytesToHex(id)}.tlm`, runsOfBytes(await fileSource(path)));
  const headers = Object.entries(site.headers).map(([name, value]) => `  ${name}: ${value}\n`);
  await write(".", "_headers", [utf8ToBytes(`/*\n${headers.join("")}`)]);
  await write(".", "index.html", [site.html("verifier", { hasConsole: false })]);

  if (options.json) printJson({ path: out, models: models.map(({ id }) => bytesToHex(id)) });
  else print(`The verifier is in ${out}. Put that folder on any web server.`);
  return EXIT.done;
}
