import type { Cache, Program } from "../contract/program.ts";
import type { Coding } from "../contract/tensor.ts";

export const BACKEND_CHOICES = ["auto", "cuda", "cpu", "wasm"] as const;
export const ARITHMETICS = ["direct", "ring"] as const;
export const MOST_THREADS = 256;

export type BackendChoice = (typeof BACKEND_CHOICES)[number];
export type BackendName = Exclude<BackendChoice, "auto">;
export type Arithmetic = (typeof ARITHMETICS)[number];

/** Positions in a KV page: one block of `attention`. */
export const PAGE_POSITIONS = 64;

/** They never change a result. */
export interface BatchLimits {
  rows: number;
  logits: number;
}

/** One implementation of the operations, in one arithmetic. */
export interface Backend {
  readonly name: BackendName;
  readonly arithmetic: Arithmetic;
  /** For people: the GPU, or the instruction set and the threads. */
  readonly detail: string;
  /** The most rows, and the most logits, that suit one step, if not the engine's usual. */
  readonly batch?: BatchLimits;
  /** What was free when it started, if it has memory of its own. */
  readonly freeBytes?: number;
  /** The matrices of a larger model than this are streamed through it. */
  readonly residentBytes?: number;
  /** Its tuned paths, each of which can give way to a plain one. */
  readonly ladder?: { tunings: string[]; withTunings(kept: string[]): Backend };
  open(program: Program): Promise<Machine>;
}

/**
 * Rows to compute together, in any order, each at some position of some sequence. A step finishes for every row
 * before the next step starts, so a row attends to earlier positions in its own batch.
 */
export interface Batch {
  tokens: Int32Array;
  positions: Int32Array;
  /**
   * Position p of a row's sequence lives in page `pages[tables[row * pools + pool] + floor(p / PAGE_POSITIONS)]`
   * of each cache of that pool. Page numbers are small and get reused; a page gets its memory when first stored to.
   * Entries for pages wholly behind the pool's window are meaningless.
   */
  tables: Int32Array;
  pages: Int32Array;
}

/** One value for each row: `digits` holds the rows end to end. */
export interface Values {
  digits: Int32Array;
  exponents: Int32Array;
}

/** The seal's two sums for one matrix. */
export interface SealSums {
  tensor: number;
  inputs: BigInt64Array;
  totals: bigint;
}

/**
 * A program with its weights, slots and KV pages. No method may be called while `run` is pending.
 * A lack of memory is a TallystickError with the code "out-of-memory".
 */
export interface Machine {
  /** Copies in a whole tensor, or a matrix's records from `firstRow` on. Memory is taken at a tensor's first upload. */
  upload(tensor: number, firstRow: number, bytes: Uint8Array): void;
  /**
   * Runs instructions `from` up to but not including `to`. Slots keep their values between calls, so a later range
   * may go on with the first rows of the same batch. A slot takes memory only for the rows written to it.
   */
  run(from: number, to: number, batch: Batch): Promise<void>;
  /** Copies out a slot's first rows. After a run, only its last output and values that later steps read are sure. */
  read(slot: number, rows: number): Values;
  /** Copies out the digits of one row. */
  readRow(slot: number, row: number, digits: Int32Array): void;
  write(slot: number, values: Values): void;
  /**
   * Copies out what `store` has kept in a page. For each position and head: the key's exponent and digits, and then
   * the value's. Positions that have not been stored hold anything.
   */
  readPage(cache: number, page: number): Int32Array;
  /** The digests of the pieces of a slot's first rows, end to end. Only a machine that hashes faster than Node has it. */
  digestPieces?(slot: number, rows: number): Uint8Array;
  /** Where each of a slot's first rows first has its highest digit. Only a native machine has it. */
  bestTokens?(slot: number, rows: number): Int32Array;
  /** The sums of each matrix that `linear` has used since the last call, in order of tensor. */
  takeSealSums(): SealSums[];
  close(): void;
}

/** The numbers that `readPage` gives for one position. */
export function storedWidth({ heads, headWidth }: Cache): number {
  return 2 * heads * (1 + headWidth);
}

/** The reference's part in the seal. */
export interface SealReference {
  /** Adds the weights in `records`, whole rows of a matrix, to their columns' `sums`. */
  addColumnSums(records: Uint8Array, coding: Coding, sums: BigInt64Array): void;
  /** Their exact dot product. */
  dot(columnSums: BigInt64Array, inputs: BigInt64Array): bigint;
}
