// Builds a part of the project: `build.js typescript`, or `build.js addon [flags for cmake-js]`.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const PARTS = {
  typescript: { tool: "typescript", program: "bin/tsc", flags: [], output: "dist" },
  addon: { tool: "cmake-js", program: "bin/cmake-js", flags: ["compile", "--log-level=error"], output: "build" },
};

const [name, ...extraFlags] = process.argv.slice(2);
const { tool, program, flags, output } = PARTS[name];

// `npx tallystick` in a checkout runs the install scripts again, which would rewrite files under running programs.
if (process.env.npm_command === "exec" && existsSync(output)) process.exit(0);

const folder = dirname(createRequire(import.meta.url).resolve(`${tool}/package.json`));
const { status } = spawnSync(process.execPath, [join(folder, program), ...flags, ...extraFlags], {
  stdio: ["ignore", 2, 2],
});

if (status !== 0 && name === "addon" && process.env.npm_lifecycle_event === "install") {
  console.error("The cpu back end was not built: it needs CMake and a C++20 compiler. The wasm back end will serve.");
} else {
  process.exitCode = status ?? 1;
}
