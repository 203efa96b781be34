import { TallystickError } from "./errors.ts";
import { LIMITS } from "./limits.ts";
import type { Constant, Operation, Step } from "./plan.ts";
import { remember } from "./remember.ts";
import type { Tensor, TensorOf } from "./tensor.ts";

/** Marks an operand that an instruction does not have. */
export const NONE = -1;

/** A step with its names resolved to indices and its shapes checked. */
export interface Instruction {
  op: Operation;
  /** Slots. The output never shares one with an input. */
  first: number;
  second: number;
  output: number;
  /** The one tensor that the operation reads: its matrix, vector, gain, frequencies or curve. */
  tensor: number;
  cache: number;
  /** `slice`'s start, `norm`'s part, `attention`'s window, or the factor of `logits`' cap. */
  argument: number;
  /** `scale`'s factor or `norm`'s epsilon. */
  constant: Constant;
}

export interface Cache {
  heads: number;
  headWidth: number;
  /** Which of a row's page tables this cache uses. */
  pool: number;
}

/** What a back end runs. Instruction i is step i of the plan. */
export interface Program {
  instructions: Instruction[];
  tensors: Tensor[];
  /** A slot holds one value for each row of a batch, and is reused once no later step reads it. */
  slotWidths: number[];
  caches: Cache[];
  /** For each pool of KV pages, the widest window that reads it. */
  poolWindows: number[];
}

/** Checks every shape in a plan, and resolves it for the back ends. */
export function compile(plan: Step[], tensors: Tensor[]): Program {
  return new Compiler(plan, tensors).program;
}

type Operands = Partial<Instruction> & { width?: number };

class Compiler {
  readonly program: Program;
  readonly #tensors: Map<string, number>;
  readonly #slots = new Map<string, number>();
  readonly #caches = new Map<string, number>();
  /** By width. */
  readonly #freeSlots = new Map<number, number[]>();
  readonly #lastUse = new Map<string, Step>();
  readonly #windows = new Map<string, number>();

  constructor(plan: Step[], tensors: Tensor[]) {
    this.program = { instructions: [], tensors, slotWidths: [], caches: [], poolWindows: [] };
    this.#tensors = new Map(tensors.map((tensor, index) => [tensor.name, index]));
    if (this.#tensors.size < tensors.length) throw new TallystickError("bad-model", "two tensors have one name");
    for (const step of plan) {
      for (const name of [step.name, ...step.inputs]) this.#lastUse.set(name, step);
      if (step.op === "attention")
        this.#windows.set(step.cache, Math.max(step.window, this.#windows.get(step.cache) ?? 1));
    }
    for (const step of plan) this.program.instructions.push(this.#instruction(step));
  }

  #instruction(step: Step): Instruction {
    demand(step, !this.#slots.has(step.name) && !this.#caches.has(step.name), "its name is taken");
    const inputs = step.inputs.map((name) => lookUp(step, this.#slots, name, "earlier value"));
    const [width = 0, secondWidth = width] = inputs.map((slot) => this.program.slotWidths[slot]);
    demand(step, width === secondWidth, `its inputs have widths ${width} and ${secondWidth}`);
    const anyWidth = step.op === "logits" || step.op === "scale";
    demand(step, anyWidth || width <= LIMITS.rowWidth, `width ${width} is past the limit of ${LIMITS.rowWidth}`);

    const { width: outputWidth = width, ...operands } = this.#operands(step, width);
    const output = step.op === "store" ? NONE : this.#takeSlot(step.name, outputWidth);
    for (const name of new Set([step.name, ...step.inputs])) {
      const slot = this.#slots.get(name);
      if (slot !== undefined && this.#lastUse.get(name) === step)
        this.#freeOf(this.program.slotWidths[slot]).push(slot);
    }
    const [first = NONE, second = NONE] = inputs;
    const absent = { tensor: NONE, cache: NONE, argument: 0, constant: { digits: 1, exponent: 0 } };
    return { op: step.op, first, second, output, ...absent, ...operands };
  }

  #operands(step: Step, width: number): Operands {
    const divides = (size: number): void => demand(step, width % size === 0, `${size} does not divide width ${width}`);
    switch (step.op) {
      case "embed": {
        const [tensor, matrix] = this.#tensor(step, step.matrix, "matrix");
        return { tensor, width: matrix.width };
      }
      case "constant": {
        const [tensor, vector] = this.#tensor(step, step.vector, "vector");
        return { tensor, width: vector.width };
      }
      case "linear": {
        const [tensor, matrix] = this.#tensor(step, step.matrix, "matrix");
        demand(step, matrix.width === width, `its input has width ${width} and its matrix ${matrix.width}`);
        return { tensor, width: matrix.rows };
      }
      case "slice":
        demand(step, step.start + step.width <= width, `it ends past width ${width}`);
        return { argument: step.start, width: step.width };
      case "add":
        return {};
      case "scale":
        return { constant: step.factor };
      case "norm": {
        divides(step.part);
        const [tensor, gain] = step.gain === null ? [NONE, undefined] : this.#tensor(step, step.gain, "vector");
        demand(
          step,
          !gain || gain.width === step.part,
          `its parts have width ${step.part} and its gain ${gain?.width}`,
        );
        return { tensor, argument: step.part, constant: step.epsilon };
      }
      case "rope": {
        const [tensor, { count }] = this.#tensor(step, step.frequencies, "frequencies");
        divides(2 * count);
        return { tensor };
      }
      case "gate":
        return { tensor: this.#tensor(step, step.curve, "curve")[0] };
      case "store":
        divides(step.headWidth);
        return { cache: this.#addCache(step.name, width / step.headWidth, step.headWidth) };
      case "attention": {
        const cache = lookUp(step, this.#caches, step.cache, "earlier store");
        const { heads, headWidth } = this.program.caches[cache];
        divides(heads * headWidth);
        return { cache, argument: step.window };
      }
      case "logits":
        return step.cap ? { tensor: this.#tensor(step, step.cap.curve, "curve")[0], argument: step.cap.factor } : {};
    }
  }

  #tensor<Type extends Tensor["type"]>(step: Step, name: string, type: Type): [number, TensorOf<Type>] {
    const index = lookUp(step, this.#tensors, name, "tensor");
    const tensor = this.program.tensors[index];
    demand(step, tensor.type === type, `${name} is a ${tensor.type}, not a ${type}`);
    return [index, tensor as TensorOf<Type>];
  }

  #freeOf(width: number): number[] {
    return remember(this.#freeSlots, width, () => []);
  }

  #takeSlot(name: string, width: number): number {
    const slot = this.#freeOf(width).pop() ?? this.program.slotWidths.push(width) - 1;
    this.#slots.set(name, slot);
    return slot;
  }

  #addCache(name: string, heads: number, headWidth: number): number {
    const { caches, poolWindows } = this.program;
    const window = this.#windows.get(name) ?? 1;
    if (!poolWindows.includes(window)) poolWindows.push(window);
    this.#caches.set(name, caches.length);
    return caches.push({ heads, headWidth, pool: poolWindows.indexOf(window) }) - 1;
  }
}

function demand(step: Step, holds: boolean, fault: string): asserts holds {
  if (!holds) throw new TallystickError("bad-model", `the plan's step ${step.name} (${step.op}) is invalid: ${fault}`);
}

function lookUp(step: Step, indices: Map<string, number>, name: string, kind: string): number {
  const index = indices.get(name);
  demand(step, index !== undefined, `there is no ${kind} named ${name}`);
  return index;
}
