import { TallystickError } from "../../src/contract/errors.ts";
import type { Backend } from "../../src/engine/backend.ts";
import { cpuBackend, cpuInstructionSets } from "../../src/host/cpu.ts";
import { wasmBackend } from "../../src/host/wasm.ts";

/** One way of running the operations: a back end, an arithmetic and a set of kernels. */
export interface Variant {
  label: string;
  backend(threads: number): Promise<Backend>;
}

function variant(label: string, start: (threads: number) => Promise<Backend>): Variant {
  const started: Promise<Backend>[] = [];
  return { label, backend: (threads) => (started[threads] ??= start(threads)) };
}

function findInstructionSets(): { sets: string[]; missing?: string } {
  try {
    return { sets: cpuInstructionSets() };
  } catch (error) {
    if (error instanceof TallystickError && error.code === "backend-unavailable") {
      return { sets: [], missing: error.message };
    }
    throw error;
  }
}

const { sets, missing } = findInstructionSets();

/** Why the cpu back end cannot be tested here, if it cannot. */
export const cpuMissing = missing;

export const VARIANTS: Variant[] = [
  variant("wasm direct", (threads) => wasmBackend({ arithmetic: "direct", threads })),
  variant("wasm direct scalar", (threads) => wasmBackend({ arithmetic: "direct", threads, scalar: true })),
  variant("wasm ring", (threads) => wasmBackend({ arithmetic: "ring", threads })),
  ...sets.flatMap((instructionSet) =>
    (["direct", "ring"] as const).map((arithmetic) =>
      variant(`cpu ${arithmetic} ${instructionSet}`, (threads) => cpuBackend({ arithmetic, threads, instructionSet })),
    ),
  ),
];
