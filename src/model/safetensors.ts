import * as v from "valibot";
import { TallystickError } from "../contract/errors.ts";
import { checkLocal } from "../contract/local-limits.ts";
import { conform, integer } from "../contract/schema.ts";
import {
  type Checkpoint,
  describeFile,
  missingFile,
  parseSettings,
  readSettings,
  refusePointer,
} from "./checkpoint.ts";
import type { ByteSource } from "./file.ts";
import { powerOfTwo } from "./real.ts";

const SINGLE_FILE = "model.safetensors";
const INDEX_FILE = "model.safetensors.index.json";

/** A tensor of the checkpoint, as rows of real numbers. A vector is one row. */
export interface Weights {
  name: string;
  rows: number;
  width: number;
  /** In the checkpoint. */
  rowBytes: number;
  /** Refuses NaN and infinity. */
  read(firstRow: number, rows: number): Promise<Float32Array>;
}

const size = integer(0, Number.MAX_SAFE_INTEGER);
const entrySchema = v.object({ dtype: v.string(), shape: v.array(size), data_offsets: v.strictTuple([size, size]) });
const indexSchema = v.object({ weight_map: v.record(v.string(), v.string()) });

interface Entry {
  dtype: string;
  shape: number[];
  offset: number;
  length: number;
  source: ByteSource;
  /** The file, for messages. */
  what: string;
}

/** The tensors in a checkpoint's safetensors files, sharded or not. */
export class Safetensors {
  readonly #name: string;
  readonly #entries: Map<string, Entry>;
  readonly #unused: Set<string>;

  /** `rename` gives the name that a tensor goes by here, or undefined to leave it out. */
  static async open(checkpoint: Checkpoint, rename: (name: string) => string | undefined): Promise<Safetensors> {
    const entries = new Map<string, Entry>();
    for (const [what, source] of await openShards(checkpoint)) {
      for (const [stored, entry] of await readEntries(source, what)) {
        const name = rename(stored);
        if (name === undefined) continue;
        const other = entries.get(name);
        if (other) throw new TallystickError("bad-model", `${name} is in both ${other.what} and ${what}`);
        entries.set(name, entry);
      }
    }
    return new Safetensors(checkpoint.name, entries);
  }

  private constructor(name: string, entries: Map<string, Entry>) {
    this.#name = name;
    this.#entries = entries;
    this.#unused = new Set(entries.keys());
  }

  has(name: string): boolean {
    return this.#entries.has(name);
  }

  /** The tensor, which must have this shape. */
  take(name: string, shape: [rows: number, width: number] | [width: number]): Weights {
    const entry = this.#entries.get(name);
    if (!entry) throw new TallystickError("bad-model", `${this.#name} lacks the tensor ${name}`);
    const what = `${name} in ${entry.what}`;
    const format = FORMATS.get(entry.dtype);
    if (!format) throw new TallystickError("unsupported", `${what} has the type ${entry.dtype}, not BF16, F16 or F32`);
    if (`${entry.shape}` !== `${shape}`) {
      throw new TallystickError("bad-model", `${what} has the shape [${entry.shape}]; config.json implies [${shape}]`);
    }
    const [rows, width] = shape.length === 2 ? shape : [1, shape[0]];
    const rowBytes = width * format.bytes;
    if (entry.length !== rows * rowBytes) {
      throw new TallystickError("bad-model", `${what} has ${entry.length} bytes; its shape needs ${rows * rowBytes}`);
    }
    this.#unused.delete(name);
    const read = async (firstRow: number, count: number): Promise<Float32Array> =>
      decode(await entry.source.read(entry.offset + firstRow * rowBytes, count * rowBytes), format, what);
    return { name, rows, width, rowBytes, read };
  }

  /** A tensor that the importer did not take would mean a model other than the one it built. */
  refuseUnused(harmless: RegExp): void {
    const name = [...this.#unused].find((name) => !harmless.test(name));
    if (name === undefined) return;
    throw new TallystickError(
      "unsupported",
      `${this.#name} has the tensor ${name}, which config.json does not explain`,
    );
  }
}

const RUN_VALUES = 2 ** 18;

/** Cuts a tensor into runs of rows that are quick to read and to work on. */
export function* rowRuns({ rows, width }: Weights): Generator<[firstRow: number, rows: number]> {
  const runRows = Math.ceil(RUN_VALUES / width);
  for (let firstRow = 0; firstRow < rows; firstRow += runRows) yield [firstRow, Math.min(runRows, rows - firstRow)];
}

export async function sameWeights(first: Weights, second: Weights): Promise<boolean> {
  for (const run of rowRuns(first)) {
    const [a, b] = await Promise.all([first.read(...run), second.read(...run)]);
    if (a.some((value, index) => value !== b[index])) return false;
  }
  return true;
}

/** Opens every shard before any is read, so that a missing one stops a download before it starts. */
async function openShards(checkpoint: Checkpoint): Promise<Map<string, ByteSource>> {
  const single = await checkpoint.open(SINGLE_FILE);
  if (single) return new Map([[describeFile(checkpoint, SINGLE_FILE), single]]);
  const shards = new Map<string, ByteSource>();
  for (const file of await listShards(checkpoint)) {
    const source = await checkpoint.open(file);
    if (!source) throw missingFile(checkpoint, file);
    shards.set(describeFile(checkpoint, file), source);
  }
  return shards;
}

async function listShards(checkpoint: Checkpoint): Promise<Set<string>> {
  const index = await readSettings(checkpoint, INDEX_FILE);
  if (!index) throw await explainNoWeights(checkpoint);
  const what = describeFile(checkpoint, INDEX_FILE);
  const files = new Set(Object.values(conform(indexSchema, index, what, "bad-model").weight_map));
  checkLocal(`the shards in ${what}`, files.size, "shards");
  for (const file of files) {
    if (/^[^/\\:\0]+\.safetensors$/.test(file)) continue;
    const fault = "which is not a .safetensors file directly in its folder";
    throw new TallystickError("bad-model", `${what} names the shard "${file}", ${fault}`);
  }
  return files;
}

async function explainNoWeights(checkpoint: Checkpoint): Promise<TallystickError> {
  for (const file of ["pytorch_model.bin", "pytorch_model.bin.index.json"]) {
    if (!(await checkpoint.open(file))) continue;
    const remedy = "load it with transformers and save it with save_pretrained, which writes safetensors";
    return new TallystickError("unsupported", `${checkpoint.name} has ${file} and no ${SINGLE_FILE}; ${remedy}`);
  }
  return missingFile(checkpoint, `${SINGLE_FILE} or ${INDEX_FILE}`);
}

async function readEntries(source: ByteSource, what: string): Promise<[string, Entry][]> {
  const cut = (needed: number | bigint): TallystickError =>
    new TallystickError(
      "bad-model",
      `${what} is cut short or is not a safetensors file: it has ${source.size} bytes of ${needed}; fetch it again`,
    );
  const head = await source.read(0, Math.min(source.size, 32));
  refusePointer(head, what);
  const declared = head.length < 8 ? 0n : new DataView(head.buffer, head.byteOffset).getBigUint64(0, true);
  if (8n + declared > source.size) throw cut(8n + declared);
  const headerBytes = Number(declared);
  checkLocal(`the bytes in the header of ${what}`, headerBytes, "safetensorsHeaderBytes");
  const text = new TextDecoder().decode(await source.read(8, headerBytes));
  const { __metadata__, ...header } = parseSettings(text, `the header of ${what}`);
  const entries = Object.entries(header).map(([name, fields]): [string, Entry] => {
    const { dtype, shape, data_offsets } = conform(entrySchema, fields, `${name} in ${what}`, "bad-model");
    const [start, end] = data_offsets.map((offset) => 8 + headerBytes + offset);
    if (end > source.size) throw cut(end);
    return [name, { dtype, shape, offset: start, length: end - start, source, what }];
  });
  checkTiling(entries, 8 + headerBytes, source.size, what);
  return entries;
}

/** The format demands that each byte after the header belong to one tensor. */
function checkTiling(entries: [string, Entry][], start: number, size: number, what: string): void {
  const damaged = (fault: string): TallystickError =>
    new TallystickError("bad-model", `${what} is damaged: ${fault}; fetch it again`);
  let end = start;
  for (const [name, { offset, length }] of entries.toSorted(
    ([, a], [, b]) => a.offset - b.offset || a.length - b.length,
  )) {
    if (offset !== end || length < 0) throw damaged(`${name} overlaps another tensor, or follows a gap`);
    end += length;
  }
  if (end < size) throw damaged(`its last ${size - end} bytes belong to no tensor`);
}

interface Format {
  bytes: number;
  /** For a 16-bit format, the value of each bit pattern. */
  table?: () => Float32Array;
}

const FORMATS = new Map<string, Format>([
  ["BF16", { bytes: 2, table: halfFormat(7) }],
  ["F16", { bytes: 2, table: halfFormat(10) }],
  ["F32", { bytes: 4 }],
]);

function halfFormat(fractionBits: number): () => Float32Array {
  const topExponent = 0x7fff >> fractionBits;
  const valueOfPattern = (_: unknown, pattern: number): number => {
    const exponent = (pattern & 0x7fff) >> fractionBits;
    if (exponent === topExponent) return Number.NaN;
    const digits = (pattern % (1 << fractionBits)) + (exponent > 0 ? 1 << fractionBits : 0);
    const magnitude = digits * powerOfTwo(Math.max(exponent, 1) - (topExponent >> 1) - fractionBits);
    return pattern & 0x8000 ? -magnitude : magnitude;
  };
  let table: Float32Array | undefined;
  return () => (table ??= Float32Array.from({ length: 0x10000 }, valueOfPattern));
}

function decode(bytes: Uint8Array, format: Format, what: string): Float32Array {
  const { buffer, byteOffset } = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
  const count = bytes.length / format.bytes;
  const values = format.table
    ? lookUp(format.table(), new Uint16Array(buffer, byteOffset, count))
    : new Float32Array(buffer, byteOffset, count);
  for (let index = 0; index < count; index++) {
    if (!Number.isFinite(values[index])) throw new TallystickError("bad-model", `${what} holds NaN or infinity`);
  }
  return values;
}

function lookUp(table: Float32Array, patterns: Uint16Array): Float32Array {
  const values = new Float32Array(patterns.length);
  for (let index = 0; index < patterns.length; index++) values[index] = table[patterns[index]];
  return values;
}
