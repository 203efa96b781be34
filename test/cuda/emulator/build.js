// Builds the addon with the emulator in place of CUDA. It lands outside build/, where the product never looks.
import { execFile, execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const require = createRequire(import.meta.url);
const HERE = fileURLToPath(new URL(".", import.meta.url));
export const ROOT = join(HERE, "../../..");
export const OUT = join(ROOT, "build-emulator");

const FLAGS = ["-std=c++20", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Wshadow", "-Werror", `-I${HERE}`];
const SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
const NODE_FLAGS = ["-DNAPI_CPP_EXCEPTIONS", "-DNAPI_VERSION=8"].concat(
  [require("node-api-headers").include_dir, require("node-addon-api").include_dir].map((dir) => `-isystem${dir}`),
);

const compiler = (...flags) =>
  promisify(execFile)("g++", flags).catch(({ stderr, message }) => Promise.reject(new Error(stderr || message)));

async function compile(source, flags) {
  const object = join(OUT, `${basename(source)}.o`);
  await compiler(...FLAGS, ...flags, "-c", "-xc++", source, "-o", object);
  return object;
}

let unchanging;

function compileUnchanging() {
  const host = ["addon.cc", "cpu/cpu.cc", "cpu/pool.cc", "cpu/isa/portable.cc"];
  // The fibers switch stacks behind the back of a shadow stack.
  const emulator = ["threads.cc", "instructions.cc", "runtime.cc"];
  return Promise.all([
    ...host.map((file) => compile(join(ROOT, "kernels", file), NODE_FLAGS)),
    ...emulator.map((file) => compile(join(HERE, file), ["-O3", "-fcf-protection=none"])),
  ]);
}

/** Returns the environment in which Node can load it. `kernels` may be a copy, with a fault planted in it. */
export async function buildEmulator(kernels = join(ROOT, "kernels")) {
  mkdirSync(OUT, { recursive: true });
  unchanging ??= compileUnchanging();
  const machine = compile(join(kernels, "cuda/machine.cu"), ["-O2", "-g1", "-Wno-unknown-pragmas", ...SANITIZERS]);
  const addon = join(OUT, "emulator.node");
  await compiler("-shared", ...SANITIZERS, ...(await Promise.all([unchanging, machine])).flat(), "-o", addon);
  const library = (name) => execFileSync("g++", [`-print-file-name=${name}`], { encoding: "utf8" }).trim();
  return {
    TEST_CUDA_EMULATOR: addon,
    TEST_PRELOAD: `${library("libasan.so")} ${library("libstdc++.so")}`,
    // Node leaks by design, and WebAssembly needs its own handler of faults.
    ASAN_OPTIONS: "detect_leaks=0:handle_segv=0:detect_stack_use_after_return=0:malloc_context_size=0",
  };
}
