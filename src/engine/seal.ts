import { TallystickError } from "../contract/errors.ts";
import type { Program } from "../contract/program.ts";
import type { Matrix } from "../contract/tensor.ts";
import type { SealReference, SealSums } from "./backend.ts";

/** Checks a back end's products against the weights as they were read, for about one addition a value. */
export class Seal {
  readonly #reference: SealReference;
  readonly #matrices = new Map<number, { matrix: Matrix; columnSums: BigInt64Array }>();

  constructor(program: Program, reference: SealReference) {
    this.#reference = reference;
    for (const { op, tensor } of program.instructions) {
      if (op !== "linear") continue;
      const matrix = program.tensors[tensor] as Matrix;
      this.#matrices.set(tensor, { matrix, columnSums: new BigInt64Array(matrix.width) });
    }
  }

  /** Must see each row of each matrix once. */
  addWeights(tensor: number, records: Uint8Array): void {
    const entry = this.#matrices.get(tensor);
    if (entry) this.#reference.addColumnSums(records, entry.matrix, entry.columnSums);
  }

  check(sums: SealSums[]): void {
    for (const { tensor, inputs, totals } of sums) {
      const entry = this.#matrices.get(tensor);
      if (entry && this.#reference.dot(entry.columnSums, inputs) === totals) continue;
      throw new TallystickError(
        "seal-broken",
        `the seal broke at ${entry?.matrix.name}: its products do not match its weights, so memory or a kernel is faulty`,
      );
    }
  }
}
