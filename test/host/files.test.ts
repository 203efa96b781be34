import { execFile, spawnSync } from "node:child_process";
import {
  linkSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { fileSource, readText, removeAbandoned, temporaryPath, writeAtomically } from "../../src/host/files.ts";
import { checkTarget } from "../../src/host/target.ts";
import { expectRejection, scratchFolder } from "../model/support.ts";

function scratchFile(content: string | Uint8Array): { folder: string; path: string } {
  const folder = scratchFolder();
  writeFileSync(join(folder, "file"), content);
  return { folder, path: join(folder, "file") };
}

test("text loses its byte order mark and nothing else", async () => {
  expect(await readText(scratchFile("\ufeffa\r\n\0é").path)).toBe("a\r\n\0é");
  expect(await readText(scratchFile(Buffer.from("\ufeffé", "utf16le")).path)).toBe("é");
});

test("a file that cannot be read is named, with the cause", async () => {
  const { folder, path } = scratchFile(Buffer.from("café", "latin1"));
  await expectRejection(readText(path), "bad-input", path, "not valid UTF-8");
  await expectRejection(readText(folder), "bad-input", `cannot read ${folder}: it is a folder`);
  await expectRejection(readText(`${path}x`), "bad-input", `cannot read ${path}x: no such file`);
  await expectRejection(fileSource(folder), "bad-input", "not a plain file");
});

test("a source reads ranges, and notices a file that shrinks", async () => {
  const { path } = scratchFile("0123456789");
  const source = await fileSource(path);
  expect([source.size, `${Buffer.from(await source.read(7, 3))}`]).toEqual([10, "789"]);
  truncateSync(path, 9);
  await expectRejection(source.read(7, 3), "bad-input", "became shorter");
});

test("a target is refused if it is a folder, has none, or is an input under any name", async () => {
  const { folder, path } = scratchFile("input");
  symlinkSync(path, `${path}.soft`);
  linkSync(path, `${path}.hard`);
  for (const name of [path, `${path}.soft`, `${path}.hard`]) {
    await expectRejection(checkTarget(name, [path]), "bad-input", `it is the input ${path}`);
  }
  await expectRejection(checkTarget(folder, []), "bad-input", "it is a folder");
  await expectRejection(checkTarget(join(folder, "new/"), []), "bad-input", "it is a folder");
  await expectRejection(checkTarget(join(folder, "no", "file"), []), "bad-input", "there is no folder");
  await expectRejection(checkTarget("", []), "bad-input", "is empty");
  await expect(checkTarget(path, [`${path}.absent`])).resolves.toBeUndefined();
  await expect(checkTarget(join(folder, "new"), [path])).resolves.toBeUndefined();
});

test("a write shows only once it is whole, through a link and with its mode", async () => {
  const { folder, path } = scratchFile("old");
  symlinkSync(path, `${path}.link`);
  const write = async (append: (bytes: Uint8Array) => Promise<void>): Promise<void> => {
    await append(Buffer.from("ne"));
    expect(readFileSync(path, "utf8")).toBe("old");
    await append(Buffer.from("w"));
  };
  await writeAtomically(`${path}.link`, write, 0o600);
  expect([readFileSync(path, "utf8"), statSync(path).mode & 0o777]).toEqual(["new", 0o600]);
  expect([lstatSync(`${path}.link`).isSymbolicLink(), readdirSync(folder)]).toEqual([true, ["file", "file.link"]]);
});

test("a failed write leaves all as it was", async () => {
  const { folder, path } = scratchFile("old");
  const failing = writeAtomically(path, (append) => append(Buffer.from("new")).then(() => Promise.reject("stop")));
  await expect(failing).rejects.toBe("stop");
  expect([readFileSync(path, "utf8"), readdirSync(folder)]).toEqual(["old", ["file"]]);
  await expectRejection(
    writeAtomically(join(path, "below"), async () => {}),
    "storage",
    "below: not a directory",
  );
});

test("a pipe is written to, not replaced", async () => {
  const pipe = join(scratchFolder(), "pipe");
  spawnSync("mkfifo", [pipe]);
  const reader = promisify(execFile)("cat", [pipe], { timeout: 20_000 });
  await writeAtomically(pipe, (append) => append(Buffer.from("through")));
  expect([(await reader).stdout, statSync(pipe).isFIFO()]).toEqual(["through", true]);
});

test("a temporary file is abandoned when its process is gone or, on another host, when it is a week old", async () => {
  const folder = scratchFolder();
  const ours = temporaryPath(folder);
  const dead = ours.replace(`-${process.pid}-`, `-${spawnSync("true").pid}-`);
  const [foreign, old] = ["00000000", "00000001"].map((host) => dead.replace(/(?<=\.tallystick-)\w+/, host));
  const stranger = join(folder, "notes.tmp");
  for (const path of [ours, dead, foreign, old, stranger]) writeFileSync(path, "");
  for (const path of [old, stranger]) utimesSync(path, 1, 1);
  await removeAbandoned(folder);
  expect(readdirSync(folder).sort()).toEqual([ours, foreign, stranger].map((path) => basename(path)).sort());
});
