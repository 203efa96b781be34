// Builds the cpu back end. With --optional, as at install, a failure only leaves the wasm back end to serve.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";

const optional = process.argv.includes("--optional");
const cmakeJs = createRequire(import.meta.url).resolve("cmake-js/bin/cmake-js");
const flags = process.argv.slice(2).filter((flag) => flag !== "--optional");
const { status } = spawnSync(process.execPath, [cmakeJs, "compile", "--log-level=error", ...flags], {
  stdio: ["ignore", 2, 2],
});

if (status !== 0) {
  console.error("The cpu back end was not built: it needs CMake and a C++20 compiler.");
  if (optional) console.error("The wasm back end will serve instead. It gives the same results, more slowly.");
  else process.exitCode = 1;
}
