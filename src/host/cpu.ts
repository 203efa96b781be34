import { createRequire } from "node:module";
import { messageOf, TallystickError } from "../contract/errors.ts";
import type { Program } from "../contract/program.ts";
import { tensorBytes } from "../contract/tensor.ts";
import type { Arithmetic, Backend, Batch, Machine, SealSums, Values } from "../engine/backend.ts";

/** What kernels/addon.cc exports. */
interface Addon {
  instructionSets: string[];
  CpuMachine: new (program: object, instructionSet: string, ring: boolean, threads: number) => NativeMachine;
}

interface NativeMachine extends Pick<Machine, "upload" | "run" | "close"> {
  read(slot: number, digits: Int32Array, exponents: Int32Array): void;
  write(slot: number, digits: Int32Array, exponents: Int32Array): void;
  takeSealSums(): { tensor: number; inputs: BigInt64Array; low: bigint; high: bigint }[];
}

function loadAddon(): Addon {
  try {
    return createRequire(import.meta.url)("../../build/Release/tallystick.node");
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === "MODULE_NOT_FOUND";
    const cause = missing ? "is not built" : `does not load (${messageOf(error)})`;
    throw new TallystickError(
      "backend-unavailable",
      `the cpu back end's addon ${cause}; install CMake and a C++20 compiler, then run "npm run build:addon"`,
    );
  }
}

/** The instruction sets that this processor can run, best first. */
export function cpuInstructionSets(): string[] {
  return loadAddon().instructionSets;
}

export interface CpuOptions {
  arithmetic: Arithmetic;
  threads: number;
  instructionSet?: string;
}

export async function cpuBackend({ arithmetic, threads, instructionSet }: CpuOptions): Promise<Backend> {
  const { CpuMachine, instructionSets } = loadAddon();
  const chosen = instructionSet ?? instructionSets[0];
  if (!instructionSets.includes(chosen)) {
    const known = instructionSets.join(", ");
    throw new TallystickError("backend-unavailable", `the cpu back end cannot use ${chosen} here, only ${known}`);
  }
  return {
    name: "cpu",
    arithmetic,
    detail: `${chosen}, ${threads} ${threads === 1 ? "thread" : "threads"}`,
    async open(program) {
      const tensors = program.tensors.map((tensor) => ({ ...tensor, bytes: tensorBytes(tensor) }));
      const native = explained(() => new CpuMachine({ ...program, tensors }, chosen, arithmetic === "ring", threads));
      return new AddonMachine(native, program);
    },
  };
}

class AddonMachine implements Machine {
  readonly #native: NativeMachine;
  readonly #program: Program;

  constructor(native: NativeMachine, program: Program) {
    this.#native = native;
    this.#program = program;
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

  write(slot: number, { digits, exponents }: Values): void {
    explained(() => this.#native.write(slot, digits, exponents));
  }

  takeSealSums(): SealSums[] {
    return this.#native
      .takeSealSums()
      .map(({ tensor, inputs, low, high }) => ({ tensor, inputs, totals: (high << 64n) + low }));
  }

  close(): void {
    this.#native.close();
  }
}

function rethrow(error: unknown): never {
  const outOfMemory = (error as NodeJS.ErrnoException).code === "out-of-memory";
  throw outOfMemory ? new TallystickError("out-of-memory", messageOf(error)) : error;
}

function explained<Result>(call: () => Result): Result {
  try {
    return call();
  } catch (error) {
    return rethrow(error);
  }
}
