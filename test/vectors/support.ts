import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export function readCases(name: string) {
  return readFileSync(inProject(`vectors/${name}.jsonl`), "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}

export function writeCases(name: string, cases: object[]) {
  writeFileSync(inProject(`vectors/${name}.jsonl`), cases.map((each) => `${JSON.stringify(each)}\n`).join(""));
}
