// Runs the built command line, as a user does.
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";

export const PROGRAM = fileURLToPath(new URL("../../bin/tallystick.js", import.meta.url));

/** A scratch folder with a home in it, both with awkward names. */
export function workspace() {
  const folder = mkdtempSync(join(tmpdir(), "tallystick é "));
  afterAll(() => rmSync(folder, { recursive: true }));
  const home = join(folder, "home");
  const path = (name: string) => join(folder, name);

  const start = (args: string[], { env = {}, program = PROGRAM } = {}) => {
    const child = spawn(process.execPath, [program, ...args], {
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
