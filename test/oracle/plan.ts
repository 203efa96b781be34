// CONTRACTS.md, section 4: running a plan.
import type { Step } from "../../src/contract/plan.ts";
import type { Tensor, TensorOf } from "../../src/contract/tensor.ts";
import { attention, type Cache, store } from "./attention.ts";
import { sum } from "./notation.ts";
import { add, embed, gate, linear, logits, norm, scale, slice, type Witness } from "./operations.ts";
import { rope } from "./rope.ts";
import { readCurve, readFrequencies, readMatrix, readVector, type StoredTensor } from "./tensors.ts";
import type { Value } from "./values.ts";

export interface Row {
  sequence: number;
  position: number;
  token: number;
}

/** For each step, its output at each position of one sequence; null for a `store`. */
export function runPlan(plan: Step[], tensors: StoredTensor[], tokens: number[]): (Value[] | null)[] {
  const rows = tokens.map((token, position) => ({ sequence: 0, position, token }));
  const outputs = new Oracle(tensors).run(plan, rows);
  return plan.map(({ name }) => outputs.get(name) ?? null);
}

/** Tensors, the caches of any number of sequences, and the seal's sums. */
export class Oracle {
  /** A and T of section 5, by the matrix's name. */
  readonly seal = new Map<string, { inputs: bigint[]; totals: bigint }>();
  readonly #caches = new Map<string, Cache>();
  readonly #tensors: StoredTensor[];

  constructor(tensors: StoredTensor[]) {
    this.#tensors = tensors;
  }

  /** Each step's output for each row, by name. `given` stands in for the outputs of earlier steps. */
  run(steps: Step[], rows: Row[], given = new Map<string, Value[]>()): Map<string, Value[]> {
    const outputs = new Map(given);
    for (const step of steps) {
      const [x, z] = step.inputs.map((name) => outputs.get(name) as Value[]);
      if (step.op === "store") {
        for (const [i, row] of rows.entries()) {
          this.#cache(step.name, row).set(row.position, store(x[i], z[i], step.headWidth));
        }
      } else {
        const operation = this.#operation(step);
        const results = rows.map((row, i) => operation(row, x?.[i], z?.[i]));
        outputs.set(step.name, results);
      }
    }
    return outputs;
  }

  /** What a `store` keeps for a row: each head's key and then its value, each as its exponent and digits. */
  stored(name: string, row: Row): number[] {
    const heads = this.#cache(name, row).get(row.position);
    return heads
      .flatMap(({ key, value }) => [key, value])
      .flatMap(({ exponent, digits }) => [exponent, ...digits.map(Number)]);
  }

  #operation(step: Exclude<Step, { op: "store" }>): (row: Row, x: Value, z: Value) => Value {
    switch (step.op) {
      case "embed": {
        const matrix = readMatrix(...this.#tensor(step.matrix, "matrix"));
        return ({ token }) => embed(matrix, token);
      }
      case "constant":
        return () => readVector(...this.#tensor(step.vector, "vector"));
      case "linear": {
        const matrix = readMatrix(...this.#tensor(step.matrix, "matrix"));
        return (_, x) => linear(x, matrix, this.#witness);
      }
      case "slice":
        return (_, x) => slice(x, step.start, step.width);
      case "add":
        return (_, x, z) => add(x, z);
      case "scale":
        return (_, x) => scale(x, step.factor);
      case "norm": {
        const gain = step.gain === null ? null : readVector(...this.#tensor(step.gain, "vector"));
        return (_, x) => norm(x, step.part, step.epsilon, gain);
      }
      case "rope": {
        const F = readFrequencies(...this.#tensor(step.frequencies, "frequencies"));
        return ({ position }, x) => rope(x, F, position);
      }
      case "gate": {
        const P = this.#curve(step.curve);
        return (_, x, z) => gate(x, z, P);
      }
      case "attention":
        return (row, x) => attention(x, this.#cache(step.cache, row), row.position, step.window);
      case "logits": {
        const cap = step.cap && { P: this.#curve(step.cap.curve), factor: step.cap.factor };
        return (_, x) => logits(x, cap);
      }
    }
  }

  readonly #witness: Witness = ({ name }, a, totals) => {
    const sums = this.seal.get(name);
    const inputs = a.map((digit, c) => digit + (sums?.inputs[c] ?? 0n));
    this.seal.set(name, { inputs, totals: sum(totals) + (sums?.totals ?? 0n) });
  };

  #cache(name: string, { sequence }: Row): Cache {
    const key = `${sequence} ${name}`;
    const cache = this.#caches.get(key) ?? new Map();
    this.#caches.set(key, cache);
    return cache;
  }

  #curve(name: string): bigint[] {
    return readCurve(this.#tensor(name, "curve")[1]);
  }

  #tensor<Type extends Tensor["type"]>(name: string, type: Type): [TensorOf<Type>, Uint8Array] {
    const found = this.#tensors.find(({ tensor }) => tensor.name === name && tensor.type === type);
    if (!found) throw new Error(`there is no ${type} named ${name}`);
    return [found.tensor as TensorOf<Type>, found.bytes];
  }
}
