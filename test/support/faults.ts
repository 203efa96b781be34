// Back ends with a planted fault.
import type { Operation } from "../../src/contract/plan.ts";
import type { Program } from "../../src/contract/program.ts";
import type { Backend, Machine } from "../../src/engine/backend.ts";

export function patched(backend: Backend, patch: (machine: Machine, program: Program) => Partial<Machine>): Backend {
  return {
    ...backend,
    async open(program) {
      const machine = await backend.open(program);
      const methods = ["upload", "run", "read", "write", "takeSealSums", "close"];
      const bound = Object.fromEntries(methods.map((name) => [name, machine[name].bind(machine)]));
      return { ...bound, ...patch(machine, program) } as Machine;
    },
  };
}

/** Flips the lowest bit of the last digit that each step of this operation gives. */
export function withFault(backend: Backend, op: Operation): Backend {
  return patched(backend, (machine, { instructions }) => ({
    async run(from, to, batch) {
      for (let step = from; step < to; step++) {
        await machine.run(step, step + 1, batch);
        if (instructions[step].op !== op) continue;
        const values = machine.read(instructions[step].output, batch.tokens.length);
        values.digits[values.digits.length - 1] ^= 1;
        machine.write(instructions[step].output, values);
      }
    },
  }));
}

/** Holds one weight of the nth `linear` with a flipped bit, as bad memory would. */
export function withFlippedWeight(backend: Backend, nth = 0, fromEnd = 0, bit = 0): Backend {
  return patched(backend, (machine, { instructions }) => ({
    upload(tensor, firstRow, bytes) {
      const copy = Uint8Array.from(bytes);
      const isTarget = firstRow === 0 && tensor === instructions.filter(({ op }) => op === "linear").at(nth)?.tensor;
      if (isTarget) copy[copy.length - 1 - fromEnd] ^= 1 << bit;
      machine.upload(tensor, firstRow, copy);
    },
  }));
}
