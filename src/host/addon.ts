// The C++ addon, which holds the cpu and cuda back ends.
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { pieceDigestBytes } from "../contract/digest.ts";
import { type ErrorCode, messageOf, TallystickError } from "../contract/errors.ts";
import type { Program } from "../contract/program.ts";
import { tensorBytes } from "../contract/tensor.ts";
import {
  type Batch,
  type Machine,
  PAGE_POSITIONS,
  type SealSums,
  storedWidth,
  type Values,
} from "../engine/backend.ts";

/** What kernels/addon.cc exports. */
export interface Addon {
  instructionSets: string[];
  findGpu(): { name: string; freeBytes: number };
  Machine: new (backend: "cpu" | "cuda", program: object, options: object) => NativeMachine;
}

interface NativeMachine extends Pick<Machine, "upload" | "run" | "readRow" | "close"> {
  read(slot: number, digits: Int32Array, exponents: Int32Array): void;
  write(slot: number, digits: Int32Array, exponents: Int32Array): void;
  readPage(cache: number, page: number, numbers: Int32Array): void;
  digestPieces(slot: number, rows: number, digests: Uint8Array): void;
  bestTokens(slot: number, tokens: Int32Array): void;
  takeSealSums(): { tensor: number; inputs: BigInt64Array; low: bigint; high: bigint }[];
}

export function loadAddon(): Addon {
  if (process.platform === "win32")
    throw new TallystickError("backend-unavailable", "the addon does not build on Windows, except under WSL");
  const load = createRequire(import.meta.url);
  try {
    return load("../../build/Release/tallystick.node");
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === "MODULE_NOT_FOUND";
    const cause = missing ? "is not built" : `does not load (${messageOf(error)})`;
    // Unlike `npm rebuild`, this works from any folder, however we were installed, and where install scripts are off.
    const command = `npm run build:addon --prefix "${dirname(load.resolve("../../package.json"))}"`;
    throw new TallystickError(
      "backend-unavailable",
      `the addon ${cause}; with CMake and a C++20 compiler installed, run: ${command}`,
    );
  }
}

export class AddonMachine implements Machine {
  readonly #native: NativeMachine;
  readonly #program: Program;
  readonly digestPieces?: Machine["digestPieces"];
  readonly bestTokens?: Machine["bestTokens"];

  constructor(addon: Addon, backend: "cpu" | "cuda", program: Program, options: Record<string, unknown>) {
    const tensors = program.tensors.map((tensor) => ({ ...tensor, bytes: tensorBytes(tensor) }));
    this.#native = explained(() => new addon.Machine(backend, { ...program, tensors }, options));
    this.#program = program;
    if (options.digests) this.digestPieces = this.#digestPieces;
    if (options.bestTokens) this.bestTokens = this.#bestTokens;
  }

  upload(tensor: number, firstRow: number, bytes: Uint8Array): void {
    explained(() => this.#native.upload(tensor, firstRow, bytes));
  }

  async run(from: number, to: number, batch: Batch): Promise<void> {
    await this.#native.run(from, to, batch).catch(rethrow);
  }

  read(slot: number, rows: number): Values {
    const values = { digits: new Int32Array(rows * this.#program.slotWidths[slot]), exponents: new Int32Array(rows) };
    explained(() => this.#native.read(slot, values.digits, values.exponents));
    return values;
  }

  readRow(slot: number, row: number, digits: Int32Array): void {
    explained(() => this.#native.readRow(slot, row, digits));
  }

  write(slot: number, { digits, exponents }: Values): void {
    explained(() => this.#native.write(slot, digits, exponents));
  }

  readPage(cache: number, page: number): Int32Array {
    const numbers = new Int32Array(PAGE_POSITIONS * storedWidth(this.#program.caches[cache]));
    explained(() => this.#native.readPage(cache, page, numbers));
    return numbers;
  }

  takeSealSums(): SealSums[] {
    const sums = explained(() => this.#native.takeSealSums());
    return sums.map(({ tensor, inputs, low, high }) => ({ tensor, inputs, totals: (high << 64n) + low }));
  }

  close(): void {
    this.#native.close();
  }

  #digestPieces(slot: number, rows: number): Uint8Array {
    const digests = new Uint8Array(rows * pieceDigestBytes(this.#program.slotWidths[slot]));
    explained(() => this.#native.digestPieces(slot, rows, digests));
    return digests;
  }

  #bestTokens(slot: number, rows: number): Int32Array {
    const tokens = new Int32Array(rows);
    explained(() => this.#native.bestTokens(slot, tokens));
    return tokens;
  }
}

function rethrow(error: unknown): never {
  const { failure } = error as { failure?: ErrorCode };
  throw failure ? new TallystickError(failure, messageOf(error)) : error;
}

/** Gives the addon's expected failures their codes. */
export function explained<Result>(call: () => Result): Result {
  try {
    return call();
  } catch (error) {
    return rethrow(error);
  }
}
