// Writes the licences of the crates in the committed WebAssembly. It needs cargo, so its result is committed too.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { notices } from "./notices.js";

function linkedCrates(module) {
  const cargo = (...words) =>
    execFileSync("cargo", [...words, "--locked"], { cwd: module, encoding: "utf8", maxBuffer: 2 ** 26 });
  const target = "wasm32-unknown-unknown";
  const tree = cargo("tree", "--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none");
  const linked = new Set(tree.match(/^\S+ v\S+/gm));
  const { packages } = JSON.parse(cargo("metadata", "--format-version", "1", "--filter-platform", target));
  return packages.filter(({ name, version, source }) => source && linked.has(`${name} v${version}`));
}

const crates = new Map(["wasm/text", "wasm/reference"].flatMap(linkedCrates).map((crate) => [crate.id, crate]));
const works = [...crates.values()].map((crate) => ({ ...crate, folder: dirname(crate.manifest_path) }));
writeFileSync(
  "scripts/crate-notices.txt",
  `The WebAssembly modules hold code of these Rust crates.\n\n${notices(works)}`,
);
