// The tiny Llama fixture, with all that a turn and a verifier need, in memory.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ed25519 } from "@noble/curves/ed25519.js";
import { loadModel } from "../../src/audit/model.ts";
import { prepareTurn, runPrepared } from "../../src/audit/turn.ts";
import { MODULES } from "../../src/host/backends.ts";
import { folderCheckpoint } from "../../src/host/folder.ts";
import { convert, prepareConversion } from "../../src/model/convert.ts";
import { ModelFile, memorySource } from "../../src/model/file.ts";
import { HOST_VARIANTS } from "./backends.ts";

export const TINY = fileURLToPath(new URL("../fixtures/llama3", import.meta.url));
export const EOS = 257;
export const utf8 = (text: string) => new TextEncoder().encode(text);
export const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

/** `edits` maps a checkpoint file's name to a change of its text. */
export async function tinyBytes(edits = {}, family = "llama3"): Promise<Uint8Array> {
  const folder = folderCheckpoint(join(TINY, "..", family));
  const open = async (name: string) => {
    const source = await folder.open(name);
    if (!source || !edits[name]) return source;
    return memorySource(utf8(edits[name](Buffer.from(await source.read(0, source.size)).toString())));
  };
  const parts: Uint8Array[] = [];
  const origin = { repository: null, commit: null, recipe: "q8/1" };
  await convert(await prepareConversion({ name: "tiny", open }), origin, async (bytes) => {
    parts.push(Uint8Array.from(bytes));
  });
  return Buffer.concat(parts);
}

export const openBytes = (bytes: Uint8Array) => ModelFile.open(memorySource(bytes), "tiny");
export const tinyFile = await openBytes(await tinyBytes());

/** The fastest back end here. */
export const fastBackend = await (
  HOST_VARIANTS.find(({ label }) => label.startsWith("cpu direct")) ?? HOST_VARIANTS[0]
).backend(1);

export function loadTiny({ file = tinyFile, backend = fastBackend, batchRows = undefined } = {}) {
  return loadModel(file, batchRows ? { ...backend, batch: { rows: batchRows, logits: 2 ** 22 } } : backend, MODULES);
}

export function signerOf(seed: number, role = "receipts") {
  const secret = new Uint8Array(32).fill(seed);
  const publicKey = { role, bytes: ed25519.getPublicKey(secret) };
  return { publicKey, secret, lineage: [], sign: (message: Uint8Array) => ed25519.sign(message, secret) };
}

export const SIGNER = signerOf(1);

export function memoryNotary() {
  const stored = [];
  const ledger = crypto.getRandomValues(new Uint8Array(16));
  const append = async (sign) => {
    stored.push(sign({ ledger, index: stored.length }));
    return stored.at(-1);
  };
  return { signer: SIGNER, ledger: { append }, stored };
}

export const user = (content: string) => ({ role: "user", content });

export async function runTurn(model, notary, request: Uint8Array, options = {}) {
  return runPrepared(model, notary, prepareTurn(model, request, options), options);
}

/** A turn of eight tokens, unless the request says otherwise. */
export function turnOn(model, request = {}, { notary = memoryNotary(), ...options } = {}) {
  const prompt = "prompt" in request ? {} : { messages: [user("Hello")] };
  return runTurn(model, notary, utf8(JSON.stringify({ ...prompt, max_tokens: 8, ...request })), options);
}
