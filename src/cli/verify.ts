import { equalBytes } from "@noble/curves/utils.js";
import { hexToBytes } from "@noble/hashes/utils.js";
import { linkChains } from "../audit/verify/chain.ts";
import type { Shelf } from "../audit/verify/models.ts";
import { Verifier } from "../audit/verify/verifier.ts";
import { TallystickError } from "../contract/errors.ts";
import { findReceipts, NotEvidence } from "../evidence/containers.ts";
import { checkChoice, MODULES, startBackend, startReference } from "../host/backends.ts";
import { defaultHome } from "../host/home.ts";
import { findInputs, type Input } from "../host/inputs.ts";
import { readTrust, storedTrust } from "../host/keys.ts";
import { openModelFile, storeShelf } from "../host/shelf.ts";
import type { ModelFile } from "../model/file.ts";
import { type CommonOptions, openStore, readInput, readJsonInput } from "./common.ts";
import { describeFinding, type FindingAt, outcomeOf, reportFinding } from "./findings.ts";
import { complain, EXIT, type Exit, notify, oneLine, print, printJson, worstExit } from "./terminal.ts";

interface VerifyOptions extends CommonOptions {
  trust?: string[];
  model?: string;
  modelId?: string;
  request?: string;
  response?: string;
  maxDownload: number;
}

const EXITS = { verified: EXIT.done, refuted: EXIT.refuted, undecided: EXIT.undecided };

export async function verify(paths: string[], options: VerifyOptions): Promise<Exit> {
  const inputs: Input[][] = [];
  for (const path of paths) inputs.push(await findInputs(path, defaultHome()));
  const verifier = await openVerifier(inputs.flat(), options);
  const counts = { verified: 0, refuted: 0, undecided: 0 };
  let exit: Exit = EXIT.done;
  const fail = (message: string): void => {
    complain(oneLine(message));
    exit = worstExit(exit, EXIT.failed);
  };

  for await (const finding of linkChains(checkAll(paths, inputs, verifier, fail))) {
    const outcome = outcomeOf(finding);
    counts[outcome]++;
    exit = worstExit(exit, EXITS[outcome]);
    if (options.json) printJson(reportFinding(finding));
    else print(describeFinding(finding));
  }
  verifier.close();

  const total = counts.verified + counts.refuted + counts.undecided;
  if (total === 0 && exit === EXIT.done) fail(`there is no receipt in ${paths.join(", ")}`);
  if (total > 1) notify(`${counts.verified} verified, ${counts.refuted} refuted, ${counts.undecided} undecided.`);
  return exit;
}

/** `inputs[i]` is what `paths[i]` stands for. One that cannot be used does not stop the others. */
async function* checkAll(
  paths: string[],
  inputs: Input[][],
  verifier: Verifier,
  fail: (message: string) => void,
): AsyncGenerator<FindingAt> {
  for (const [index, path] of paths.entries()) {
    let skipped = 0;
    const skip = (message: string): void => {
      notify(`Skipped: ${oneLine(message)}`);
      skipped++;
    };
    for (const input of inputs[index]) {
      if (input.kind === "skipped") skip(`${input.path}: ${input.reason}`);
      if (input.kind === "unusable") fail(input.message);
      if (input.kind !== "data") continue;
      try {
        for await (const item of findReceipts(input.read(), input.path)) {
          const finding = item instanceof Error ? { receiptId: null, refusal: item } : await verifier.verify(item);
          yield { path: input.path, ...finding };
        }
      } catch (error) {
        if (!(error instanceof TallystickError)) throw error;
        if (error instanceof NotEvidence && input.mayBeStray) skip(`${input.path} is not a receipt`);
        else fail(error.message);
      }
    }
    if (skipped === inputs[index].length) fail(`there is no receipt in ${path}`);
  }
}

async function openVerifier(inputs: Input[], options: VerifyOptions): Promise<Verifier> {
  await checkChoice(options.backend, options);
  const trusted = options.trust
    ? (await Promise.all(options.trust.map(readTrust))).flat()
    : await storedTrust(defaultHome());
  return new Verifier({
    trusted,
    request: options.request === undefined ? undefined : await readJsonInput(options.request),
    response: options.response === undefined ? undefined : await readInput(options.response),
    shelf: await openShelf(inputs, options),
    modules: MODULES,
    backend: ({ program }) => startBackend(options.backend, options, notify, program),
    reference: (first) => startReference(first, options.threads),
  });
}

async function openShelf(inputs: Input[], options: VerifyOptions): Promise<Shelf> {
  const store = openStore(options, options.maxDownload * 2 ** 30);
  let requiredId = options.modelId === undefined ? undefined : readModelId(options.modelId);
  const files: ModelFile[] = [];
  for (const { kind, path } of inputs) {
    // A model that cannot be opened says nothing about a receipt, which may well be of another.
    if (kind === "model")
      await openModelFile(path).then(
        (file) => files.push(file),
        (error) => notify(`Skipped: ${oneLine(error.message)}`),
      );
  }
  if (options.model !== undefined) {
    const { path, id } = await store.resolve(options.model, options.recipe);
    if (requiredId && !equalBytes(requiredId, id)) {
      throw new TallystickError("bad-input", "--model and --model-id name different models");
    }
    requiredId = id;
    files.push(await openModelFile(path));
  }
  return storeShelf(store, files, requiredId);
}

function readModelId(text: string): Uint8Array {
  if (/^[0-9a-f]{64}$/i.test(text)) return hexToBytes(text);
  throw new TallystickError("bad-input", `--model-id must be 64 hex digits, not "${text}"`);
}
