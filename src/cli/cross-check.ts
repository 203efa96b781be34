import { ed25519 } from "@noble/curves/ed25519.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { checkSameTask, decide, findDifference } from "../audit/trace/cross-check.ts";
import { TallystickError } from "../contract/errors.ts";
import type { Arithmetic } from "../engine/backend.ts";
import type { Signer } from "../evidence/keys.ts";
import { encodeProof } from "../evidence/proof.ts";
import type { Undecided } from "../evidence/refusal.ts";
import { checkLeaves, openTrace, type Trace } from "../evidence/trace.ts";
import type { Trust } from "../evidence/trust.ts";
import { type BackendChoice, checkChoice, startJudge, startTraced } from "../host/backends.ts";
import { fileSource, OWNER_ONLY, statOf, writePieces } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { openSigner } from "../host/keys.ts";
import { checkTarget } from "../host/target.ts";
import type { ModelFile } from "../model/file.ts";
import { openTrust } from "./auditing.ts";
import { describeLocation, type Row } from "./findings.ts";
import { EXIT, type Exit, notify, oneLine, print, printJson, table } from "./terminal.ts";
import {
  type Assignment,
  modelOf,
  readEvidence,
  receiptAssignment,
  suiteAssignment,
  type TracingOptions,
  traceOn,
} from "./tracing.ts";

interface CrossCheckOptions extends TracingOptions {
  proof?: string;
}

type Side = { path: string; trace: Trace } | { choice: BackendChoice; arithmetic: Arithmetic };

const BACKEND = /^(auto|cuda|cpu|wasm)(?::(direct|ring))?$/;

export async function crossCheck(
  first: string | undefined,
  second: string | undefined,
  options: CrossCheckOptions,
): Promise<Exit> {
  const inputs = [first, second, options.receipt, options.model, ...(options.trust ?? [])].filter(
    (path) => path !== undefined,
  );
  if (options.proof !== undefined) await checkTarget(options.proof, inputs);
  const signer = options.proof === undefined ? passingSigner() : await openSigner(defaultHome(), "receipts", notify);
  const trust = await openTrust(options);
  const sides = await openSides(first ?? options.backend, second, trust, options);
  const assignment = await assignmentOf(sides, trust, options);
  let opening: Promise<ModelFile> | undefined;
  const model = (): Promise<ModelFile> => (opening ??= modelOf(assignment, options));

  const traces: Trace[] = [];
  for (const side of sides) {
    traces.push(
      "path" in side
        ? side.trace
        : await traceOn(side.choice, { ...options, ...side }, await model(), assignment, signer),
    );
  }
  const names = traces.map(({ claim }, at) =>
    "path" in sides[at] ? sides[at].path : `${claim.backend}:${claim.arithmetic}`,
  );
  const [{ claim, work }] = traces;
  const about = { sides: names, modelId: bytesToHex(claim.model), positions: work.tokens.length };
  const say = (fields: object, heading: string, rows: Row[]): void => {
    if (options.json) printJson({ ...fields, ...about });
    else print(`${heading}\n${table([["A", oneLine(names[0])], ["B", oneLine(names[1])], ...rows])}`);
  };

  const difference = await findDifference(traces[0], traces[1]);
  if (difference === undefined) {
    const root = bytesToHex(claim.root);
    say({ identical: true, root }, `Identical: every output of every operation, at ${about.positions} positions.`, [
      ["root", root],
    ]);
    return EXIT.done;
  }

  const file = await model().catch((error) =>
    error.code === "model-unavailable"
      ? notify(`Without the model, no more can be said: ${error.message}`)
      : Promise.reject(error),
  );
  if (!file) {
    const position = Math.floor((difference * work.tokens.length) / claim.leaves);
    say({ identical: false, position, layer: null, operation: null, wrongSide: null }, "Different.", [
      ["first at", `position ${position}`],
    ]);
    return EXIT.refuted;
  }
  const witness = await startTraced(options.backend, options, notify, file.program);
  const { prove, wrongSide, ...location } = await decide(traces[0], traces[1], difference, {
    file,
    witness,
    reference: await startJudge(),
  });
  const wrong = { A: `A, ${oneLine(names[0])}`, B: `B, ${oneLine(names[1])}`, both: "both" }[wrongSide];
  say({ identical: false, ...location, wrongSide }, "Different.", [
    ["first at", describeLocation(location)],
    ["wrong", `${wrong}, by the reference`],
  ]);
  if (options.proof !== undefined) {
    const lineage = "path" in sides[wrongSide === "B" ? 1 : 0] ? trust.lineage : signer.lineage;
    await writePieces(options.proof, [...lineage, encodeProof(await prove())], OWNER_ONLY);
    notify(`Wrote a fault proof; "tallystick verify ${oneLine(options.proof)}" checks it without the model.`);
  }
  return EXIT.refuted;
}

async function openSides(
  first: string,
  second: string | undefined,
  trust: Trust,
  options: CrossCheckOptions,
): Promise<Side[]> {
  const names = [first, second ?? (BACKEND.test(first) ? "wasm:ring" : options.backend)];
  const sides: Side[] = [];
  const newer: Undecided[] = [];
  for (const name of names) {
    await openSide(name, trust, options).then(
      (side) => sides.push(side),
      (error) => (error.code === "newer-format" ? newer.push(error) : Promise.reject(error)),
    );
  }
  if (newer.length === 0) return sides;
  if (!sides.some((side) => "path" in side)) throw newer[0];
  throw new TallystickError(
    "bad-input",
    `these are not of the same work: they differ in contract or format; ${newer[0].message}`,
  );
}

/** A back end's name comes before a file of that name, which `./` can say. */
async function openSide(name: string, trust: Trust, options: CrossCheckOptions): Promise<Side> {
  const [, choice, arithmetic = options.arithmetic] = BACKEND.exec(name) ?? [];
  if (choice) {
    await checkChoice(choice as BackendChoice, options);
    return { choice: choice as BackendChoice, arithmetic: arithmetic as Arithmetic };
  }
  if (!(await statOf(name))) {
    throw new TallystickError(
      "bad-input",
      `"${name}" is no trace file, and no back end such as cpu, cuda or wasm:ring`,
    );
  }
  const trace = await readEvidence(name, async () => {
    const opened = await openTrace(await fileSource(name), (succession, offset) => trust.learn(succession, offset));
    trust.check({ role: "receipts", bytes: opened.envelope.key });
    await checkLeaves(opened);
    return opened;
  });
  return { path: name, trace };
}

/** The work is that of the receipt or of the trace files, which must agree; or else the suite. */
async function assignmentOf(sides: Side[], trust: Trust, { receipt }: CrossCheckOptions): Promise<Assignment> {
  const assignments = sides.flatMap((side): Assignment[] =>
    "path" in side ? [{ ...side.trace.claim, work: side.trace.work }] : [],
  );
  if (receipt !== undefined) assignments.push(await receiptAssignment(receipt, trust));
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
