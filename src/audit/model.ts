import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { totalBytes } from "../contract/tensor.ts";
import type { Backend, Machine, SealReference } from "../engine/backend.ts";
import { Engine } from "../engine/engine.ts";
import { Seal } from "../engine/seal.ts";
import { Drafter } from "../engine/speculation/draft.ts";
import { STREAMED_BATCH, StreamedMachine } from "../engine/streamed.ts";
import type { HashedModel, ModelFile, TensorVisitor } from "../model/file.ts";
import type { Manifest, Origin } from "../model/manifest.ts";
import type { Text, TextAssets } from "../text/text.ts";

/** The WebAssembly modules, which each host loads in its own way. */
export interface Modules {
  sealReference(): Promise<SealReference>;
  openText(assets: TextAssets): Promise<Text>;
}

/** A model that is ready to compute. */
export interface Model {
  /** The digest of the very bytes that the back end holds. */
  readonly id: Uint8Array;
  /** As its file claims. */
  readonly origin: Origin;
  readonly manifest: Manifest;
  readonly vocabulary: number;
  readonly backend: Backend;
  readonly engine: Engine;
  readonly text: Text;
  /** Whether its matrices are read again at every step, which suits replay and makes generation slow. */
  readonly isStreamed: boolean;
  close(): void;
}

/** A machine that holds a model's weights, or streams them. */
export interface LoadedMachine {
  machine: Machine;
  hashed: HashedModel;
  isStreamed: boolean;
}

/** Reads the file once, so the id, the back end and `visit` all see the same bytes. */
export async function loadMachine(file: ModelFile, backend: Backend, visit?: TensorVisitor): Promise<LoadedMachine> {
  const { program, label } = file;
  const isStreamed = totalBytes(program.tensors) > (backend.residentBytes ?? Number.POSITIVE_INFINITY);
  const machine = await backend.open(program);
  try {
    const hashed = await file.read((tensor, firstRow, bytes) => {
      visit?.(tensor, firstRow, bytes);
      if (!isStreamed || program.tensors[tensor].type !== "matrix") machine.upload(tensor, firstRow, bytes);
    });
    if (!equalBytes(hashed.id, label.id)) {
      const fault = `it was saved as ${bytesToHex(label.id)}, and its bytes now hash to ${bytesToHex(hashed.id)}`;
      throw new TallystickError("bad-model", `the model file is damaged: ${fault}; convert the model again`);
    }
    return {
      machine: isStreamed ? new StreamedMachine(backend, program, machine, hashed.records) : machine,
      hashed,
      isStreamed,
    };
  } catch (error) {
    machine.close();
    throw error;
  }
}

export async function loadModel(
  file: ModelFile,
  backend: Backend,
  modules: Modules,
  prefixBytes?: number,
): Promise<Model> {
  const { manifest, program, vocabulary, label } = file;
  const seal = new Seal(program, await modules.sealReference());
  const { machine, hashed, isStreamed } = await loadMachine(file, backend, (tensor, _, bytes) =>
    seal.addWeights(tensor, bytes),
  );
  const text = await modules.openText(hashed.text).catch((error) => {
    machine.close();
    throw error;
  });
  const engine = new Engine(program, machine, seal, isStreamed ? STREAMED_BATCH : backend.batch, prefixBytes);
  const close = (): void => {
    machine.close();
    text.close();
  };
  return { id: hashed.id, origin: label.origin, manifest, vocabulary, backend, engine, text, isStreamed, close };
}

/** Ids that show two tokenizers to be different. Their last ones, which are added or padding, may well be. */
const PROBES = 256;

export async function loadDrafter(file: ModelFile, backend: Backend, modules: Modules, main: Model): Promise<Drafter> {
  const { machine, hashed } = await loadMachine(file, backend);
  try {
    const text = await modules.openText({ ...hashed.text, template: null });
    const shared = Math.min(file.vocabulary, main.vocabulary);
    const probes = Array.from({ length: PROBES }, (_, index) => Math.floor((index * 0.9 * shared) / PROBES));
    const other = probes.find((token) => !equalBytes(text.tokenBytes(token), main.text.tokenBytes(token)));
    text.close();
    if (other === undefined) return new Drafter(file.program, machine, file.manifest.context, main.vocabulary);
    throw new TallystickError(
      "bad-input",
      `the draft model has another tokenizer than the model: token ${other} differs`,
    );
  } catch (error) {
    machine.close();
    throw error;
  }
}
