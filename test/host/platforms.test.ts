// The branches for other systems, with their behaviour imitated. None of this has met the real ones.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { cpuBackend } from "../../src/host/cpu.ts";
import { writePieces } from "../../src/host/files.ts";
import { withLock } from "../../src/host/lock.ts";
import { expectRejection, scratchFolder } from "../model/support.ts";

vi.mock("node:fs/promises", async (original) => {
  const real = await original<typeof import("node:fs/promises")>();
  return { ...real, rename: vi.fn(real.rename) };
});
vi.mock("fs-native-extensions", () => Promise.reject(new Error("Cannot find addon")));

afterEach(() => {
  vi.restoreAllMocks();
  vi.mocked(rename).mockReset();
});

const beOn = (platform: NodeJS.Platform) => vi.spyOn(process, "platform", "get").mockReturnValue(platform);
const IN_USE = Object.assign(new Error("in use"), { code: "EPERM" });

test("on Windows, a file that is open for a moment is still replaced", async () => {
  const folder = scratchFolder();
  const path = join(folder, "file");
  beOn("win32");
  vi.mocked(rename).mockRejectedValueOnce(IN_USE).mockRejectedValueOnce(IN_USE);
  await writePieces(path, [Buffer.from("first")]);
  vi.mocked(rename).mockRejectedValue(IN_USE);
  await expectRejection(writePieces(path, [Buffer.from("second")]), "storage", `cannot write ${path}: in use`);
  expect([readFileSync(path, "utf8"), readdirSync(folder)]).toEqual(["first", ["file"]]);
});

test("elsewhere, a refusal to replace a file is final", async () => {
  beOn("darwin");
  vi.mocked(rename).mockRejectedValueOnce(IN_USE);
  await expectRejection(writePieces(join(scratchFolder(), "file"), []), "storage", "in use");
});

test("on Windows, the install and the cpu back end say that there is no addon", async () => {
  const windows = "data:text/javascript,Object.defineProperty(process, 'platform', { value: 'win32' })";
  const build = (event: string) =>
    spawnSync(process.execPath, ["--import", windows, "scripts/build.js", "addon"], {
      env: { npm_lifecycle_event: event },
      encoding: "utf8",
    });
  expect(build("install")).toMatchObject({ status: 0, stderr: expect.stringMatching(/Windows.*wasm back end/) });
  expect(build("build:addon").status).toBe(1);
  beOn("win32");
  await expectRejection(cpuBackend({ arithmetic: "direct", threads: 1 }), "backend-unavailable", "Windows");
});

test("where locks have no build, nothing goes on without one", async () => {
  const action = vi.fn();
  await expectRejection(withLock(join(scratchFolder(), "lock"), action), "storage", "no build for musl");
  expect(action).not.toHaveBeenCalled();
});
