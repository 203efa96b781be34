import type { Program } from "../../contract/program.ts";
import { rowBytes, tensorBytes } from "../../contract/tensor.ts";
import {
  type Arithmetic,
  type Backend,
  type Batch,
  type Machine,
  PAGE_POSITIONS,
  type SealSums,
  storedWidth,
  type Values,
} from "../backend.ts";
import type { Crew, CrewPool } from "./crew.ts";
import { Layout, type Variant } from "./layout.ts";
import { ScriptWriter } from "./script.ts";
import { TaskPlanner } from "./tasks.ts";

/** Records are packed into panels about this many bytes at a time, so that a matrix is never in memory twice. */
const STAGING_BYTES = 2 ** 18;

/** Of WebAssembly's 4 GiB, this leaves enough for KV pages and slots. */
const RESIDENT_BYTES = 2 ** 31;

/** With `scalar`, direct arithmetic uses the plain reference for `linear` and `attention` too, as the ring always does. */
export function createWasmBackend(crews: CrewPool, arithmetic: Arithmetic, scalar = false): Backend {
  const variant = arithmetic === "direct" && !scalar ? "simd" : arithmetic;
  const threads = crews.threads === 1 ? "1 thread" : `${crews.threads} threads`;
  return {
    name: "wasm",
    arithmetic,
    detail: `${variant === "simd" ? "SIMD128" : "scalar"}, ${threads}`,
    residentBytes: RESIDENT_BYTES,
    open: async (program) => new WasmMachine(program, variant, crews),
  };
}

interface Parts {
  crew: Crew;
  layout: Layout;
  scripts: ScriptWriter;
}

class WasmMachine implements Machine {
  readonly #crews: CrewPool;
  /** Gone once closed: the memory may then be another machine's, or may have to be freed. */
  #parts: Parts | undefined;
  readonly #sealed = new Set<number>();

  constructor(program: Program, variant: Variant, crews: CrewPool) {
    const crew = crews.take();
    const layout = new Layout(program, variant, crew);
    this.#crews = crews;
    this.#parts = { crew, layout, scripts: new ScriptWriter(layout.heap, crew.threads) };
  }

  upload(index: number, firstRow: number, bytes: Uint8Array): void {
    const { layout } = this.#open();
    const tensor = layout.program.tensors[index];
    const offset = tensor.type === "matrix" ? firstRow * rowBytes(tensor) : 0;
    if (offset + bytes.length > tensorBytes(tensor)) throw new RangeError(`the upload ends past ${tensor.name}`);
    const address = layout.reserveTensor(index);
    if (layout.inPanels(index)) this.#pack(index, firstRow, bytes);
    else layout.heap.view(Uint8Array, address + offset, bytes.length).set(bytes);
  }

  async run(from: number, to: number, batch: Batch): Promise<void> {
    const { crew, layout, scripts } = this.#open();
    if (batch.positions.length === 0) return;
    const instructions = layout.program.instructions.slice(from, to);
    const planner = new TaskPlanner(layout, batch);
    await crew.run(scripts.write(instructions.flatMap((instruction) => planner.tasks(instruction))));
    for (const { op, tensor } of instructions) if (op === "linear") this.#sealed.add(tensor);
  }

  read(slot: number, rows: number): Values {
    const { digits, exponents } = this.#values(slot, rows);
    return { digits: digits.slice(), exponents: exponents.slice() };
  }

  readRow(slot: number, row: number, digits: Int32Array): void {
    digits.set(this.#values(slot, row + 1).digits.subarray(row * digits.length));
  }

  write(slot: number, values: Values): void {
    const { digits, exponents } = this.#values(slot, values.exponents.length);
    digits.set(values.digits);
    exponents.set(values.exponents);
  }

  readPage(cache: number, page: number): Int32Array {
    const { crew, layout, scripts } = this.#open();
    const shape = layout.program.caches[cache];
    const address = layout.directory(cache)[page];
    if (!address) throw new RangeError(`nothing was stored in page ${page}`);
    const length = PAGE_POSITIONS * storedWidth(shape);
    const numbers = layout.space("a page on its way out", 4 * length);
    const operands = [address, shape.heads, shape.headWidth, numbers];
    crew.runHere(scripts.write([{ kernel: "read_page", items: PAGE_POSITIONS, itemNs: storedWidth(shape), operands }]));
    return layout.heap.view(Int32Array, numbers, length).slice();
  }

  takeSealSums(): SealSums[] {
    const { layout } = this.#open();
    const tensors = [...this.#sealed].sort((a, b) => a - b);
    this.#sealed.clear();
    return tensors.map((tensor) => layout.takeSealSums(tensor));
  }

  close(): void {
    if (this.#parts) this.#crews.giveBack(this.#parts.crew);
    this.#parts = undefined;
  }

  #open(): Parts {
    if (!this.#parts) throw new Error("the machine is closed");
    if (this.#parts.crew.busy) throw new Error("the machine is running");
    return this.#parts;
  }

  #values(slot: number, rows: number): Values {
    const { layout } = this.#open();
    const [digits, exponents, width] = layout.slot(slot, rows);
    return {
      digits: layout.heap.view(Int32Array, digits, rows * width),
      exponents: layout.heap.view(Int32Array, exponents, rows),
    };
  }

  #pack(tensor: number, firstRow: number, bytes: Uint8Array): void {
    const { crew, layout, scripts } = this.#open();
    const matrix = layout.storedMatrix(tensor);
    const recordBytes = rowBytes(layout.matrix(tensor));
    const step = Math.ceil(STAGING_BYTES / recordBytes) * recordBytes;
    for (let offset = 0; offset < bytes.length; offset += step) {
      const records = bytes.subarray(offset, offset + step);
      const staging = layout.space("weights on their way in", records.length);
      layout.heap.view(Uint8Array, staging, records.length).set(records);
      const operands = [staging, firstRow + offset / recordBytes, matrix];
      const items = records.length / recordBytes;
      crew.runHere(scripts.write([{ kernel: "pack", items, itemNs: recordBytes / 4, operands }]));
    }
  }
}
