import { closeSync, constants, fdatasyncSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from "node:fs";
import { TallystickError } from "../contract/errors.ts";
import { OWNER_ONLY, reasonOf, writingSync } from "./files.ts";

/** A private file that is read and written in place. Its failures name it. */
export class OpenFile {
  readonly path: string;
  readonly #descriptor: number;

  /** To write, it is created if need be. */
  constructor(path: string, mode: "read" | "write") {
    this.path = path;
    this.#descriptor =
      mode === "read"
        ? this.#reading(() => openSync(path, "r"))
        : writingSync(path, () => openSync(path, constants.O_RDWR | constants.O_CREAT, OWNER_ONLY));
  }

  get size(): number {
    return this.#reading(() => fstatSync(this.#descriptor).size);
  }

  /** Fewer bytes, if the file ends first. */
  read(offset: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(
      0,
      this.#reading(() => readSync(this.#descriptor, bytes, 0, length, offset)),
    );
  }

  write(offset: number, bytes: Uint8Array): void {
    for (let done = 0; done < bytes.length; ) {
      done += writingSync(this.path, () =>
        writeSync(this.#descriptor, bytes, done, bytes.length - done, offset + done),
      );
    }
  }

  truncate(size: number): void {
    writingSync(this.path, () => ftruncateSync(this.#descriptor, size));
  }

  sync(): void {
    writingSync(this.path, () => fdatasyncSync(this.#descriptor));
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  #reading<Result>(action: () => Result): Result {
    try {
      return action();
    } catch (cause) {
      throw new TallystickError("storage", `cannot read ${this.path}: ${reasonOf(cause)}`, { cause });
    }
  }
}
