// What a job must keep, and memory need not hold.
import { unlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import type { Spool } from "../audit/trace/tracer.ts";
import type { Table } from "../audit/verify/table.ts";
import { temporaryPath } from "./files.ts";
import { OpenFile } from "./open-file.ts";

/** It has no name, so it goes when the process ends, however that happens. */
function scratchFile(): OpenFile {
  const file = new OpenFile(temporaryPath(tmpdir()), "write");
  unlinkSync(file.path);
  return file;
}

const BUFFER_BYTES = 2 ** 22;

/** Bytes that only grow at their end. A file is opened once they outgrow a buffer. */
export class Tape implements Spool {
  size: number;
  #file?: OpenFile;
  readonly #open: () => OpenFile;
  readonly #buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  #written: number;

  constructor(open = scratchFile, existing?: OpenFile) {
    this.#open = open;
    this.#file = existing;
    this.size = this.#written = existing?.size ?? 0;
  }

  append(bytes: Uint8Array): void {
    for (let done = 0; done < bytes.length; ) {
      if (this.size - this.#written === BUFFER_BYTES) this.flush();
      const part = bytes.subarray(done, done + BUFFER_BYTES - (this.size - this.#written));
      this.#buffer.set(part, this.size - this.#written);
      this.size += part.length;
      done += part.length;
    }
  }

  read(offset: number, length: number): Buffer {
    const [start, end] = [offset, Math.min(offset + length, this.size)].map((at) => Math.max(0, at - this.#written));
    const stored =
      offset < this.#written ? this.#file?.read(offset, Math.min(length, this.#written - offset)) : undefined;
    return stored && end === 0
      ? stored
      : Buffer.concat([stored ?? new Uint8Array(), this.#buffer.subarray(start, end)]);
  }

  source(): ReturnType<Spool["source"]> {
    return { size: this.size, read: async (offset, length) => this.read(offset, length) };
  }

  flush(): void {
    this.#file ??= this.#open();
    this.#file.write(this.#written, this.#buffer.subarray(0, this.size - this.#written));
    this.#written = this.size;
  }

  /** Drops all from here on. Only before anything is appended. */
  rewind(size: number): void {
    this.#file?.truncate(size);
    this.size = this.#written = size;
  }

  close(): void {
    this.#file?.close();
    this.#file = undefined;
  }
}

const KEY_BYTES = 32;
/** A record: the key, where the one before it in its list begins plus one (6), its value's length (4), and the value. */
const HEAD_BYTES = KEY_BYTES + 10;
const SHEET_LISTS = 2 ** 13;

/** A hash table whose lists lie on a tape. It holds 16 MiB at most, however many keys it has. */
export class TapeTable implements Table {
  readonly #tape: Tape;
  /** Where each list's last record begins, plus one. It comes in sheets, so that a small audit stays small. */
  readonly #sheets: Float64Array[] = [];

  /** It takes over the whole records that the tape already has. */
  constructor(tape = new Tape()) {
    this.#tape = tape;
    let offset = 0;
    while (offset + HEAD_BYTES <= tape.size) {
      const head = tape.read(offset, HEAD_BYTES);
      const end = offset + HEAD_BYTES + head.readUInt32LE(KEY_BYTES + 6);
      if (end > tape.size || head.readUIntLE(KEY_BYTES, 6) !== this.#latest(head)) break;
      this.#link(head, offset);
      offset = end;
    }
    tape.rewind(offset);
  }

  get(key: Uint8Array): Uint8Array | undefined {
    for (let offset = this.#latest(key) - 1; offset >= 0; ) {
      const head = this.#tape.read(offset, HEAD_BYTES);
      if (head.length < HEAD_BYTES) break;
      if (head.subarray(0, KEY_BYTES).equals(key))
        return this.#tape.read(offset + HEAD_BYTES, head.readUInt32LE(KEY_BYTES + 6));
      offset = Math.min(head.readUIntLE(KEY_BYTES, 6), offset) - 1;
    }
    return undefined;
  }

  set(key: Uint8Array, value: Uint8Array): void {
    const head = Buffer.allocUnsafe(HEAD_BYTES);
    head.set(key);
    head.writeUIntLE(this.#latest(key), KEY_BYTES, 6);
    head.writeUInt32LE(value.length, KEY_BYTES + 6);
    this.#link(key, this.#tape.size);
    this.#tape.append(head);
    this.#tape.append(value);
  }

  close(): void {
    this.#tape.close();
  }

  #latest(key: Uint8Array): number {
    return this.#sheets[key[0]]?.[listOf(key)] ?? 0;
  }

  #link(key: Uint8Array, offset: number): void {
    this.#sheets[key[0]] ??= new Float64Array(SHEET_LISTS);
    this.#sheets[key[0]][listOf(key)] = offset + 1;
  }
}

function listOf(key: Uint8Array): number {
  return (key[1] | (key[2] << 8)) % SHEET_LISTS;
}
