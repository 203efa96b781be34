import { hash, randomBytes } from "node:crypto";
import { closeSync, createReadStream, fstat, openSync, read, rmSync, type Stats } from "node:fs";
import { type FileHandle, open, readdir, readFile, realpath, rename, rm, stat } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { getSystemErrorMap, promisify } from "node:util";
import { checkTextBytes, decodeFile, type TextLimit } from "../contract/decode.ts";
import { messageOf, TallystickError } from "../contract/errors.ts";
import { readWhole } from "../evidence/containers.ts";
import type { ByteSource } from "../model/file.ts";

export type Append = (bytes: Uint8Array) => Promise<void>;

/** The mode of a file that holds a key or a conversation. */
export const OWNER_ONLY = 0o600;

/** Stands for standard input in `identityOf`, also where there is no such path. */
const STANDARD_INPUT = "/dev/stdin";

const readInto = promisify(read);

const HOST = hash("sha256", hostname()).slice(0, 8);
const ABANDONED_MS = 7 * 24 * 3600 * 1000;
const EVERYTHING = { recursive: true, force: true };
const REPLACE_TRIES = 20;
const REPLACE_PAUSE_MS = 50;
const temporaries = new Set<string>();

export function readBytes(path: string): Promise<Uint8Array> {
  return reading(path, () => readFile(path));
}

export async function readText(path: string, limit: TextLimit = "smallFileBytes"): Promise<string> {
  checkTextBytes(path, (await statOf(path))?.size ?? 0, limit);
  return readTextStream(createReadStream(path), path, limit);
}

export async function readTextStream(stream: Readable, what: string, limit: TextLimit): Promise<string> {
  try {
    return decodeFile(await readWhole(stream[Symbol.asyncIterator](), what, limit), what);
  } catch (error) {
    stream.destroy();
    return error instanceof TallystickError ? Promise.reject(error) : reading(what, () => Promise.reject(error));
  }
}

export function listFolder(folder: string): Promise<string[]> {
  return reading(folder, async () => (await readdir(folder)).sort());
}

/** Enough to tell kinds of file apart. */
export async function readHead(path: string): Promise<Uint8Array> {
  const source = await fileSource(path);
  return source.read(0, Math.min(source.size, 256));
}

/** Undefined if nothing can be reached at the path. Follows links. */
export function statOf(path: string): Promise<Stats | undefined> {
  return stat(path).catch(() => undefined);
}

/** Equal for two paths to one file. Windows' file ids do not fit a Number. */
export function identityOf(path: string): Promise<string | undefined> {
  const status = path === STANDARD_INPUT ? promisify(fstat)(0, { bigint: true }) : stat(path, { bigint: true });
  return status.then(
    ({ dev, ino }) => `${dev}:${ino}`,
    () => undefined,
  );
}

/** Holds no descriptor between reads, so there is nothing to close. */
export async function fileSource(path: string): Promise<ByteSource> {
  const status = await reading(path, () => stat(path));
  if (!status.isFile()) throw new TallystickError("bad-input", `cannot read ${path}: it is not a plain file`);
  return {
    size: status.size,
    read: (offset, length, spare) => reading(path, () => fill(path, offset, spare ?? new Uint8Array(length))),
  };
}

async function fill(path: string, offset: number, bytes: Uint8Array): Promise<Uint8Array> {
  // Opening synchronously lets the read start at once, and go on while the caller computes.
  const descriptor = openSync(path, "r");
  try {
    for (let done = 0; done < bytes.length; ) {
      const { bytesRead } = await readInto(descriptor, bytes, done, bytes.length - done, offset + done);
      if (bytesRead === 0) throw new Error("it became shorter while it was being read");
      done += bytesRead;
    }
    return bytes;
  } finally {
    closeSync(descriptor);
  }
}

/** Afterwards the path holds all that `write` appended, durably, or is as it was. */
export async function writeAtomically(
  path: string,
  write: (append: Append) => Promise<void>,
  mode?: number,
): Promise<void> {
  // A pipe or a device must be written to, not replaced.
  if ((await statOf(path))?.isFile() === false) {
    return withFile(path, open(path, "w"), (file) => write(appender(path, file)));
  }
  const target = await followLinks(path);
  await withTemporary(dirname(target), async (temporary) => {
    await withFile(path, open(temporary, "wx", mode), async (file) => {
      await write(appender(path, file));
      await writing(path, file.sync());
    });
    await writing(path, replace(temporary, target));
  });
  await syncFolder(dirname(target));
}

/** Windows refuses while the target is open, as it is for a moment to a reader or a virus scanner. */
async function replace(source: string, target: string, tries = REPLACE_TRIES): Promise<void> {
  try {
    await rename(source, target);
  } catch (error) {
    const { code = "" } = error as NodeJS.ErrnoException;
    if (process.platform !== "win32" || !["EPERM", "EACCES", "EBUSY"].includes(code) || tries === 1) throw error;
    await setTimeout(REPLACE_PAUSE_MS);
    await replace(source, target, tries - 1);
  }
}

/** Lends a path in `folder`. Whatever is there at the end is removed, also if the process exits first. */
async function withTemporary<Result>(folder: string, use: (path: string) => Promise<Result>): Promise<Result> {
  const path = temporaryPath(folder);
  if (temporaries.size === 0) process.on("exit", removeTemporaries);
  temporaries.add(path);
  try {
    return await use(path);
  } finally {
    await rm(path, EVERYTHING).catch(() => {});
    temporaries.delete(path);
    if (temporaries.size === 0) process.off("exit", removeTemporaries);
  }
}

function removeTemporaries(): void {
  for (const path of temporaries) rmSync(path, EVERYTHING);
}

/** A tag that no other process picks. It holds our host and process id, which tell later whether we still run. */
export function ownerTag(): string {
  return `${HOST}-${process.pid}-${randomBytes(6).toString("hex")}`;
}

export function isAbandoned(tag: string): boolean {
  const [host, pid] = tag.split("-");
  return host === HOST && !isRunning(Number(pid));
}

/** Another host's process ids mean nothing here, so age decides. */
export async function isStale(path: string): Promise<boolean> {
  return Date.now() - ((await statOf(path))?.mtimeMs ?? 0) > ABANDONED_MS;
}

export function temporaryPath(folder: string): string {
  return join(folder, `.tallystick-${ownerTag()}.tmp`);
}

/** Removes what killed processes left in `folder`. */
export async function removeAbandoned(folder: string): Promise<void> {
  for (const name of await readdir(folder).catch(() => [])) {
    const tag = /^\.tallystick-([0-9a-f]{8}-\d+-[0-9a-f]{12})\.tmp$/.exec(name)?.[1];
    const path = join(folder, name);
    if (tag && (isAbandoned(tag) || (await isStale(path)))) await rm(path, EVERYTHING).catch(() => {});
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** Turns a failure of `action` into one that names the path. */
export function writing<Result>(path: string, action: Promise<Result>): Promise<Result> {
  return action.catch((cause) => Promise.reject(cannotWrite(path, cause)));
}

export function writingSync<Result>(path: string, action: () => Result): Result {
  try {
    return action();
  } catch (cause) {
    throw cannotWrite(path, cause);
  }
}

function cannotWrite(path: string, cause: unknown): TallystickError {
  return new TallystickError("storage", `cannot write ${path}: ${reasonOf(cause)}`, { cause });
}

const RUN_BYTES = 2 ** 20;

/** Writes many small pieces in a few large ones, as `writeAtomically` does. */
export function writePieces(
  path: string,
  pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  mode?: number,
): Promise<void> {
  const write = async (append: Append): Promise<void> => {
    const run: Uint8Array[] = [];
    let bytes = 0;
    for await (const piece of pieces) {
      run.push(piece);
      bytes += piece.length;
      if (bytes < RUN_BYTES) continue;
      await append(Buffer.concat(run.splice(0)));
      bytes = 0;
    }
    await append(Buffer.concat(run));
  };
  return writeAtomically(path, write, mode);
}

export function appender(path: string, file: FileHandle): Append {
  // Unlike write, writeFile goes on after a partial write.
  return (bytes) => writing(path, file.writeFile(bytes));
}

export async function withFile(
  path: string,
  opening: Promise<FileHandle>,
  use: (file: FileHandle) => Promise<void>,
): Promise<void> {
  const file = await writing(path, opening);
  try {
    await use(file);
  } finally {
    await writing(path, file.close());
  }
}

/** Makes a rename durable. Windows and some network file systems cannot sync a folder, and the file is whole anyway. */
export function syncFolder(folder: string): Promise<void> {
  return withFile(folder, open(folder, "r"), (handle) => handle.sync()).catch(() => {});
}

export function followLinks(path: string): Promise<string> {
  return realpath(path).catch(() => path);
}

/** Turns a failure of `action` into one that names the path. */
export function reading<Result>(path: string, action: () => Promise<Result>): Promise<Result> {
  return action().catch((cause) => {
    throw new TallystickError("bad-input", `cannot read ${path}: ${reasonOf(cause)}`, { cause });
  });
}

/** The system's words, without Node's addition of the call and the path. */
export function reasonOf(error: unknown): string {
  const { code, errno = 0 } = error as NodeJS.ErrnoException;
  return code === "EISDIR" ? "it is a folder" : (getSystemErrorMap().get(errno)?.[1] ?? messageOf(error));
}
