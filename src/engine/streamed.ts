// Runs a model that is too large for its back end. Only the small tensors, the slots and the KV pages stay there.
// Each matrix passes through a second machine, some rows at a time, whenever a step needs it.
import { concatBytes } from "@noble/hashes/utils.js";
import type { Step } from "../contract/plan.ts";
import { compile, type Instruction, type Program } from "../contract/program.ts";
import { type Matrix, rowBytes, type Tensor } from "../contract/tensor.ts";
import { mapAhead } from "../model/ahead.ts";
import type { RecordReader } from "../model/file.ts";
import type { Backend, Batch, BatchLimits, Machine, SealSums, Values } from "./backend.ts";

/** Every step reads and hashes the whole model, so it takes many rows to make that worthwhile. */
export const STREAMED_BATCH: BatchLimits = { rows: 512, logits: 2 ** 25 };

const PART_BYTES = 2 ** 24;

export class StreamedMachine implements Machine {
  readonly #backend: Backend;
  readonly #program: Program;
  readonly #resident: Machine;
  readonly #records: RecordReader;
  readonly #partBytes: number;
  readonly #sums = new Map<number, SealSums>();

  /** `resident` has been given every tensor but the matrices. */
  constructor(backend: Backend, program: Program, resident: Machine, records: RecordReader, partBytes = PART_BYTES) {
    this.#backend = backend;
    this.#program = program;
    this.#resident = resident;
    this.#records = records;
    this.#partBytes = partBytes;
  }

  upload(tensor: number, firstRow: number, bytes: Uint8Array): void {
    this.#resident.upload(tensor, firstRow, bytes);
  }

  async run(from: number, to: number, batch: Batch): Promise<void> {
    let done = from;
    for (let index = from; index < to; index++) {
      const instruction = this.#program.instructions[index];
      if (instruction.op !== "embed" && instruction.op !== "linear") continue;
      if (done < index) await this.#resident.run(done, index, batch);
      const output = instruction.op === "embed" ? this.#embed(instruction, batch) : this.#linear(instruction, batch);
      this.#resident.write(instruction.output, await output);
      done = index + 1;
    }
    if (done < to) await this.#resident.run(done, to, batch);
  }

  read(slot: number, rows: number): Values {
    return this.#resident.read(slot, rows);
  }

  readRow(slot: number, row: number, digits: Int32Array): void {
    this.#resident.readRow(slot, row, digits);
  }

  write(slot: number, values: Values): void {
    this.#resident.write(slot, values);
  }

  readPage(cache: number, page: number): Int32Array {
    return this.#resident.readPage(cache, page);
  }

  takeSealSums(): SealSums[] {
    const sums = [...this.#sums.values()].sort((a, b) => a.tensor - b.tensor);
    this.#sums.clear();
    return sums;
  }

  close(): void {
    this.#resident.close();
  }

  /** From a matrix of just the batch's tokens. */
  async #embed({ tensor }: Instruction, { tokens }: Batch): Promise<Values> {
    const records: Uint8Array[] = [];
    for (const token of tokens) records.push((await this.#records(tensor, token, 1)).slice());
    return (await this.#runPart(tensor, concatBytes(...records), tokens.length)).values;
  }

  /** The output's exponent does not depend on the rows, so the parts join without rounding. */
  async #linear({ tensor, first }: Instruction, { tokens: { length: count } }: Batch): Promise<Values> {
    const matrix = this.#program.tensors[tensor] as Matrix;
    const input = this.#resident.read(first, count);
    const each = Math.ceil(this.#partBytes / Math.max(rowBytes(matrix), 4 * count));
    const starts = Array.from({ length: Math.ceil(matrix.rows / each) }, (_, part) => part * each);
    const read = (start: number): Promise<Uint8Array> =>
      this.#records(tensor, start, Math.min(each, matrix.rows - start));
    const output: Values = { digits: new Int32Array(count * matrix.rows), exponents: new Int32Array(count) };
    for await (const [start, records] of mapAhead(starts, 1, read)) {
      const { values, sums } = await this.#runPart(tensor, records, count, input);
      const width = values.digits.length / count;
      for (let row = 0; row < count; row++) {
        output.digits.set(values.digits.subarray(row * width, (row + 1) * width), row * matrix.rows + start);
      }
      output.exponents.set(values.exponents);
      this.#addSums(tensor, sums[0], start === 0);
    }
    return output;
  }

  /** Multiplies `input` by these rows of a matrix, or without one embeds each row in turn. */
  async #runPart(
    tensor: number,
    records: Uint8Array,
    count: number,
    input?: Values,
  ): Promise<{ values: Values; sums: SealSums[] }> {
    const whole = this.#program.tensors[tensor] as Matrix;
    const part: Tensor = { ...whole, rows: records.length / rowBytes(whole) };
    const plan: Step[] = [
      { op: "embed", name: "x", layer: null, inputs: [], matrix: part.name },
      { op: "linear", name: "y", layer: null, inputs: ["x"], matrix: part.name },
    ];
    const program = compile(plan, [part]);
    const step = input ? 1 : 0;
    const none = new Int32Array();
    const tokens = Int32Array.from({ length: count }, (_, row) => row);
    const machine = await this.#backend.open(program);
    try {
      machine.upload(0, 0, records);
      if (input) machine.write(program.instructions[0].output, input);
      await machine.run(step, step + 1, { tokens, positions: tokens, tables: none, pages: none });
      return { values: machine.read(program.instructions[step].output, count), sums: machine.takeSealSums() };
    } finally {
      machine.close();
    }
  }

  /** Every part sees the same inputs, so they count once. */
  #addSums(tensor: number, part: SealSums, isFirst: boolean): void {
    const { inputs, totals } = this.#sums.get(tensor) ?? { inputs: new BigInt64Array(part.inputs.length), totals: 0n };
    const added = isFirst ? inputs.map((sum, column) => sum + part.inputs[column]) : inputs;
    this.#sums.set(tensor, { tensor, inputs: added, totals: totals + part.totals });
  }
}
