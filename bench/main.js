// npm run bench -- [SUITE] [flags]. Each suite prints lines of JSON, and `SUITE --help` lists its flags.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const SUITES = ["speed", "turn", "speculation", "serve", "audit", "browser", "ledger"];

const given = process.argv.slice(2);
const name = !given[0] || given[0].startsWith("-") ? SUITES[0] : given.shift();
if (name !== "all" && !SUITES.includes(name)) throw new Error(`the suites are ${SUITES.join(", ")}, and all`);
if (given.includes("--help")) console.log(`The suites are ${SUITES.join(", ")}, and all. The first is the default.\n`);

for (const suite of name === "all" ? SUITES : [name]) {
  if (name === "all") console.error(`== ${suite}`);
  const program = fileURLToPath(new URL(`${suite}.js`, import.meta.url));
  const { status } = spawnSync(process.execPath, [program, ...given], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}
