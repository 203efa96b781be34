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
import type { Trace } from "../evidence/trace.ts";
import { openTranscript } from "../evidence/transcript.ts";
import type { Trust } from "../evidence/trust.ts";
import { type BackendChoice, type BackendOptions, startTraced } from "../host/backends.ts";
import { defaultHome } from "../host/home.ts";
import { findInputs } from "../host/inputs.ts";
import { Tape } from "../host/scratch.ts";
import type { ModelFile } from "../model/file.ts";
import type { Origin } from "../model/manifest.ts";
import { type AuditingOptions, openShelf } from "./auditing.ts";
import { notify, showProgress } from "./terminal.ts";

export interface TracingOptions extends AuditingOptions {
  receipt?: string;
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

/** The turn of the one receipt at `path`. Its key must be trusted, since its model may be downloaded. */
export function receiptAssignment(path: string, trust: Trust): Promise<Assignment> {
  return readEvidence(path, async () => {
    const [input, ...others] = await findInputs(path, defaultHome());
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

export async function modelOf({ model, origin }: Assignment, options: TracingOptions): Promise<ModelFile> {
  if (!origin || equalBytes(model, SUITE_ID)) return suiteModel();
  const { shelf, id } = await openShelf(options);
  if (id && !equalBytes(id, model))
    throw new TallystickError("bad-input", `${options.model} is not the model of this work`);
  return readEvidence("its model", async () => (await findModel(shelf, { model, origin })).file);
}

export async function traceOn(
  choice: BackendChoice,
  options: BackendOptions,
  file: ModelFile,
  { work }: Task,
  signer: Signer,
): Promise<Trace> {
  const backend = await startTraced(choice, options, notify, file.program);
  const progress = (done: number, total: number): void =>
    showProgress(`tracing on ${backend.name}:${backend.arithmetic}`, done, total);
  return makeTrace(backend, { file, work, signer, spool: new Tape(), progress });
}
