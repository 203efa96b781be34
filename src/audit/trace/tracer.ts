// Runs work a step at a time, and hashes every output.
import { digest } from "../../contract/digest.ts";
import { CONTRACT_VERSION } from "../../contract/limits.ts";
import { Frontier, HASH_BYTES, splitHashes } from "../../contract/merkle.ts";
import { pack } from "../../contract/pack.ts";
import { NONE, type Program } from "../../contract/program.ts";
import { mapKnobs } from "../../contract/sampling.ts";
import type { Backend, Batch, Machine } from "../../engine/backend.ts";
import { batchOf, PagePool, PageTable, readStored } from "../../engine/pages.ts";
import { Sampler } from "../../engine/sampler.ts";
import { logProbability } from "../../engine/weights.ts";
import { KIND, signEnvelope } from "../../evidence/envelope.ts";
import type { Signer } from "../../evidence/keys.ts";
import { attachmentBytes, type Claim, type Trace, type Work } from "../../evidence/trace.ts";
import { decodeSeed, type Transcript } from "../../evidence/transcript.ts";
import type { ByteSource, ModelFile } from "../../model/file.ts";
import { loadMachine } from "../model.ts";
import { Layout, leavesOf, type Value } from "./layout.ts";

const MOST_ROWS = 128;
const MOST_LOGITS = 2 ** 23;

/** Where a trace's leaves wait, since its signature comes first in a file and last in time. */
export interface Spool {
  append(bytes: Uint8Array): void;
  source(): ByteSource;
}

export interface Tracing {
  file: ModelFile;
  work: Work;
  signer: Signer;
  spool: Spool;
  progress?(positions: number, total: number): void;
}

/** It has no seal: a trace is there to record a fault, not to refuse one. */
export async function makeTrace(backend: Backend, { file, work, signer, spool, progress }: Tracing): Promise<Trace> {
  const layout = new Layout(file, work);
  const encodedWork = pack(work);
  attachmentBytes(encodedWork, layout.leaves);
  const tree = new Frontier();
  const { machine, hashed } = await loadMachine(file, backend);
  try {
    for await (const leaves of traceBatches(machine, layout)) {
      for (const leaf of splitHashes(leaves)) tree.push(leaf);
      spool.append(leaves);
      progress?.(tree.size / layout.leavesPerPosition, work.tokens.length);
    }
  } finally {
    machine.close();
  }
  const claim: Claim = {
    contract: CONTRACT_VERSION,
    model: hashed.id,
    origin: file.label.origin,
    work: digest("work", encodedWork),
    leaves: tree.size,
    root: tree.root,
    timeMs: Math.max(0, Date.now()),
    backend: backend.name,
    arithmetic: backend.arithmetic,
    extensions: {},
  };
  const envelope = signEnvelope(KIND.trace, pack(claim), new Uint8Array(), signer);
  return { envelope, claim, encodedWork, work, leaves: spool.source() };
}

/** What replay computes for a turn. */
export function workOf({ inputs: { prompt, settings, seed, choice }, output }: Transcript): Work {
  const sampler = { ...mapKnobs((knob) => settings[knob]), logitBias: settings.logitBias };
  return { tokens: prompt.concat(output.tokens.slice(0, -1)), prompt: prompt.length, sampler, seed, choice };
}

/** Yields each batch's leaves, end to end. `visit` sees every output, and may not keep it. */
export async function* traceBatches(
  machine: Machine,
  layout: Layout,
  visit?: (step: number, position: number, value: Value) => void,
): AsyncGenerator<Uint8Array> {
  const { program, work, sampleStep } = layout;
  const tables = program.poolWindows.map((window) => new PageTable(new PagePool(window)));
  const sample = sampling(work);
  for (const [start, end] of batchesOf(
    work,
    Math.min(MOST_ROWS, Math.ceil(MOST_LOGITS / layout.widthOf(sampleStep - 1))),
  )) {
    for (const table of tables) table.cover(start, end);
    const batch = batchOf(
      work.tokens.slice(start, end).map((token, row) => ({ token, position: start + row, tables })),
    );
    const leaves = new Uint8Array(HASH_BYTES * (end - start) * layout.leavesPerPosition);
    let outputs: Value[] = [];
    for (let step = 0; step <= sampleStep; step++) {
      outputs =
        step < sampleStep
          ? await runStep(machine, program, step, batch)
          : outputs.map((logits, row) => sample(start + row, logits));
      for (const [row, value] of outputs.entries()) {
        visit?.(step, start + row, value);
        const first = layout.indexOf({ position: row, step, piece: 0 });
        for (const [piece, leaf] of leavesOf(value).entries()) leaves.set(leaf, HASH_BYTES * (first + piece));
      }
    }
    yield leaves;
  }
}

/** The prompt goes in full batches. The rest goes in ones of 1, 2, 4 and so on, since kernels treat these differently. */
function* batchesOf({ tokens, prompt }: Work, mostRows: number): Generator<[start: number, end: number]> {
  for (let start = 0; start < tokens.length; ) {
    const end = Math.min(start + mostRows, start < prompt ? prompt : 2 * start - prompt + 1, tokens.length);
    yield [start, end];
    start = end;
  }
}

/** The output for each row. That of a `store` is what its cache then keeps. */
export async function runStep(machine: Machine, program: Program, step: number, batch: Batch): Promise<Value[]> {
  const { output, cache } = program.instructions[step];
  await machine.run(step, step + 1, batch);
  if (output === NONE) {
    return readStored(machine, program, cache, batch, batch.tokens.keys()).map((digits) => ({ digits, exponent: 0 }));
  }
  const { digits, exponents } = machine.read(output, batch.tokens.length);
  const width = program.slotWidths[output];
  return Array.from(exponents, (exponent, row) => ({
    digits: digits.subarray(row * width, (row + 1) * width),
    exponent,
  }));
}

/** The sampler's step, for rising positions: the token that it picks and its log-probability, or zeros within the prompt. */
export function sampling({
  tokens,
  prompt,
  sampler: settings,
  seed,
  choice,
}: Work): (position: number, logits: Value) => Value {
  const sampler = new Sampler(settings, { seed: decodeSeed(seed), choice }, tokens.slice(0, prompt));
  let seen = prompt;
  return (position, { digits: logits }) => {
    if (position < prompt - 1) return { digits: new Int32Array(2), exponent: 0 };
    while (seen <= position) sampler.accept(tokens[seen++]);
    const token = sampler.pick(logits);
    return { digits: Int32Array.of(token, logProbability(logits, token)), exponent: 0 };
  };
}
