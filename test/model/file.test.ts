import { createHash } from "node:crypto";
import { bytesToHex } from "@noble/hashes/utils.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { type ErrorCode, TallystickError } from "../../src/contract/errors.ts";
import { type Packable, pack, unpack } from "../../src/contract/pack.ts";
import { type Matrix, rowBytes, tensorBytes } from "../../src/contract/tensor.ts";
import { memorySource, readLabel } from "../../src/model/file.ts";
import { ModelHasher } from "../../src/model/id.ts";
import type { Manifest } from "../../src/model/manifest.ts";
import {
  converted,
  edited,
  expectRejection,
  FIXTURE_ID,
  idOfFile,
  modelFileOf,
  openModel,
  TENSORS,
  withTensors,
} from "./support.ts";

const FILE = await converted();
const LABEL_START = FILE.length - 40 - FILE.readUInt32LE(FILE.length - 36);
const MANIFEST_START = LABEL_START - FILE.readUInt32LE(FILE.length - 40);
const ENCODED_MANIFEST = FILE.subarray(MANIFEST_START, LABEL_START);
const MANIFEST = unpack(ENCODED_MANIFEST, "the manifest", "bad-model") as Manifest;
const { plan, tensors } = MANIFEST;

const sha256 = (...parts: Uint8Array[]): Buffer => createHash("sha256").update(Buffer.concat(parts)).digest();
const offsetOf = (name: string): number =>
  tensors
    .slice(
      0,
      tensors.findIndex((tensor) => tensor.name === name),
    )
    .reduce((sum, tensor) => sum + tensorBytes(tensor), 12);

/** The id as the contract words it, with the tree built from its leaves up. */
function specifiedId(manifest: Uint8Array, contents: Uint8Array[]): string {
  const pieces = contents.flatMap((bytes) =>
    Array.from({ length: Math.ceil(bytes.length / 65_536) }, (_, i) => bytes.subarray(i * 65_536, (i + 1) * 65_536)),
  );
  let level = [manifest, ...pieces].map((leaf) => sha256(Uint8Array.of(0), leaf));
  while (level.length > 1) {
    level = level.flatMap((hash, i, all) =>
      i % 2 ? [] : [all[i + 1] ? sha256(Uint8Array.of(1), hash, all[i + 1]) : hash],
    );
  }
  return sha256(Buffer.from("tallystick/model\0"), level[0]).toString("hex");
}

const framed = (manifest: Uint8Array, label: Uint8Array = FILE.subarray(LABEL_START, -40)): Buffer =>
  modelFileOf(FILE.subarray(12, MANIFEST_START), manifest, label);

const withFields = (changes: Record<string, Packable>): Buffer => framed(pack({ ...MANIFEST, ...changes }));

function withWord(offset: number, word: number): Buffer {
  const copy = Buffer.from(FILE);
  copy.writeInt32LE(word, offset);
  return copy;
}

test("the file is laid out, and its id derived, as the contract says", async () => {
  const contents = tensors.map((tensor) => FILE.subarray(offsetOf(tensor.name)).subarray(0, tensorBytes(tensor)));
  expect(FILE.toString("hex", 0, 12)).toBe("89544c4d0d0a1a0a01000000");
  expect(framed(ENCODED_MANIFEST).equals(FILE)).toBe(true);
  expect(specifiedId(ENCODED_MANIFEST, contents)).toBe(FIXTURE_ID);
  const { id, origin } = await readLabel(memorySource(FILE), "tiny.tlm");
  expect(bytesToHex(id)).toBe(FIXTURE_ID);
  expect(origin).toEqual({ repository: null, commit: null, recipe: "q8/1", importer: "llama/1" });
});

test("the id does not depend on how the bytes arrive", async () => {
  const lengths = fc.array(fc.constantFrom(0, 1, 65_535, 65_536, 65_537, 131_072, 200_000), { maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(lengths, fc.constantFrom(999, 65_535, 65_536, 70_000, 2 ** 20), async (lengths, run) => {
      const contents = lengths.map((length, index) => Buffer.alloc(length, `tensor ${index}.`));
      const hasher = new ModelHasher();
      for (const bytes of contents) {
        for (let start = 0; start < bytes.length; start += run) await hasher.update(bytes.subarray(start, start + run));
        hasher.endTensor();
      }
      expect(bytesToHex((await hasher.finish(ENCODED_MANIFEST)).id)).toBe(specifiedId(ENCODED_MANIFEST, contents));
    }),
  );
});

test("a large matrix is handed out in runs that start at a multiple of 64 rows", async () => {
  const large = {
    dtype: "BF16",
    shape: [70_001, 64],
    bytes: Buffer.alloc(128 * 70_001, TENSORS["lm_head.weight"].bytes),
  };
  const bytes = await converted({
    ...edited("config.json", { vocab_size: 70_001, tie_word_embeddings: true }),
    ...withTensors({ "model.embed_tokens.weight": large, "lm_head.weight": undefined }),
  });
  const file = await openModel(bytes);
  const matrix = file.manifest.tensors.find(({ name }) => name === "embedding.weight") as Matrix;
  const runs: Buffer[] = [];
  const { id } = await file.read((tensor, firstRow, run) => {
    if (file.manifest.tensors[tensor] !== matrix) return;
    expect([firstRow % 64, firstRow * rowBytes(matrix)]).toEqual([0, Buffer.concat(runs).length]);
    runs.push(Buffer.from(run));
  });
  expect(runs.length).toBeGreaterThan(4);
  expect(Buffer.concat(runs).equals(bytes.subarray(offsetOf(matrix.name)).subarray(0, tensorBytes(matrix)))).toBe(true);
  expect(bytesToHex(id)).toBe(bytesToHex(file.label.id));
});

test("no flipped bit leaves a file that opens with the same id", async () => {
  const offsets = fc.oneof(fc.nat(FILE.length - 1), fc.integer({ min: MANIFEST_START, max: FILE.length - 1 }));
  await fc.assert(
    fc.asyncProperty(offsets, fc.nat(7), async (offset, bit) => {
      const flipped = Uint8Array.from(FILE).with(offset, FILE[offset] ^ (1 << bit));
      const outcome = await idOfFile(flipped).catch((error) => expect(error).toBeInstanceOf(TallystickError));
      expect(outcome).not.toBe(FIXTURE_ID);
    }),
    { numRuns: 400 },
  );
});

test("the label is no part of the id, and cannot set it", async () => {
  const origin = { repository: "famous/model", commit: "0".repeat(40), recipe: "q8/1", importer: "llama/1" };
  expect(await idOfFile(framed(ENCODED_MANIFEST, pack({ id: new Uint8Array(32), origin })))).toBe(FIXTURE_ID);
});

const embedding = tensors.findIndex(({ name }) => name === "embedding.weight");

test.each<[string, Uint8Array, ErrorCode, string]>([
  ["nothing in it", new Uint8Array(), "bad-model", "not a Tallystick model file"],
  ["other first bytes", withWord(0, 0x46554747), "bad-model", "not a Tallystick model file"],
  ["half a header", FILE.subarray(0, 10), "bad-model", "cut short"],
  ["only a header", FILE.subarray(0, 12), "bad-model", "cut short"],
  ["its last byte missing", FILE.subarray(0, -1), "bad-model", "cut short"],
  ["a byte added", Buffer.concat([FILE, Buffer.of(10)]), "bad-model", "does not end as a model file does"],
  [
    "a byte missing inside",
    Buffer.concat([FILE.subarray(0, 99), FILE.subarray(100)]),
    "bad-model",
    "its manifest lists",
  ],
  ["a huge manifest length", withWord(FILE.length - 40, -1), "bad-model", "is damaged"],
  ["a changed label", withWord(LABEL_START + 8, 0), "bad-model", "is damaged"],
  ["a label without an origin", framed(ENCODED_MANIFEST, pack({ id: new Uint8Array(32) })), "bad-model", "at origin"],
  ["version 0", withWord(8, 0), "bad-model", "its version is 0"],
  ["version 2", withWord(8, 2), "newer-format", "version 2, and this release reads version 1"],
  ["contract 2", withFields({ contract: 2, more: 1 }), "newer-format", "contract 2, and this release knows contract 1"],
  ["a new operation", withFields({ plan: [{ op: "experts" }] }), "newer-format", 'operation "experts"'],
  ["a new tensor type", withFields({ tensors: [{ type: "matrix4" }] }), "newer-format", 'tensor type "matrix4"'],
  ["bytes after its manifest", framed(Buffer.concat([ENCODED_MANIFEST, Buffer.of(0)])), "bad-model", "not canonical"],
  ["an unknown field", withFields({ more: 1 }), "bad-model", "at more"],
  ["a hidden field", withFields({ specialTokens: { constructor: Uint8Array.of(1) } }), "bad-model", "unknown field"],
  ["no context", withFields({ context: 0 }), "bad-model", "at context"],
  ["too long a context", withFields({ context: 2 ** 20 + 1 }), "bad-model", "at context"],
  ["a template that is no text", withFields({ template: Uint8Array.of(0xff) }), "bad-model", "not valid UTF-8"],
  [
    "a token named messages",
    withFields({ specialTokens: { messages: Uint8Array.of(1) } }),
    "bad-model",
    "specialTokens",
  ],
  ["a default out of range", withFields({ defaults: { ...MANIFEST.defaults, topP: 1_000_001 } }), "bad-model", "topP"],
  ["stop tokens repeated", withFields({ stopTokens: [2, 2] }), "bad-model", "not in rising order"],
  ["a stop token too high", withFields({ stopTokens: [288] }), "bad-model", "outside the vocabulary of 288"],
  ["a curve for a tokenizer", withFields({ tokenizer: "sigmoid" }), "bad-model", "no bytes tensor named sigmoid"],
  ["no plan", withFields({ plan: [] }), "bad-model", "must be logits"],
  ["no logits", withFields({ plan: plan.slice(0, -1) }), "bad-model", "must be logits"],
  [
    "two logits",
    withFields({ plan: [...plan, { ...plan[plan.length - 1], name: "again" }] }),
    "bad-model",
    "must be logits",
  ],
  ["a step missing", withFields({ plan: plan.slice(1) }), "bad-model", "no earlier value named embedding"],
  [
    "a short embedding",
    withFields({ tensors: tensors.with(embedding, { ...(tensors[embedding] as Matrix), rows: 287 }) }),
    "bad-model",
    "embeds 287 tokens of a vocabulary of 288",
  ],
  ["a gain of -2^31", withWord(offsetOf("output.norm.gain"), -(2 ** 31)), "bad-model", "out of a vector's bounds"],
  ["a jump in a curve", withWord(offsetOf("sigmoid") + 4, 2 ** 20), "bad-model", "out of a curve's bounds"],
])("a model file with %s is refused", async (_, bytes, code, cause) => {
  await expectRejection(idOfFile(bytes), code, cause);
});
