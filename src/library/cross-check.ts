// Compares two machines at every operation.

import { ed25519 } from "@noble/curves/ed25519.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { checkSameTask, decide, findDifference } from "../audit/trace/cross-check.ts";
import { joinBytes } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import type { Signer } from "../evidence/keys.ts";
import { encodeProof } from "../evidence/proof.ts";
import type { Undecided } from "../evidence/refusal.ts";
import { checkLeaves, openTrace, type Trace } from "../evidence/trace.ts";
import type { Trust } from "../evidence/trust.ts";
import { checkChoice, startTraced } from "../host/backends.ts";
import { fileSource, statOf } from "../host/files.ts";
import { openSigner } from "../host/keys.ts";
import { Tape } from "../host/scratch.ts";
import { wasm } from "../host/wasm.ts";
import type { ByteSource, ModelFile } from "../model/file.ts";
import { openTrust } from "./auditing.ts";
import { fetchTrace, isServer } from "./remote.ts";
import { abortable, type Setup, setUp } from "./setup.ts";
import {
  type Assignment,
  modelOf,
  readEvidence,
  receiptAssignment,
  suiteAssignment,
  type TracingOptions,
  traceOn,
} from "./tracing.ts";

export interface CrossCheckOptions extends TracingOptions {
  /** If they differ, also make a fault proof. One against a back end here is under the home's key. */
  prove?: boolean;
  /** For a server. */
  apiKey?: string;
}

/** Without the model, a difference has only its position. */
export interface Difference {
  identical: false;
  position: number;
  layer: number | null;
  operation: string | null;
  step?: string;
  wrongSide: "A" | "B" | "both" | null;
  proof?: Uint8Array;
}

export type Comparison = ({ identical: true; root: string } | Difference) & {
  sides: string[];
  modelId: string;
  positions: number;
};

/** A file's trace is there already. A back end has its setup, and a server only its name. */
interface Side {
  name: string;
  trace?: Trace;
  setup?: Setup;
}

const BACKEND = /^(auto|cuda|cpu|wasm)(?::(direct|ring))?$/;

/** Each side is a back end such as "cpu" or "wasm:ring", a trace file, or a server's URL. */
export function crossCheck(a?: string, b?: string, options: CrossCheckOptions = {}): Promise<Comparison> {
  const tapes = [new Tape(), new Tape()];
  return abortable(options, () => compare(a, b, tapes, options)).finally(() => {
    for (const tape of tapes) tape.close();
  });
}

async function compare(
  a: string | undefined,
  b: string | undefined,
  tapes: Tape[],
  options: CrossCheckOptions,
): Promise<Comparison> {
  const setup = setUp(options);
  const signer = options.prove ? await openSigner(setup.home, "receipts", setup.notify) : passingSigner();
  const trust = await openTrust(setup, options);
  const sides = await openSides(
    [a ?? setup.backend, b ?? (BACKEND.test(a ?? "auto") ? "wasm:ring" : setup.backend)],
    trust,
    setup,
  );
  const assignment = await assignmentOf(sides, trust, setup, options);
  let opening: Promise<ModelFile> | undefined;
  const model = (): Promise<ModelFile> => (opening ??= modelOf(assignment, setup, options));

  const traces: Trace[] = [];
  for (const [at, side] of sides.entries()) {
    if (side.setup) side.trace = await traceOn(side.setup, await model(), assignment.work, signer, tapes[at]);
    if (!side.trace) await fetchTrace(side.name, assignment, tapes[at], setup, options.apiKey);
    traces.push(side.trace ?? (await readTrace(side.name, tapes[at].source(), trust)));
    checkSameTask(assignment, { model: traces[at].claim.model, work: traces[at].work });
  }
  const [{ claim, work }] = traces;
  const names = traces.map(({ claim: { backend, arithmetic } }, at) =>
    sides[at].setup ? `${backend}:${arithmetic}` : sides[at].name,
  );
  const about = { sides: names, modelId: bytesToHex(claim.model), positions: work.tokens.length };
  const difference = await findDifference(traces[0], traces[1]);
  if (difference === undefined) return { identical: true, root: bytesToHex(claim.root), ...about };

  const file = await model().catch((error) =>
    error.code === "model-unavailable"
      ? setup.notify(`Without the model, no more can be said: ${error.message}`)
      : Promise.reject(error),
  );
  if (!file) {
    const position = Math.floor((difference * about.positions) / claim.leaves);
    return { identical: false, position, layer: null, operation: null, wrongSide: null, ...about };
  }
  const court = {
    file,
    witness: await startTraced(setup.backend, setup, setup.notify, file.program),
    reference: await wasm.startJudge(),
  };
  const { prove, ...ruling } = await decide(traces[0], traces[1], difference, court);
  const { lineage } = sides[ruling.wrongSide === "B" ? 1 : 0].setup ? signer : trust;
  return {
    identical: false,
    ...ruling,
    ...about,
    proof: options.prove ? joinBytes([...lineage, encodeProof(await prove())]) : undefined,
  };
}

async function openSides(names: string[], trust: Trust, setup: Setup): Promise<Side[]> {
  const sides: Side[] = [];
  const newer: Undecided[] = [];
  for (const name of names) {
    await openSide(name, trust, setup).then(
      (side) => sides.push(side),
      (error) => (error.code === "newer-format" ? newer.push(error) : Promise.reject(error)),
    );
  }
  if (newer.length === 0) return sides;
  if (!sides.some(({ trace }) => trace)) throw newer[0];
  throw new TallystickError(
    "bad-input",
    `these are not of the same work: they differ in contract or format; ${newer[0].message}`,
  );
}

/** A back end's name comes before a file of that name, which `./` can say. */
async function openSide(name: string, trust: Trust, setup: Setup): Promise<Side> {
  const [, backend, arithmetic = setup.arithmetic] = BACKEND.exec(name) ?? [];
  if (backend) {
    const own = { ...setup, backend, arithmetic } as Setup;
    await checkChoice(own.backend, own);
    return { name, setup: own };
  }
  if (isServer(name)) return { name };
  if (await statOf(name)) return { name, trace: await readTrace(name, await fileSource(name), trust) };
  throw new TallystickError(
    "bad-input",
    `"${name}" is no trace file, no URL, and no back end such as cpu, cuda or wasm:ring`,
  );
}

function readTrace(name: string, source: ByteSource, trust: Trust): Promise<Trace> {
  return readEvidence(name, async () => {
    const trace = await openTrace(source, (succession, offset) => trust.learn(succession, offset));
    trust.check({ role: "receipts", bytes: trace.envelope.key });
    await checkLeaves(trace);
    return trace;
  });
}

/** The work is that of the receipt or of the trace files, which must agree; or else the suite. */
async function assignmentOf(
  sides: Side[],
  trust: Trust,
  setup: Setup,
  { receipt }: CrossCheckOptions,
): Promise<Assignment> {
  const assignments = sides.flatMap(({ trace }): Assignment[] => (trace ? [{ ...trace.claim, work: trace.work }] : []));
  if (receipt !== undefined) assignments.push(await receiptAssignment(receipt, trust, setup));
  for (const other of assignments.slice(1)) checkSameTask(assignments[0], other);
  return assignments[0] ?? suiteAssignment();
}

/** Signs traces that nobody will see, so that a check alone leaves the home untouched. */
function passingSigner(): Signer {
  const { secretKey, publicKey } = ed25519.keygen();
  return {
    publicKey: { role: "receipts", bytes: publicKey },
    lineage: [],
    sign: (message) => ed25519.sign(message, secretKey),
  };
}
