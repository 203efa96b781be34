// Builds a part of the project: `build.js typescript`, or `build.js addon [flags for cmake-js]`.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const [part, ...flags] = process.argv.slice(2);
const isInstall = process.env.npm_lifecycle_event === "install";

// `npx tallystick` in a checkout runs the install scripts again, which would rewrite files under running programs.
if (process.env.npm_command === "exec" && existsSync(part === "addon" ? "build" : "dist")) process.exit(0);

// To install from git, npm first installs in a clone, which it then packs without the addon.
if (part === "addon" && process.env._PACOTE_NO_PREPARE_) process.exit(0);

function succeeds(tool, program, ...words) {
  const folder = dirname(createRequire(import.meta.url).resolve(`${tool}/package.json`));
  return (
    spawnSync(process.execPath, [join(folder, program), ...words, ...flags], { stdio: ["ignore", 2, 2] }).status === 0
  );
}

/** It configures each time, so that an nvcc which has come since is found. */
function buildAddon(cuda) {
  const cmake = (command) =>
    succeeds("cmake-js", "bin/cmake-js", command, "--log-level=error", `--CDTALLYSTICK_CUDA=${cuda}`);
  return cmake("configure") ? cmake("build") : cmake("rebuild");
}

if (part === "typescript") {
  process.exitCode = succeeds("typescript", "bin/tsc") ? 0 : 1;
  await import("./bundle.js");
} else if (process.platform === "win32") {
  console.error("The cpu and cuda back ends do not build on Windows, except under WSL. The wasm back end will serve.");
  process.exitCode = isInstall ? 0 : 1;
} else if (!isInstall) {
  process.exitCode = buildAddon("ON") ? 0 : 1;
} else if (!buildAddon("ON")) {
  // An install always succeeds, with the best back ends that build.
  console.error(
    buildAddon("OFF")
      ? "The cuda back end was not built: it needs nvcc 12 or later. The cpu back end will serve."
      : "The cpu back end was not built: it needs CMake and a C++20 compiler. The wasm back end will serve.",
  );
}
