import { bytesOf } from "../contract/digest.ts";
import type { Constant, Step } from "../contract/plan.ts";
import type { Tensor } from "../contract/tensor.ts";
import { narrowReals } from "./real.ts";

/** A tensor of the checkpoint, with the shape that its configuration implies. */
export interface Source {
  name: string;
  shape: [rows: number, width: number] | [width: number];
  /** Added to every number of a vector, before the factor. */
  offset?: number;
  /** Multiplies every number. */
  factor?: number;
}

/** A head is the last matrix, where that is not the embedding. */
export type MatrixKind = "embedding" | "head" | "matrix";
type Kind = MatrixKind | "vector";

/** A tensor of the model, before any weight is read. Several sources are joined end to end. */
export type Draft =
  { kind: Kind; name: string; sources: Source[] } | { kind: "table"; tensor: Tensor; bytes: Uint8Array };

/** What an importer makes of a configuration. It needs no weights, so an unsupported model costs no download. */
export interface Blueprint {
  plan: Step[];
  drafts: Draft[];
  /** The `scale` steps whose factor is a number of the checkpoint. Until it is read, they have 1. */
  factors: Map<string, Source>;
  context: number;
  /** Tensors that a checkpoint may hold besides: repeats of a source under another name, and those of no effect. */
  repeats: Map<string, Source>;
  ignored: RegExp;
}

type Fields<Each> = Each extends Step ? Omit<Each, "name" | "layer"> : never;

/** Collects steps and tensors. Each method returns the name of what it added; names in a layer get its prefix. */
export class PlanBuilder {
  readonly #plan: Step[] = [];
  readonly #drafts: Draft[] = [];
  readonly #factors = new Map<string, Source>();
  #layer: number | null = null;

  inLayer<Result>(layer: number, build: () => Result): Result {
    this.#layer = layer;
    const result = build();
    this.#layer = null;
    return result;
  }

  step(name: string, fields: Fields<Step>): string {
    this.#plan.push({ ...fields, name: this.#qualify(name), layer: this.#layer });
    return this.#qualify(name);
  }

  tensor(kind: Kind, name: string, sources: Source[]): string {
    this.#drafts.push({ kind, name: this.#qualify(name), sources });
    return this.#qualify(name);
  }

  table(tensor: Tensor, numbers: ArrayBufferView): void {
    this.#drafts.push({ kind: "table", tensor, bytes: bytesOf(numbers) });
  }

  norm(name: string, input: string, gain: Source, epsilon: number): string {
    const vector = this.tensor("vector", `${name}.gain`, [gain]);
    return this.step(name, {
      op: "norm",
      inputs: [input],
      part: gain.shape[0],
      epsilon: constantOf(epsilon),
      gain: vector,
    });
  }

  scale(name: string, input: string, factor: number | Source): string {
    const isKnown = typeof factor === "number";
    if (!isKnown) this.#factors.set(this.#qualify(name), factor);
    return this.step(name, { op: "scale", inputs: [input], factor: constantOf(isKnown ? factor : 1) });
  }

  /** One `linear` for torch modules that read the same input. */
  project(name: string, input: string, modules: Source[], biased = false): string {
    const weights = modules.map((module): Source => ({ ...module, name: `${module.name}.weight` }));
    const matrix = this.tensor("matrix", `${name}.weight`, weights);
    const product = this.step(name, { op: "linear", inputs: [input], matrix });
    if (!biased) return product;
    const biases = modules.map(
      (module): Source => ({ ...module, name: `${module.name}.bias`, shape: [module.shape[0]] }),
    );
    const vector = this.tensor("vector", `${name}.bias`, biases);
    const bias = this.step(`${name}.bias`, { op: "constant", inputs: [], vector });
    return this.step(`${name}.biased`, { op: "add", inputs: [product, bias] });
  }

  /** Cuts a value into consecutive slices, given their names and widths. */
  split(input: string, widths: Record<string, number>): string[] {
    let end = 0;
    return Object.entries(widths).map(([name, width]) => {
      end += width;
      return this.step(name, { op: "slice", inputs: [input], start: end - width, width });
    });
  }

  finish(): Pick<Blueprint, "plan" | "drafts" | "factors"> {
    return { plan: this.#plan, drafts: this.#drafts, factors: this.#factors };
  }

  #qualify(name: string): string {
    return this.#layer === null ? name : `layer.${this.#layer}.${name}`;
  }
}

export function constantOf(number: number): Constant {
  const { digits, exponent } = narrowReals([number], 32);
  return { digits: digits[0], exponent };
}
