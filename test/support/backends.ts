import { createRequire } from "node:module";
import { TallystickError } from "../../src/contract/errors.ts";
import type { Backend } from "../../src/engine/backend.ts";
import { cpuBackend, cpuInstructionSets } from "../../src/host/cpu.ts";
import { cudaBackend } from "../../src/host/cuda.ts";
import { wasm } from "../../src/host/wasm.ts";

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

export const HOST_VARIANTS: Variant[] = [
  variant("wasm direct", (threads) => wasm.backend({ arithmetic: "direct", threads })),
  variant("wasm direct scalar", (threads) => wasm.backend({ arithmetic: "direct", threads, scalar: true })),
  variant("wasm ring", (threads) => wasm.backend({ arithmetic: "ring", threads })),
  ...sets.flatMap((instructionSet) =>
    (["direct", "ring"] as const).map((arithmetic) =>
      variant(`cpu ${arithmetic} ${instructionSet}`, (threads) => cpuBackend({ arithmetic, threads, instructionSet })),
    ),
  ),
];

export const emulator = process.env.TEST_CUDA_EMULATOR;
export const CUDA_NAME = emulator ? "cuda-emulator" : "cuda";

/** On the emulator it goes by another name, so that nothing which it signs passes for a GPU's work. */
export async function startCuda(arithmetic: "direct" | "ring", tunings?: string[]): Promise<Backend> {
  const whole = await cudaBackend({ arithmetic }, emulator && createRequire(import.meta.url)(emulator));
  const renamed = (backend) => ({
    ...backend,
    name: CUDA_NAME,
    ladder: { ...backend.ladder, withTunings: (kept) => renamed(backend.ladder.withTunings(kept)) },
  });
  return renamed(tunings ? whole.ladder.withTunings(tunings) : whole);
}

const CUDA_VARIANTS: Variant[] = [
  variant(`${CUDA_NAME} direct`, () => startCuda("direct")),
  variant(`${CUDA_NAME} direct plain`, () => startCuda("direct", [])),
  variant(`${CUDA_NAME} ring`, () => startCuda("ring")),
];

/** Those under test. TEST_ONLY is a pattern for their labels, where testing them all would be too slow. */
export const VARIANTS = (process.env.TEST_CUDA ? CUDA_VARIANTS : HOST_VARIANTS).filter(({ label }) =>
  label.match(process.env.TEST_ONLY ?? ""),
);
if (VARIANTS.length === 0) throw new Error(`no back end here matches ${process.env.TEST_ONLY}`);
