import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { totalBytes } from "../contract/tensor.ts";
import type { Backend, SealReference } from "../engine/backend.ts";
import { Engine } from "../engine/engine.ts";
import { Seal } from "../engine/seal.ts";
import { STREAMED_BATCH, StreamedMachine } from "../engine/streamed.ts";
import type { ModelFile } from "../model/file.ts";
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

/** Reads the file once, so the id, the seal and the back end all see the same bytes. */
export async function loadModel(file: ModelFile, backend: Backend, modules: Modules): Promise<Model> {
  const { manifest, program, vocabulary, label } = file;
  const seal = new Seal(program, await modules.sealReference());
  const isStreamed = totalBytes(program.tensors) > (backend.residentBytes ?? Number.POSITIVE_INFINITY);
  const machine = await backend.open(program);
  try {
    const {
      id,
      text: assets,
      records,
    } = await file.read((tensor, firstRow, bytes) => {
      seal.addWeights(tensor, bytes);
      if (!isStreamed || program.tensors[tensor].type !== "matrix") machine.upload(tensor, firstRow, bytes);
    });
    if (!equalBytes(id, label.id)) {
      const fault = `it was saved as ${bytesToHex(label.id)}, and its bytes now hash to ${bytesToHex(id)}`;
      throw new TallystickError("bad-model", `the model file is damaged: ${fault}; convert the model again`);
    }
    const text = await modules.openText(assets);
    const engine = isStreamed
      ? new Engine(program, new StreamedMachine(backend, program, machine, records), seal, STREAMED_BATCH)
      : new Engine(program, machine, seal, backend.batch);
    const close = (): void => {
      machine.close();
      text.close();
    };
    return { id, origin: label.origin, manifest, vocabulary, backend, engine, text, isStreamed, close };
  } catch (error) {
    machine.close();
    throw error;
  }
}
