// Which leaf of a trace holds what, and what it takes to compute one.
import { bytesOf } from "../../contract/digest.ts";
import { TallystickError } from "../../contract/errors.ts";
import { leafHash, type Range } from "../../contract/merkle.ts";
import type { Operation } from "../../contract/plan.ts";
import { NONE, type Program } from "../../contract/program.ts";
import { rowBytes, tensorBytes } from "../../contract/tensor.ts";
import { storedWidth } from "../../engine/backend.ts";
import type { Work } from "../../evidence/trace.ts";
import type { CheckedManifest, Manifest } from "../../model/manifest.ts";

/** A proof about `linear` carries this many rows of its matrix. */
const PIECE_DIGITS = 1024;

export interface Value {
  digits: Int32Array;
  exponent: number;
}

/** The step after the plan's last is the sampler. */
export interface Place {
  position: number;
  step: number;
  piece: number;
}

/** A place, as people know it. */
export interface Location {
  position: number;
  layer: number | null;
  operation: Operation | "sample";
  step: string;
}

/** An earlier step's outputs. */
export interface Input {
  step: number;
  positions: Range;
}

const piece = new Int32Array(1 + PIECE_DIGITS);

export function leavesOf({ digits, exponent }: Value): Uint8Array[] {
  const leaves: Uint8Array[] = [];
  for (let start = 0; start < digits.length; start += PIECE_DIGITS) {
    const part = digits.subarray(start, start + PIECE_DIGITS);
    piece[0] = exponent;
    piece.set(part, 1);
    leaves.push(leafHash(bytesOf(piece.subarray(0, 1 + part.length))));
  }
  return leaves;
}

export class Layout {
  readonly manifest: Manifest;
  readonly program: Program;
  readonly work: Work;
  readonly sampleStep: number;
  readonly leavesPerPosition: number;
  readonly #firstLeaves = [0];

  /** Refuses work that this model cannot do. */
  constructor({ manifest, program, vocabulary }: Omit<CheckedManifest, "text">, work: Work) {
    const { tokens, sampler } = work;
    if (
      tokens.length > manifest.context ||
      [...tokens, ...sampler.logitBias.map(([token]) => token)].some((token) => token >= vocabulary)
    ) {
      throw new TallystickError("bad-input", "the work has tokens or positions that its model does not have");
    }
    this.manifest = manifest;
    this.program = program;
    this.work = work;
    this.sampleStep = manifest.plan.length;
    for (let step = 0; step <= this.sampleStep; step++)
      this.#firstLeaves.push(this.#firstLeaves[step] + this.piecesOf(step));
    this.leavesPerPosition = this.#firstLeaves[this.sampleStep + 1];
  }

  get leaves(): number {
    return this.work.tokens.length * this.leavesPerPosition;
  }

  widthOf(step: number): number {
    if (step === this.sampleStep) return 2;
    const { output, cache } = this.program.instructions[step];
    return output === NONE ? storedWidth(this.program.caches[cache]) : this.program.slotWidths[output];
  }

  piecesOf(step: number): number {
    return Math.ceil(this.widthOf(step) / PIECE_DIGITS);
  }

  has({ position, step, piece }: Place): boolean {
    return position < this.work.tokens.length && step <= this.sampleStep && piece < this.piecesOf(step);
  }

  indexOf({ position, step, piece }: Place): number {
    return position * this.leavesPerPosition + this.#firstLeaves[step] + piece;
  }

  placeOf(index: number): Place {
    const within = index % this.leavesPerPosition;
    const step = this.#firstLeaves.findLastIndex((first) => first <= within);
    return { position: Math.floor(index / this.leavesPerPosition), step, piece: within - this.#firstLeaves[step] };
  }

  locate({ position, step }: Place): Location {
    if (step === this.sampleStep) return { position, layer: null, operation: "sample", step: "sample" };
    const { layer, op, name } = this.manifest.plan[step];
    return { position, layer, operation: op, step: name };
  }

  /** The step's own inputs; and for `attention`, then those of its `store` at every position that it sees. */
  inputsOf({ position, step }: Place): Input[] {
    const here: Range = [position, position + 1];
    if (step === this.sampleStep) return [{ step: step - 1, positions: here }];
    const { plan } = this.manifest;
    const read = (index: number, positions: Range): Input[] =>
      plan[index].inputs.map((name) => ({ step: this.stepNamed(name), positions }));
    const fields = plan[step];
    if (fields.op !== "attention") return read(step, here);
    return [
      ...read(step, here),
      ...read(this.stepNamed(fields.cache), [Math.max(0, position - fields.window + 1), position + 1]),
    ];
  }

  indicesOf({ step, positions: [start, end] }: Input): number[] {
    const pieces = this.piecesOf(step);
    return Array.from({ length: (end - start) * pieces }, (_, at) =>
      this.indexOf({ position: start + Math.floor(at / pieces), step, piece: at % pieces }),
    );
  }

  /** The bytes of a tensor that a piece depends on. */
  weightsOf({ position, step, piece }: Place): { tensor: number; bytes: Range } | undefined {
    const { op, tensor = NONE } = this.program.instructions[step] ?? {};
    if (tensor === NONE) return undefined;
    const description = this.program.tensors[tensor];
    if (description.type !== "matrix") return { tensor, bytes: [0, tensorBytes(description)] };
    const [first, count] = op === "embed" ? [this.work.tokens[position], 1] : [piece * PIECE_DIGITS, PIECE_DIGITS];
    const size = rowBytes(description);
    return { tensor, bytes: [first * size, Math.min(first + count, description.rows) * size] };
  }

  stepNamed(name: string): number {
    return this.manifest.plan.findIndex((step) => step.name === name);
  }
}
