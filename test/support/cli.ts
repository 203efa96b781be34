// Runs the built command line, as a user does.
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";

export const PROGRAM = fileURLToPath(new URL("../../bin/tallystick.js", import.meta.url));

export const SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac";
/** Kept between runs, to save that model's download. */
export const KEPT_HOME = fileURLToPath(new URL("../../build-test-home", import.meta.url));

/** A scratch folder with a home in it, both with awkward names. */
export function workspace() {
  const folder = mkdtempSync(join(tmpdir(), "tallystick é "));
  afterAll(() => rmSync(folder, { recursive: true }));
  const home = join(folder, "home");
  const path = (name: string) => join(folder, name);

  const start = (args: string[], { env = {}, program = PROGRAM, uid = undefined, roomKiB = undefined } = {}) => {
    // A limit on the size of files makes a write fail half way, as a full disk does.
    const shell = roomKiB === undefined ? [] : ["bash", "-c", `ulimit -f ${roomKiB}; exec "$@"`, "-"];
    const [command, ...rest] = [...shell, process.execPath, program, ...args];
    const child = spawn(command, rest, {
      uid,
      cwd: folder,
      env: { ...process.env, TALLYSTICK_HOME: home, ...env },
    });
    const [out, err] = [[], []];
    child.stdout.on("data", (chunk) => out.push(chunk));
    child.stderr.on("data", (chunk) => err.push(chunk));
    child.stdin.on("error", () => {});
    const ended = new Promise((resolve) => child.on("close", resolve)).then((status) => {
      const [stdout, stderr] = [out, err].map((chunks) => Buffer.concat(chunks).toString());
      const lines = args.includes("--json")
        ? stdout
            .split("\n")
            .filter(Boolean)
            .map((line) => JSON.parse(line))
        : [];
      return { status, stdout, stderr, lines, json: lines[0] };
    });
    return { child, ended };
  };

  return {
    home,
    path,
    start,
    write(name: string, content: string | Uint8Array) {
      writeFileSync(path(name), content);
      return name;
    },
    call(args: string[], { input = "" as string | Uint8Array, ...options } = {}) {
      const { child, ended } = start(args, options);
      child.stdin.end(input);
      return ended;
    },
  };
}
