import { type Coding, rowBytes } from "../../contract/tensor.ts";
import type { SealReference } from "../backend.ts";
import { Crew } from "./crew.ts";
import { type Heap, Space } from "./heap.ts";
import { matrixWords } from "./layout.ts";
import type { Compiled } from "./module.ts";
import { ScriptWriter, type Task } from "./script.ts";

/** Runs on the calling thread, in a memory of its own, which nothing that a back end does can touch. */
export class WasmSealReference implements SealReference {
  readonly #crew: Crew;
  readonly #heap: Heap;
  readonly #space: Space;
  readonly #scripts: ScriptWriter;

  constructor(compiled: Compiled) {
    this.#crew = new Crew(compiled, 1);
    this.#heap = this.#crew.newHeap();
    this.#space = new Space(this.#heap, "checking the seal");
    this.#scripts = new ScriptWriter(this.#heap, 1);
  }

  addColumnSums(records: Uint8Array, coding: Coding, sums: BigInt64Array): void {
    const rows = records.length / rowBytes(coding);
    if (!Number.isInteger(rows)) throw new RangeError(`${records.length} bytes are not rows of width ${sums.length}`);
    const address = this.#space.reserve(sums.byteLength + records.length);
    this.#heap.view(BigInt64Array, address, sums.length).set(sums);
    this.#heap.view(Uint8Array, address + sums.byteLength, records.length).set(records);
    const matrix = matrixWords(address + sums.byteLength, { ...coding, rows, exponent: 0 });
    this.#run({ kernel: "add_column_sums", items: rows, itemNs: sums.length / 64, operands: [matrix, address] });
    sums.set(this.#heap.view(BigInt64Array, address, sums.length));
  }

  dot(columnSums: BigInt64Array, inputs: BigInt64Array): bigint {
    const width = columnSums.length;
    if (inputs.length !== width) throw new RangeError(`the lists have lengths ${width} and ${inputs.length}`);
    const product = this.#space.reserve(16 + 2 * inputs.byteLength);
    const [first, second] = [product + 16, product + 16 + inputs.byteLength];
    this.#heap.view(BigInt64Array, first, width).set(columnSums);
    this.#heap.view(BigInt64Array, second, width).set(inputs);
    this.#run({ kernel: "seal_product", items: 1, itemNs: 1, operands: [first, second, width, product] });
    const [low, high] = this.#heap.view(BigInt64Array, product, 2);
    return (high << 64n) + BigInt.asUintN(64, low);
  }

  #run(task: Task): void {
    this.#crew.runHere(this.#scripts.write([task]));
  }
}
