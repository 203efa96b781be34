import { type Instruction, NONE } from "../../contract/program.ts";
import { remember } from "../../contract/remember.ts";
import type { TensorOf } from "../../contract/tensor.ts";
import { type Batch, PAGE_POSITIONS } from "../backend.ts";
import { type Layout, PANEL_ROWS, type SlotWords, type Variant } from "./layout.ts";
import type { Kernel } from "./module.ts";
import type { Operand, Task } from "./script.ts";

/** Rows that go past a panel of weights together: many, to share its cost, but few enough to stay in cache. */
const LINEAR_RUN = 128;
/** The most that the kernels take through the KV cache together. */
const ATTENTION_RUN = 32;

/** The scalar kernels prepare a list in pieces of this many numbers, at up to 8 bytes each. */
const PIECE = 16;

const DIGIT_NS = 2;
const PRODUCT_NS: Record<Variant, number> = { simd: 0.04, direct: 0.5, ring: 1 };

/** An absent `Option`. */
const NULL = 0;

/** A batch as one pool of pages sees it. */
interface PoolView {
  /** For each row, where its page table starts. */
  tables: Int32Array;
  /** The pages that hold the rows' own positions. */
  stored: Set<number>;
  /** The first row of each run that shares a table at consecutive positions, and then the number of rows. */
  runs: number[];
}

/**
 * Turns instructions into tasks for one batch, and takes the memory they need. Operands mirror the structs in
 * wasm/reference/src/exports. Within a batch, each space is always asked for at one size, so none moves under a task.
 */
export class TaskPlanner {
  readonly #layout: Layout;
  readonly #batch: Batch;
  readonly #rows: number;
  readonly #slots = new Map<number, SlotWords>();
  readonly #pools = new Map<number, PoolView>();

  constructor(layout: Layout, batch: Batch) {
    this.#layout = layout;
    this.#batch = batch;
    this.#rows = batch.positions.length;
  }

  tasks(instruction: Instruction): Task[] {
    const layout = this.#layout;
    const { op, tensor, argument, constant } = instruction;
    const [x, z] = [this.#slot(instruction.first), this.#slot(instruction.second)];
    if (op === "store") return [this.#store(instruction.cache, x, z)];

    const output = this.#slot(instruction.output);
    const perRow = (kernel: Kernel, ...operands: Operand[]): Task[] => [
      this.#perRow(kernel, output, ...operands, output),
    ];
    switch (op) {
      case "embed":
        return perRow(op, this.#batch.tokens, layout.storedMatrix(tensor), Number(layout.inPanels(tensor)));
      case "constant":
        return perRow(op, this.#vector(tensor));
      case "linear":
        return this.#linear(tensor, x, output);
      case "slice":
        return perRow(op, x, argument);
      case "add":
        return perRow(op, x, z);
      case "scale":
        return perRow(op, x, [constant.digits, constant.exponent]);
      case "norm":
        return perRow(
          op,
          x,
          argument,
          [constant.digits, constant.exponent],
          tensor === NONE ? NULL : this.#vector(tensor),
        );
      case "rope": {
        const { count } = layout.program.tensors[tensor] as TensorOf<"frequencies">;
        return perRow(op, x, this.#batch.positions, layout.tensor(tensor), count);
      }
      case "gate":
        return perRow(op, x, z, layout.tensor(tensor));
      case "attention":
        return this.#attention(instruction.cache, argument, x, output);
      case "logits":
        return perRow(op, x, tensor === NONE ? NULL : layout.tensor(tensor), argument);
    }
  }

  #linear(tensor: number, x: SlotWords, output: SlotWords): Task[] {
    const [layout, rows] = [this.#layout, this.#rows];
    const { variant } = layout;
    const { width, rows: height } = layout.matrix(tensor);
    const [matrix, seal] = [layout.storedMatrix(tensor), layout.seal(tensor)];
    const padded = rows * Math.ceil(width / PIECE) * PIECE;
    const digits = layout.space(`the batch's inputs of width ${width}`, 2 * padded);
    const pieces =
      variant === "simd" ? NULL : layout.space(`the batch's prepared inputs of width ${width}`, 8 * padded);
    const inputs = [rows, width, digits, pieces];
    return [
      this.#perRow("linear_input", x, x, matrix, inputs, output),
      { kernel: "add_input_sums", items: width, itemNs: rows / 2, operands: [inputs, seal.inputs] },
      ...(variant === "simd" ? [] : [this.#perRow(`linear_prepare_${variant}`, x, inputs)]),
      {
        kernel: `linear_${variant}`,
        items: Math.ceil(height / PANEL_ROWS) * Math.ceil(rows / LINEAR_RUN),
        itemNs: PANEL_ROWS * width * Math.min(rows, LINEAR_RUN) * PRODUCT_NS[variant],
        operands: [matrix, inputs, [LINEAR_RUN, seal.totals], output],
      },
    ];
  }

  #store(cache: number, keys: SlotWords, values: SlotWords): Task {
    const { heads, headWidth, pool } = this.#layout.program.caches[cache];
    for (const page of this.#pool(pool).stored) this.#layout.reservePage(cache, page);
    const itemNs = 2 * this.#rows * headWidth * DIGIT_NS;
    return { kernel: "store", items: heads, itemNs, operands: [keys, values, this.#cache(cache)] };
  }

  #attention(cache: number, window: number, x: SlotWords, output: SlotWords): Task[] {
    const layout = this.#layout;
    const { headWidth, pool } = layout.program.caches[cache];
    const { runs } = this.#pool(pool);
    const count = widthOf(x) / headWidth;
    const exponents = layout.space(`the batch's exponents of ${count} heads`, 4 * this.#rows * count);
    const heads = [count, window, runs, exponents];
    return [
      {
        kernel: `attention_${layout.variant}`,
        items: count * (runs.length - 1),
        // Items differ widely in length, so threads take them one at a time.
        itemNs: Number.MAX_SAFE_INTEGER,
        operands: [x, this.#cache(cache), heads, output],
      },
      this.#perRow("attention_merge", output, heads, output),
    ];
  }

  /** A task whose items are the rows, each taking time in step with the width of `measure`. */
  #perRow(kernel: Kernel, measure: SlotWords, ...operands: Operand[]): Task {
    return { kernel, items: this.#rows, itemNs: widthOf(measure) * DIGIT_NS, operands };
  }

  #slot(slot: number): SlotWords {
    return remember(this.#slots, slot, () => (slot === NONE ? [NULL, NULL, 0] : this.#layout.slot(slot, this.#rows)));
  }

  #vector(tensor: number): Operand {
    const { width, exponent } = this.#layout.program.tensors[tensor] as TensorOf<"vector">;
    return [this.#layout.tensor(tensor), width, exponent];
  }

  #cache(cache: number): Operand {
    const { heads, headWidth, pool } = this.#layout.program.caches[cache];
    const { positions, pages } = this.#batch;
    return [heads, headWidth, this.#rows, positions, this.#pool(pool).tables, pages, this.#layout.directory(cache)];
  }

  #pool(pool: number): PoolView {
    return remember(this.#pools, pool, () => viewPool(this.#batch, pool, this.#layout.program.poolWindows.length));
  }
}

function viewPool(batch: Batch, pool: number, pools: number): PoolView {
  const { positions, pages } = batch;
  const tables = positions.map((_, row) => batch.tables[row * pools + pool]);
  const stored = new Set(positions.map((position, row) => pages[tables[row] + Math.floor(position / PAGE_POSITIONS)]));
  const runs: number[] = [];
  for (const [row, position] of positions.entries()) {
    const follows = tables[row] === tables[row - 1] && position === positions[row - 1] + 1;
    if (!follows || row - runs[runs.length - 1] === ATTENTION_RUN) runs.push(row);
  }
  return { tables, stored, runs: [...runs, positions.length] };
}

function widthOf([, , width]: SlotWords): number {
  return width;
}
