import { TallystickError } from "../contract/errors.ts";
import type { Arithmetic, Backend } from "../engine/backend.ts";
import { AddonMachine, loadAddon } from "./addon.ts";

/** The instruction sets that this processor can run, best first. */
export function cpuInstructionSets(): string[] {
  return loadAddon().instructionSets;
}

/** These hash many pieces of logits side by side, faster than Node hashes them in turn. */
const WIDE = ["avx512winograd", "avx512vnni", "avxvnni", "avx2"];

export interface CpuOptions {
  arithmetic: Arithmetic;
  threads: number;
  instructionSet?: string;
}

export async function cpuBackend({ arithmetic, threads, instructionSet }: CpuOptions): Promise<Backend> {
  const addon = loadAddon();
  const { instructionSets } = addon;
  const chosen = instructionSet ?? instructionSets[0];
  if (!instructionSets.includes(chosen)) {
    const known = instructionSets.join(", ");
    throw new TallystickError("backend-unavailable", `the cpu back end cannot use ${chosen} here, only ${known}`);
  }
  return {
    name: "cpu",
    arithmetic,
    detail: `${chosen}, ${threads} ${threads === 1 ? "thread" : "threads"}`,
    open: async (program) =>
      new AddonMachine(addon, "cpu", program, {
        ring: arithmetic === "ring",
        instructionSet: chosen,
        threads,
        digests: WIDE.includes(chosen),
        bestTokens: true,
      }),
  };
}
