import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bytesToHex } from "@noble/hashes/utils.js";
import { expect, onTestFinished } from "vitest";
import { bytesOf, sha256 } from "../../src/contract/digest.ts";
import { type ErrorCode, TallystickError } from "../../src/contract/errors.ts";
import type { Checkpoint } from "../../src/model/checkpoint.ts";
import { convert, prepareConversion } from "../../src/model/convert.ts";
import { ModelFile, memorySource } from "../../src/model/file.ts";
import { loadTiny } from "../support/tiny.ts";

export const FIXTURE = fileURLToPath(new URL("../fixtures/llama3", import.meta.url));

/** Pinned: if this changes, q8/1 or llama/1 has, and models named by old receipts can no longer be rebuilt. */
export const FIXTURE_ID = "761ea2b05d43044d90cf5d38db2e73f32960689aa1c0fe8a4920925bca9a4d94";

/** A checkpoint's files by name. An undefined one is absent. */
export type Files = Record<string, Uint8Array | string | undefined>;

export function filesOf(fixture: string): Record<string, Buffer> {
  const folder = join(FIXTURE, "..", fixture);
  return Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
}

export const FILES = filesOf("llama3");

export const TOKENS: number[] = JSON.parse(`${FILES["tokens.json"]}`);

/** The fixture's JSON file with some keys changed. An undefined value removes its key. */
export function edited(file: string, changes: object, files = FILES): Files {
  return { [file]: JSON.stringify({ ...JSON.parse(`${files[file]}`), ...changes }) };
}

/** The fixture, with these files changed. */
export function checkpointOf(changes: Files = {}): Checkpoint {
  const files: Files = { ...FILES, ...changes };
  return {
    name: "tiny",
    open: async (name) => (files[name] === undefined ? undefined : memorySource(Buffer.from(files[name]))),
  };
}

export async function converted(changes?: Files, recipe = "q8/1"): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  const origin = { repository: null, commit: null, recipe };
  await convert(await prepareConversion(checkpointOf(changes)), origin, async (bytes) => {
    chunks.push(Uint8Array.from(bytes));
  });
  return Buffer.concat(chunks);
}

/** A model file of these parts, whatever they hold. */
export function modelFileOf(tensors: Uint8Array, manifest: Uint8Array, label: Uint8Array): Buffer {
  const lengths = bytesOf(Uint32Array.of(manifest.length, label.length));
  const header = Buffer.from("89544c4d0d0a1a0a01000000", "hex");
  return Buffer.concat([header, tensors, manifest, label, lengths, sha256(label)]);
}

export function openModel(bytes: Uint8Array): Promise<ModelFile> {
  return ModelFile.open(memorySource(bytes), "tiny.tlm");
}

/** The id that the content has, whatever its label says. */
export async function idOfFile(bytes: Uint8Array): Promise<string> {
  return bytesToHex((await (await openModel(bytes)).read(() => {})).id);
}

export async function idOf(changes?: Files): Promise<string> {
  return idOfFile(await converted(changes));
}

/** Every position's logits, as real numbers. */
export async function logitsOf(changes?: Files, tokens = TOKENS, recipe?: string): Promise<number[]> {
  const { engine, close } = await loadTiny({ file: await openModel(await converted(changes, recipe)) });
  const rows: number[][] = [];
  const take = (logits): boolean => rows.push(Array.from(logits.values(), (logit) => logit / 65536)) > 0;
  await engine.run({ tokens, firstLogits: 0, take }).finally(close);
  return rows.flat();
}

export function floatsOf(bytes: Uint8Array): number[] {
  return Array.from(new Float32Array(Uint8Array.from(bytes).buffer));
}

/** The root-mean-square error, as a share of the expected numbers' standard deviation. */
export function relativeError(actual: number[], expected: number[]): number {
  expect(actual).toHaveLength(expected.length);
  const mean = (list: number[]): number => list.reduce((a, b) => a + b) / list.length;
  const centre = mean(expected);
  return Math.sqrt(mean(actual.map((x, i) => (x - expected[i]) ** 2)) / mean(expected.map((x) => (x - centre) ** 2)));
}

export interface Stored {
  dtype: string;
  shape: number[];
  bytes: Uint8Array;
}

export function readTensors(file: Buffer): Record<string, Stored> {
  const start = 8 + file.readUInt32LE(0);
  const { __metadata__, ...header } = JSON.parse(file.toString("utf8", 8, start));
  const entries = Object.entries<Stored & { data_offsets: number[] }>(header);
  return Object.fromEntries(
    entries.map(([name, { dtype, shape, data_offsets }]) => [
      name,
      { dtype, shape, bytes: file.subarray(start + data_offsets[0], start + data_offsets[1]) },
    ]),
  );
}

export const TENSORS = readTensors(FILES["model.safetensors"]);

export function safetensors(tensors: Record<string, Stored | undefined>): Buffer {
  const present = Object.entries(tensors).filter((entry): entry is [string, Stored] => entry[1] !== undefined);
  let end = 0;
  const entries = present.map(([name, { dtype, shape, bytes }]) => {
    end += bytes.length;
    return [name, { dtype, shape, data_offsets: [end - bytes.length, end] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const length = bytesOf(BigUint64Array.of(BigInt(header.length)));
  return Buffer.concat([length, header, ...present.map(([, { bytes }]) => bytes)]);
}

/** The fixture's weights, with these tensors changed. */
export function withTensors(changes: Record<string, Stored | undefined>): Files {
  return { "model.safetensors": safetensors({ ...TENSORS, ...changes }) };
}

/** The numbers of a BF16 tensor, each the top half of a float32. */
export function numbersOf({ bytes }: Stored): number[] {
  const halves = new Uint16Array(Uint8Array.from(bytes).buffer);
  return floatsOf(bytesOf(Uint32Array.from(halves, (half) => half << 16)));
}

export function float32(shape: number[], numbers: number[]): Stored {
  return { dtype: "F32", shape, bytes: bytesOf(Float32Array.from(numbers)) };
}

/** The fixture's weights, dealt into this many files. */
export function sharded(count: number): Files {
  const shardOf = (index: number): string => `model-${(index % count) + 1}-of-${count}.safetensors`;
  const tensors = Object.entries(TENSORS);
  const weight_map = Object.fromEntries(tensors.map(([name], index) => [name, shardOf(index)]));
  const files: Files = {
    "model.safetensors": undefined,
    "model.safetensors.index.json": JSON.stringify({ weight_map }),
  };
  for (const shard of Object.values(weight_map)) {
    files[shard] = safetensors(Object.fromEntries(tensors.filter(([name]) => weight_map[name] === shard)));
  }
  return files;
}

/** An empty folder that goes when the test ends. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "tallystick é "));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Writes the fixture, with these files changed, into a new folder. */
export function checkpointFolder(changes: Files = {}): string {
  const folder = join(scratchFolder(), "checkpoint");
  mkdirSync(folder);
  for (const [name, content] of Object.entries({ ...FILES, ...changes })) {
    if (content !== undefined) writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** Expects a TallystickError with this code, whose message holds every cause. */
export async function expectRejection(action: Promise<unknown>, code: ErrorCode, ...causes: string[]): Promise<void> {
  const error = await action.then(
    () => "no error",
    (error) => error,
  );
  expect(error).toBeInstanceOf(TallystickError);
  for (const cause of causes) expect(error.message).toContain(cause);
  expect(error.code).toBe(code);
}
