// `npm start [-- PROMPT] [flags of run]`: installs and builds, answers a prompt, and replays the receipt on the reference.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

function step(program, ...args) {
  const { status } = spawnSync(process.execPath, [program, ...args], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 2);
}

if (existsSync("node_modules/.package-lock.json")) {
  step(process.env.npm_execpath, "run", "--silent", "prepare");
  step(process.env.npm_execpath, "run", "--silent", "install");
} else {
  console.error("Installing, and compiling the kernels. This happens once.");
  step(process.env.npm_execpath, "ci", "--no-audit", "--no-fund");
}

const given = process.argv.slice(2);
const turn = given.length > 0 ? given : ["In two sentences, what is a receipt for?", "--max-tokens", "200"];
console.error(`\n$ tallystick run ${turn.map((word) => (word.includes(" ") ? JSON.stringify(word) : word)).join(" ")}`);
step("bin/tallystick.js", "run", ...turn);
console.error("\n$ tallystick verify last --backend wasm");
step("bin/tallystick.js", "verify", "last", "--backend", "wasm");
