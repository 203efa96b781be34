// Whole plans, in which a back end may fuse steps and must reuse slots.
import { LIMITS } from "../../src/contract/limits.ts";
import type { Operation, Step } from "../../src/contract/plan.ts";
import type { StoredTensor } from "../oracle/tensors.ts";
import { type Random, times } from "./random.ts";
import { step } from "./scenario.ts";
import { anyCurve, anyFrequencies, anyMatrix, GROUPS, ordinaryMatrix, vector } from "./tensors.ts";
import { digits, positiveDigit, sized } from "./values.ts";

export const VOCABULARY = 20;

/** A step's output. */
export interface Named {
  name: string;
  width: number;
}

export class PlanBuilder {
  readonly steps: Step[] = [];
  readonly tensors: StoredTensor[] = [];
  readonly values: Named[] = [];
  readonly #random: Random;

  constructor(random: Random) {
    this.#random = random;
  }

  embed(width: number): Named {
    return this.#step("embed", [], { matrix: this.#matrix(VOCABULARY, width) }, width);
  }

  constant(width: number): Named {
    return this.#step("constant", [], { vector: this.#vector(width) }, width);
  }

  linear(x: Named, rows: number): Named {
    return this.#step("linear", [x], { matrix: this.#matrix(rows, x.width) }, rows);
  }

  slice(x: Named, start: number, width: number): Named {
    return this.#step("slice", [x], { start, width }, width);
  }

  add(x: Named, z: Named): Named {
    return this.#step("add", [x, z]);
  }

  scale(x: Named): Named {
    return this.#step("scale", [x], { factor: this.#constant(this.#random.between(-2, 3)) });
  }

  norm(x: Named, part = x.width): Named {
    const gain = this.#random.chance(0.8) ? this.#vector(part) : null;
    return this.#step("norm", [x], { part, epsilon: this.#constant(-17), gain });
  }

  rope(x: Named, count: number): Named {
    return this.#step("rope", [x], { frequencies: this.#tensor((name) => anyFrequencies(this.#random, name, count)) });
  }

  gate(x: Named, z: Named): Named {
    return this.#step("gate", [x, z], { curve: this.#curve() });
  }

  store(keys: Named, values: Named, headWidth: number): Named {
    return this.#step("store", [keys, values], { headWidth });
  }

  attention(x: Named, cache: Named): Named {
    const window = this.#random.pick([LIMITS.positions, this.#random.between(1, 8), this.#random.between(1, 70)]);
    return this.#step("attention", [x], { cache: cache.name, window });
  }

  logits(x: Named): Named {
    const cap = this.#random.chance(0.3) ? { curve: this.#curve(), factor: positiveDigit(this.#random) } : null;
    return this.#step("logits", [x], { cap });
  }

  #step(op: Operation, inputs: Named[], fields = {}, width = inputs[0].width): Named {
    const output = { name: `${op}.${this.steps.length}`, width };
    const names = inputs.map(({ name }) => name);
    this.steps.push(step(op, output.name, names, fields));
    if (op !== "store") this.values.push(output);
    return output;
  }

  #tensor(make: (name: string) => StoredTensor): string {
    const name = `tensor.${this.tensors.length}`;
    this.tensors.push(make(name));
    return name;
  }

  /** Often one that is already in use, as with tied embeddings. */
  #matrix(rows: number, width: number): string {
    const random = this.#random;
    const tied = this.tensors.find(
      ({ tensor }) => tensor.type === "matrix" && tensor.rows === rows && tensor.width === width,
    );
    if (tied && random.chance(0.5)) return tied.tensor.name;
    const make = random.chance(0.95) ? ordinaryMatrix : anyMatrix;
    return this.#tensor((name) => make(random, { name, rows, width, group: random.pick(GROUPS) }));
  }

  #vector(width: number): string {
    return this.#tensor((name) => vector(name, sized(digits(this.#random, width), 1)));
  }

  #curve(): string {
    return this.#tensor((name) => anyCurve(this.#random, name));
  }

  #constant(magnitude: number) {
    const digit = positiveDigit(this.#random);
    return { digits: digit, exponent: sized([digit], magnitude).exponent };
  }
}

export interface TransformerShape {
  layers: number;
  width: number;
  hidden: number;
  heads: number;
  queriesPerHead: number;
  pairs: number;
}

/** The order of steps that importers write, which is the one that back ends fuse. */
export function transformer(shape: TransformerShape, random: Random): PlanBuilder {
  const { width, hidden, pairs } = shape;
  const plan = new PlanBuilder(random);
  const cached = shape.heads * 2 * pairs;
  const queries = cached * shape.queriesPerHead;
  let x = plan.embed(width);
  for (let layer = 0; layer < shape.layers; layer++) {
    let joined = plan.linear(plan.norm(x), queries + 2 * cached);
    if (random.chance(0.3)) joined = plan.add(joined, plan.constant(joined.width));
    const rotated = (head: Named) => plan.rope(random.chance(0.3) ? plan.norm(head, 2 * pairs) : head, pairs);
    const q = rotated(plan.slice(joined, 0, queries));
    const k = rotated(plan.slice(joined, queries, cached));
    const cache = plan.store(k, plan.slice(joined, queries + cached, cached), 2 * pairs);
    x = plan.add(x, plan.linear(plan.attention(q, cache), width));
    const both = plan.linear(plan.norm(x), 2 * hidden);
    x = plan.add(x, plan.linear(plan.gate(plan.slice(both, 0, hidden), plan.slice(both, hidden, hidden)), width));
  }
  const scores = plan.linear(plan.norm(x), VOCABULARY);
  plan.logits(random.chance(0.3) ? plan.scale(scores) : scores);
  return plan;
}

/** Any steps in any order: values used twice, never used, or used as both inputs, and caches with several readers. */
export function anyPlan(operations: Operation[], random: Random): PlanBuilder {
  const plan = new PlanBuilder(random);
  const caches: Named[] = [];
  const anyWidth = () => random.pick([4, 8, 8, VOCABULARY, random.between(1, 40)]);
  const divisor = (width: number) => random.pick(times(width, (i) => i + 1).filter((part) => width % part === 0));
  const like = (x: Named) => random.pick(plan.values.filter(({ width }) => width === x.width));
  const multiple = (x: Named, width: number) => (x.width % width === 0 ? x : plan.linear(x, width));
  const store = (x: Named) => caches.push(plan.store(x, like(x), divisor(x.width)));
  const adders: Record<Operation, (x: Named) => unknown> = {
    embed: () => plan.embed(anyWidth()),
    constant: () => plan.constant(anyWidth()),
    linear: (x) => plan.linear(x, anyWidth()),
    slice(x) {
      const width = random.between(1, x.width);
      plan.slice(x, random.between(0, x.width - width), width);
    },
    add: (x) => plan.add(x, like(x)),
    scale: (x) => plan.scale(x),
    norm: (x) => plan.norm(x, divisor(x.width)),
    rope(x) {
      const even = multiple(x, 2);
      plan.rope(even, divisor(even.width / 2));
    },
    gate: (x) => plan.gate(x, like(x)),
    store,
    attention(x) {
      if (caches.length === 0) store(x);
      const cache = random.pick(caches);
      plan.attention(multiple(x, cache.width), cache);
    },
    logits: (x) => plan.logits(x),
  };
  plan.embed(anyWidth());
  for (const operation of operations) adders[operation](random.pick(plan.values.slice(-random.pick([1, 3, 99]))));
  return plan;
}
