// Back ends with a planted fault.
import type { Operation } from "../../src/contract/plan.ts";
import type { Program } from "../../src/contract/program.ts";
import type { Backend, Machine } from "../../src/engine/backend.ts";

export function patched(backend: Backend, patch: (machine: Machine, program: Program) => Partial<Machine>): Backend {
  return {
    ...backend,
    async open(program) {
      const machine = await backend.open(program);
      const methods = ["upload", "run", "read", "readRow", "write", "readPage", "takeSealSums", "close"];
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

/** Flips one bit at one position and step. At a `store` it flips one in the key on its way in, so only the cache is wrong. */
export function withFaultAt(backend: Backend, position: number, step: number, digit = -1): Backend {
  return patched(backend, (machine, { instructions, slotWidths }) => ({
    async run(from, to, batch) {
      const row = batch.positions.indexOf(position);
      const flip = (slot: number, bit: number) => {
        const values = machine.read(slot, batch.tokens.length);
        values.digits[row * slotWidths[slot] + (digit < 0 ? slotWidths[slot] + digit : digit)] ^= bit;
        machine.write(slot, values);
      };
      for (let index = from; index < to; index++) {
        const { op, first, output } = instructions[index];
        const isHit = index === step && row >= 0;
        if (isHit && op === "store") flip(first, 1 << 20);
        await machine.run(index, index + 1, batch);
        if (isHit) op === "store" ? flip(first, 1 << 20) : flip(output, 1);
      }
    },
  }));
}
