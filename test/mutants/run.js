// Turns off each check of the verifier in turn, and demands that a test then fails. An argument picks checks by file.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FILES, instrument } from "./instrument.js";

const TESTS = ["vectors/vectors", "test/audit/", "evidence/envelope", "ledger/excerpt", "trace/proof"];
/** Of the tests in which a check refused, so many are tried. */
const MOST_TRIES = 8;

const scratch = mkdtempSync(join(tmpdir(), "tallystick-mutants-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

function vitest(env, ...words) {
  const flags = { env: { ...process.env, TEST_ONLY: "wasm direct$", ...env }, encoding: "utf8" };
  return spawnSync(process.execPath, ["node_modules/vitest/vitest.mjs", "run", "--bail=1", ...words], flags);
}

const sound = vitest({ MUTANT: "none", MUTANT_LOG: join(scratch, "log") }, ...TESTS);
if (sound.status !== 0) throw new Error(`the tests fail with every check on:\n${sound.stdout}${sound.stderr}`);
const refusals = readFileSync(join(scratch, "log"), "utf8")
  .trimEnd()
  .split("\n")
  .map((line) => JSON.parse(line));
// These start soonest.
const rank = ({ testPath }) => ["vectors", "rare"].findIndex((name) => testPath.includes(name));
refusals.sort((a, b) => rank(b) - rank(a));

const ids = readdirSync("src", { recursive: true })
  .map((name) => `src/${name}`)
  .filter((file) => FILES.test(file) && file.includes(process.argv[2] ?? ""))
  .flatMap((file) => instrument(readFileSync(file, "utf8"), file).ids);

const survivors = ids.filter((id) => {
  const tests = refusals.filter((refusal) => refusal.id === id).slice(0, MOST_TRIES);
  const fails = ({ testPath, name = "" }) => {
    const pattern = name.replaceAll(" > ", " ").replace(/[^\w ]/g, ".");
    return /Tests .*\d+ failed/.test(vitest({ MUTANT: id, NO_COLOR: "1" }, testPath, "-t", pattern).stdout);
  };
  const isCaught = tests.some(fails);
  console.log(`${isCaught ? "caught  " : tests.length > 0 ? "SURVIVED" : "UNTESTED"} ${id}`);
  return !isCaught;
});
console.log(`${ids.length - survivors.length} of ${ids.length} checks are missed when they are off`);
process.exitCode = survivors.length > 0 || ids.length === 0 ? 1 : 0;
