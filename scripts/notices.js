// The licences of others' code that we ship inside our own files.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const RULE = "=".repeat(80);

/** Each work has a name, a version, a license and a folder. A text that several share is given once. */
export function notices(works) {
  const titlesByText = new Map();
  for (const { name, version, license, folder } of works) {
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|copyright|notice)/i.test(file));
    if (files.length === 0) throw new Error(`${folder} has no licence file`);
    for (const file of files.sort()) {
      const text = readFileSync(join(folder, file), "utf8").replaceAll("\r\n", "\n").trimEnd();
      titlesByText.set(text, [...(titlesByText.get(text) ?? []), `${name} ${version} (${license})`]);
    }
  }
  return [...titlesByText].map(([text, titles]) => [RULE, ...titles, RULE, "", text, ""].join("\n")).join("\n");
}

/** For the packages that esbuild took code from. */
export function packageNotices(metafile) {
  const folders = Object.values(metafile.outputs)
    .flatMap(({ inputs }) => Object.keys(inputs))
    .flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
  const read = (folder) => ({ ...JSON.parse(readFileSync(join(folder, "package.json"))), folder });
  return notices([...new Set(folders)].sort().map(read));
}
