// What `trace` and `cross-check` have in common: the work, its model, and a trace of it.
import { equalBytes } from "@noble/curves/utils.js";
import type { Task } from "../audit/trace/cross-check.ts";
import { SUITE_ID, suiteModel, suiteWork } from "../audit/trace/suite.ts";
import { makeTrace, workOf } from "../audit/trace/tracer.ts";
import { findModel } from "../audit/verify/models.ts";
import { messageOf, TallystickError } from "../contract/errors.ts";
import { findEvidence } from "../evidence/containers.ts";
import { checkSignature, KIND } from "../evidence/envelope.ts";
import type { Signer } from "../evidence/keys.ts";
import { isRefusal, Refuted } from "../evidence/refusal.ts";
import { decodeStatement } from "../evidence/statement.ts";
import { encodeTrace, type Trace, type Work } from "../evidence/trace.ts";
import { openTranscript } from "../evidence/transcript.ts";
import type { Trust } from "../evidence/trust.ts";
import { startTraced } from "../host/backends.ts";
import { findInputs } from "../host/inputs.ts";
import { Tape } from "../host/scratch.ts";
import type { ModelFile } from "../model/file.ts";
import type { Origin } from "../model/manifest.ts";
import { type AuditingOptions, openShelf } from "./auditing.ts";
import type { Setup } from "./setup.ts";

export interface TracingOptions extends AuditingOptions {
  /** The work is this receipt's turn: its file, or its bytes. */
  receipt?: string | Uint8Array;
}

/** Work with the origin of its model. Only the suite has none. */
export interface Assignment extends Task {
  origin?: Origin;
}

export function suiteAssignment(): Assignment {
  return { model: SUITE_ID, work: suiteWork() };
}

/** Exit 1 means that machines differ, so evidence that is merely wrong is bad input here. What is undecided stays so. */
export async function readEvidence<Result>(path: string, read: () => Promise<Result>): Promise<Result> {
  return read().catch((error) => {
    if (isRefusal(error)) error.message = `cannot use ${path}: ${error.message}`;
    throw error instanceof Refuted ? new TallystickError("bad-input", messageOf(error)) : error;
  });
}

/** The turn of one receipt. Its key must be trusted, since its model may be downloaded. */
export function receiptAssignment(receipt: string | Uint8Array, trust: Trust, { home }: Setup): Promise<Assignment> {
  const path = typeof receipt === "string" ? receipt : "the receipt";
  return readEvidence(path, async () => {
    const [input, ...others] = await findInputs(receipt, home);
    const assignments: Assignment[] = [];
    for await (const item of input?.kind === "data" && others.length === 0
      ? findEvidence(input.read(), input.path)
      : []) {
      if (isRefusal(item)) throw item;
      const { envelope, offset } = item;
      if (envelope.kind === KIND.succession) trust.learn(envelope, offset);
      if (envelope.kind !== KIND.receipt) continue;
      checkSignature(envelope, offset);
      const statement = decodeStatement(envelope.payload);
      trust.check({ role: "receipts", bytes: envelope.key });
      const work = workOf(openTranscript(envelope.attachment, statement, offset));
      if (assignments.push({ model: statement.model, origin: statement.origin, work }) > 1) break;
    }
    if (assignments.length === 1) return assignments[0];
    throw new TallystickError("bad-input", `--receipt must name exactly one receipt, and ${path} does not`);
  });
}

export async function modelOf(
  { model, origin }: Assignment,
  setup: Setup,
  options: TracingOptions,
): Promise<ModelFile> {
  if (!origin || equalBytes(model, SUITE_ID)) return suiteModel();
  const { shelf, id } = await openShelf(setup, options);
  if (id && !equalBytes(id, model))
    throw new TallystickError("bad-input", `${options.model} is not the model of this work`);
  return readEvidence("its model", async () => (await findModel(shelf, { model, origin })).file);
}

export async function traceOn(
  setup: Setup,
  file: ModelFile,
  work: Work,
  signer: Signer,
  spool = new Tape(),
): Promise<Trace> {
  const backend = await startTraced(setup.backend, setup, setup.notify, file.program);
  const progress = (done: number, total: number): void =>
    setup.progress(`tracing on ${backend.name}:${backend.arithmetic}`, done, total);
  return makeTrace(backend, { file, work, signer, spool, progress });
}

/** A trace as it is handed out. */
export async function* traceFile(trace: Trace, { lineage }: Signer): AsyncGenerator<Uint8Array> {
  yield* lineage;
  yield* encodeTrace(trace);
}
