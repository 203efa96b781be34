import { equalBytes } from "@noble/curves/utils.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { bytesOf, sha256 } from "../contract/digest.ts";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import type { Range } from "../contract/merkle.ts";
import { pack } from "../contract/pack.ts";
import type { Program } from "../contract/program.ts";
import { checkTensorBytes, type Matrix, rowBytes, type Tensor, tensorBytes, totalBytes } from "../contract/tensor.ts";
import { mapAhead } from "./ahead.ts";
import { cutFromPieces, firstLeaves, ModelHasher, PIECE_BYTES, pieceLeaves, wholePieces } from "./id.ts";
import { decodeLabel, decodeManifest, type Label, type Manifest, type ManifestText, type Origin } from "./manifest.ts";

const MAGIC = Uint8Array.of(0x89, 0x54, 0x4c, 0x4d, 0x0d, 0x0a, 0x1a, 0x0a);
const FILE_VERSION = 1;
const HEADER_BYTES = MAGIC.length + 4;
/** The manifest's length, the label's length and the label's checksum. */
const TRAILER_BYTES = 4 + 4 + 32;
const MAX_LABEL_BYTES = 16 * 1024;

/** Back ends tile a matrix by this many rows, so a run starts at a multiple of it. */
export const RUN_ROWS = 64;
const RUN_BYTES = 2 ** 20;
const RUNS_AHEAD = 3;

export interface ByteSource {
  readonly size: number;
  /** Exactly `length` bytes. A source may put them in `spare`, which has that length, to save an allocation. */
  read(offset: number, length: number, spare?: Uint8Array): Promise<Uint8Array>;
}

export function memorySource(bytes: Uint8Array): ByteSource {
  return { size: bytes.length, read: async (offset, length) => bytes.subarray(offset, offset + length) };
}

/** All of a source, for copying it. */
export async function* runsOfBytes({ size, read }: ByteSource): AsyncGenerator<Uint8Array> {
  for (let done = 0; done < size; done += RUN_BYTES) yield read(done, Math.min(RUN_BYTES, size - done));
}

export interface ModelText extends ManifestText {
  tokenizer: Uint8Array;
}

/** Gets a whole small tensor, or a matrix's records from `firstRow` on. `bytes` is valid only during the call. */
export type TensorVisitor = (tensor: number, firstRow: number, bytes: Uint8Array) => void;

/** Reads some of a matrix's records again. They are the very bytes that were hashed before, or it fails. */
export type RecordReader = (tensor: number, firstRow: number, rows: number) => Promise<Uint8Array>;

/** What one pass over a model file leaves. */
export interface HashedModel {
  id: Uint8Array;
  text: ModelText;
  encodedManifest: Uint8Array;
  /** Those of the id's tree. */
  leaves: Uint8Array[];
  /** Reads again, as `records` does, the whole pieces that hold these bytes of a tensor. */
  pieces(tensor: number, bytes: Range): Promise<Uint8Array>;
  records: RecordReader;
}

export function isModelFile(head: Uint8Array): boolean {
  return equalBytes(head.subarray(0, MAGIC.length), MAGIC);
}

/** A model file whose manifest has passed every check. Its tensors are checked and hashed as they are read. */
export class ModelFile {
  readonly manifest: Manifest;
  readonly program: Program;
  readonly vocabulary: number;
  readonly label: Label;
  readonly source: ByteSource;
  readonly #encodedManifest: Uint8Array;
  readonly #text: ManifestText;

  static async open(source: ByteSource, what: string): Promise<ModelFile> {
    return new ModelFile(source, await readFrame(source, what), what);
  }

  private constructor(source: ByteSource, frame: Frame, what: string) {
    const { manifest, program, vocabulary, text } = decodeManifest(frame.manifest, `the manifest of ${what}`);
    const listed = totalBytes(manifest.tensors);
    if (listed !== frame.tensorBytes) {
      throw damaged(what, `it holds ${frame.tensorBytes} bytes of tensors, and its manifest lists ${listed}`);
    }
    this.manifest = manifest;
    this.program = program;
    this.vocabulary = vocabulary;
    this.label = decodeLabel(frame.label, `the label of ${what}`);
    this.source = source;
    this.#encodedManifest = frame.manifest;
    this.#text = text;
  }

  /** One pass over the tensors. The id is that of the very bytes handed out, whatever the label claims. */
  async read(visit: TensorVisitor): Promise<HashedModel> {
    const { tensors } = this.manifest;
    const hasher = new ModelHasher();
    // One buffer for the run in hand and one for each read ahead: fresh memory costs more than the reading.
    const buffers = Array.from({ length: RUNS_AHEAD + 1 }, () => new Uint8Array(RUN_BYTES));
    const readRun = ({ offset, length }: Run, index: number): Promise<Uint8Array> => {
      const spare = length <= RUN_BYTES ? buffers[index % buffers.length].subarray(0, length) : undefined;
      return this.source.read(offset, length, spare);
    };
    let tokenizer = new Uint8Array();
    for await (const [run, bytes] of mapAhead(runsOf(tensors), RUNS_AHEAD, readRun)) {
      const tensor = tensors[run.tensor];
      checkTensorBytes(tensor, bytes);
      await hasher.update(bytes);
      if (run.isLast) hasher.endTensor();
      if (tensor.type !== "bytes") visit(run.tensor, run.firstRow, bytes);
      else if (tensor.name === this.manifest.tokenizer) tokenizer = new Uint8Array(bytes);
    }
    const { id, leaves } = await hasher.finish(this.#encodedManifest);
    const pieces = this.#pieceReader(leaves);
    const records: RecordReader = async (tensor, firstRow, rows) => {
      const [start, end] = [firstRow, firstRow + rows].map((row) => row * rowBytes(tensors[tensor] as Matrix));
      return cutFromPieces(await pieces(tensor, [start, end]), [start, end]);
    };
    return { id, text: { tokenizer, ...this.#text }, encodedManifest: this.#encodedManifest, leaves, pieces, records };
  }

  #pieceReader(leaves: Uint8Array[]): HashedModel["pieces"] {
    const { tensors } = this.manifest;
    const firsts = firstLeaves(tensors);
    const offsets = [HEADER_BYTES];
    for (const [index, tensor] of tensors.entries()) offsets.push(offsets[index] + tensorBytes(tensor));
    return async (tensor, range) => {
      const [from, to] = wholePieces(tensors[tensor], range);
      const bytes = await this.source.read(offsets[tensor] + from, to - from);
      const first = firsts[tensor] + from / PIECE_BYTES;
      if (pieceLeaves(bytes).every((leaf, at) => equalBytes(leaf, leaves[first + at]))) return bytes;
      throw damaged("the model file", `${tensors[tensor].name} has changed since it was loaded`);
    };
  }
}

/** Only the label, for telling files apart without the cost of checking their manifests. */
export async function readLabel(source: ByteSource, what: string): Promise<Label> {
  return decodeLabel((await readFrame(source, what)).label, `the label of ${what}`);
}

/** Writes a model file in one pass. The manifest comes last, since a matrix's exponent follows from all its rows. */
export class ModelWriter {
  readonly #append: (bytes: Uint8Array) => Promise<void>;
  readonly #hasher = new ModelHasher();
  readonly #tensors: Tensor[] = [];

  static async start(append: (bytes: Uint8Array) => Promise<void>): Promise<ModelWriter> {
    await append(concatBytes(MAGIC, bytesOf(Uint32Array.of(FILE_VERSION))));
    return new ModelWriter(append);
  }

  private constructor(append: (bytes: Uint8Array) => Promise<void>) {
    this.#append = append;
  }

  async write(bytes: Uint8Array): Promise<void> {
    await Promise.all([this.#hasher.update(bytes), this.#append(bytes)]);
  }

  /** Describes the bytes written since the last tensor. */
  endTensor(tensor: Tensor): void {
    this.#hasher.endTensor();
    this.#tensors.push(tensor);
  }

  async finish(fields: Omit<Manifest, "tensors">, origin: Origin): Promise<Label> {
    const manifest = pack({ ...fields, tensors: this.#tensors });
    // What no loader would take is never written.
    decodeManifest(manifest, "the converted model");
    const label = { id: (await this.#hasher.finish(manifest)).id, origin };
    const encodedLabel = pack(label);
    const lengths = bytesOf(Uint32Array.of(manifest.length, encodedLabel.length));
    await this.#append(concatBytes(manifest, encodedLabel, lengths, sha256(encodedLabel)));
    return label;
  }
}

interface Frame {
  tensorBytes: number;
  manifest: Uint8Array;
  label: Uint8Array;
}

async function readFrame(source: ByteSource, what: string): Promise<Frame> {
  checkHeader(await source.read(0, Math.min(HEADER_BYTES, source.size)), what);
  const cut = (): Error => damaged(what, "it does not end as a model file does, so it may have been cut short");
  const end = source.size - TRAILER_BYTES;
  if (end < HEADER_BYTES) throw cut();
  const trailer = await source.read(end, TRAILER_BYTES);
  const [manifestBytes, labelBytes] = [readU32(trailer, 0), readU32(trailer, 4)];
  const start = end - labelBytes - manifestBytes;
  if (labelBytes > MAX_LABEL_BYTES || start < HEADER_BYTES) throw cut();
  const label = await source.read(end - labelBytes, labelBytes);
  if (!equalBytes(sha256(label), trailer.subarray(8))) throw cut();
  checkLimit(`the bytes in the manifest of ${what}`, manifestBytes, LIMITS.manifestBytes, "bad-model");
  return { tensorBytes: start - HEADER_BYTES, manifest: await source.read(start, manifestBytes), label };
}

function checkHeader(header: Uint8Array, what: string): void {
  if (!isModelFile(header)) {
    throw new TallystickError("bad-model", `${what} is not a Tallystick model file: its first bytes are wrong`);
  }
  if (header.length < HEADER_BYTES) throw damaged(what, "it has been cut short");
  const version = readU32(header, MAGIC.length);
  if (version === 0) throw damaged(what, "its version is 0");
  if (version > FILE_VERSION) {
    const versions = `it is a model file of version ${version}, and this release reads version ${FILE_VERSION}`;
    throw new TallystickError("newer-format", `${what} needs a newer release: ${versions}`);
  }
}

function readU32(bytes: Uint8Array, offset: number): number {
  return new DataView(bytes.buffer, bytes.byteOffset).getUint32(offset, true);
}

function damaged(what: string, fault: string): TallystickError {
  return new TallystickError("bad-model", `${what} is damaged: ${fault}`);
}

interface Run {
  tensor: number;
  firstRow: number;
  offset: number;
  length: number;
  isLast: boolean;
}

/** A tensor that is no matrix counts as one row. */
function* runsOf(tensors: Tensor[]): Generator<Run> {
  let offset = HEADER_BYTES;
  for (const [index, tensor] of tensors.entries()) {
    const [rows, size] = tensor.type === "matrix" ? [tensor.rows, rowBytes(tensor)] : [1, tensorBytes(tensor)];
    const runRows = RUN_ROWS * Math.max(1, Math.floor(RUN_BYTES / (RUN_ROWS * size)));
    for (let firstRow = 0; firstRow < rows; firstRow += runRows) {
      const length = Math.min(runRows, rows - firstRow) * size;
      yield { tensor: index, firstRow, offset, length, isLast: firstRow + runRows >= rows };
      offset += length;
    }
  }
}
