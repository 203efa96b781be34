import type { Program } from "../../contract/program.ts";
import { remember } from "../../contract/remember.ts";
import { type Matrix, rowBytes, tensorBytes } from "../../contract/tensor.ts";
import type { Arithmetic, SealSums } from "../backend.ts";
import type { Crew } from "./crew.ts";
import { ALIGNMENT, type Heap, Space } from "./heap.ts";

/** Which kernels take the inner products: the reference's, in either arithmetic, or SIMD, which is direct. */
export type Variant = Arithmetic | "simd";

/** The SIMD kernels keep a matrix in panels of this many rows, each padded to an even number of bytes. */
export const PANEL_ROWS = 8;

export type SlotWords = [digits: number, exponents: number, width: number];

/** A matrix's T, in a 128-bit part for each thread, and its A. */
export interface SealAddresses {
  totals: number;
  inputs: number;
}

/** Where a machine keeps its tensors, slots, KV pages and seal. Each takes its memory when first asked for. */
export class Layout {
  readonly program: Program;
  readonly variant: Variant;
  readonly heap: Heap;
  readonly #crew: Crew;
  readonly #tensors = new Map<number, number>();
  readonly #storedMatrices = new Map<number, number[]>();
  readonly #seals = new Map<number, SealAddresses>();
  readonly #spaces = new Map<string, Space>();
  readonly #directories: number[][];

  constructor(program: Program, variant: Variant, crew: Crew) {
    this.program = program;
    this.variant = variant;
    this.heap = crew.newHeap();
    this.#crew = crew;
    this.#directories = program.caches.map(() => []);
  }

  inPanels(tensor: number): boolean {
    return this.variant === "simd" && this.program.tensors[tensor].type === "matrix";
  }

  reserveTensor(index: number): number {
    const tensor = this.program.tensors[index];
    const bytes = this.inPanels(index) ? panelBytes(tensor as Matrix) : tensorBytes(tensor);
    return remember(this.#tensors, index, () => this.heap.allocate(bytes, `the tensor ${tensor.name}`).address);
  }

  tensor(index: number): number {
    const address = this.#tensors.get(index);
    if (address === undefined) throw new Error(`the tensor ${this.program.tensors[index].name} was never uploaded`);
    return address;
  }

  /** The address of the space kept for `purpose`. Asking for more than before moves it, and empties it. */
  space(purpose: string, bytes: number): number {
    return remember(this.#spaces, purpose, () => new Space(this.heap, purpose)).reserve(bytes);
  }

  slot(slot: number, rows: number): SlotWords {
    const width = this.program.slotWidths[slot];
    const digits = this.space(`the batch's values in slot ${slot}`, 4 * rows * width);
    return [digits, this.space(`the batch's exponents in slot ${slot}`, 4 * rows), width];
  }

  /** For each page number, its address in this cache, or 0 if it has none yet. */
  directory(cache: number): number[] {
    return this.#directories[cache];
  }

  reservePage(cache: number, page: number): void {
    const directory = this.#directories[cache];
    if (directory[page]) return;
    const { heads, headWidth } = this.program.caches[cache];
    while (directory.length < page) directory.push(0);
    directory[page] = this.heap.allocate(heads * this.#crew.exports.block_bytes(headWidth), "a KV page").address;
  }

  seal(tensor: number): SealAddresses {
    return remember(this.#seals, tensor, () => {
      const totals = this.heap.allocate(this.#sealBytes(tensor), "the seal's sums").address;
      this.heap.view(Uint8Array, totals, this.#sealBytes(tensor)).fill(0);
      return { totals, inputs: totals + ALIGNMENT * this.#crew.threads };
    });
  }

  takeSealSums(tensor: number): SealSums {
    const seal = this.seal(tensor);
    let totals = 0n;
    for (let part = seal.totals; part < seal.inputs; part += ALIGNMENT) {
      const [low, high] = this.heap.view(BigInt64Array, part, 2);
      totals += BigInt.asUintN(64, low) + (high << 64n);
    }
    const inputs = this.heap.view(BigInt64Array, seal.inputs, this.matrix(tensor).width).slice();
    this.heap.view(Uint8Array, seal.totals, this.#sealBytes(tensor)).fill(0);
    return { tensor, inputs, totals };
  }

  storedMatrix(tensor: number): number[] {
    return remember(this.#storedMatrices, tensor, () => matrixWords(this.tensor(tensor), this.matrix(tensor)));
  }

  matrix(tensor: number): Matrix {
    return this.program.tensors[tensor] as Matrix;
  }

  #sealBytes(tensor: number): number {
    return ALIGNMENT * this.#crew.threads + 8 * this.matrix(tensor).width;
  }
}

/** The kernels' `StoredMatrix`. */
export function matrixWords(address: number, matrix: Omit<Matrix, "type" | "name">): number[] {
  const { rows, width, group, exponent, levels } = matrix;
  const levelWords = levels ? new Int32Array(Int8Array.from(levels).buffer) : [0, 0, 0, 0];
  return [address, rows, width, group, exponent, levels ? 4 : 8, ...levelWords];
}

function panelBytes(matrix: Matrix): number {
  return Math.ceil(matrix.rows / PANEL_ROWS) * PANEL_ROWS * 2 * Math.ceil(rowBytes(matrix) / 2);
}
