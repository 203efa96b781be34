// The checklist for one receipt.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import type { Json } from "../../contract/json.ts";
import type { Received } from "../../evidence/containers.ts";
import { checkSignature, type Envelope, encodeEnvelope } from "../../evidence/envelope.ts";
import type { PublicKey } from "../../evidence/keys.ts";
import { Refuted, toRefusal, Undecided } from "../../evidence/refusal.ts";
import { parseRequest, type Request } from "../../evidence/request.ts";
import { declaredSystem } from "../../evidence/settings.ts";
import { readSigned } from "../../evidence/signed-map.ts";
import { decodeStatement, receiptIdOf, type Statement } from "../../evidence/statement.ts";
import { matchTranscript, openTranscript, type Transcript } from "../../evidence/transcript.ts";
import type { Logged, Trust } from "../../evidence/trust.ts";
import { checkRequest, checkResponse, checkResponseStart, hasLogprobs, readResponse } from "./exchange.ts";
import type { Certified, ReceiptFinding, Replayed, Watcher } from "./findings.ts";

/** A receipt that is signed by a trusted key, and whose transcript is its own. */
export interface Receipt {
  envelope: Envelope;
  statement: Statement;
  transcript: Transcript;
  request: Request;
  needsLogprobs?: boolean;
  watcher?: Watcher;
}

/** Does the checks from `model` to `stop`: here, on a worker, or by remembering them. Calls may overlap. */
export interface Replayer {
  replay(receipt: Receipt): Promise<Replayed>;
  close(): Promise<void>;
}

export interface VerifierOptions {
  trust: Trust;
  replayer: Replayer;
  /** The id that every receipt must name, if the user demands one. */
  modelId?: Uint8Array;
  /** If that is only a file's label, this hashes the file, and fails if it has another id. */
  confirmModelId?(): Promise<void>;
  /** What the user holds of the exchange. */
  request?: Json;
  response?: string;
  /** As much of the answer as was seen before it was stopped. */
  responseStart?: string;
  /** Gets each finding before any check. The final one has the same `subject`. */
  watch?(finding: ReceiptFinding): Watcher | undefined;
}

export interface Context {
  path: string;
  logged: Logged;
  isSampled: boolean;
}

/** A finding that may not be final yet. Its `signed` is there at once, and the rest when `settled` resolves. */
export interface Started {
  finding: ReceiptFinding;
  settled: Promise<ReceiptFinding>;
}

/** Never fails: an error here says nothing against a receipt, so it leaves it undecided. */
export function verifyReceipt(received: Received, context: Context, options: VerifierOptions): Started {
  const { envelope } = received;
  const receiptId = bytesToHex(receiptIdOf(envelope.payload));
  const finding: ReceiptFinding = {
    kind: "receipt",
    path: context.path,
    receiptId,
    subject: () => encodeEnvelope(envelope),
  };
  const watcher = options.watch?.(finding);
  const checklist = async (): Promise<Certified> => {
    checkSignature(envelope, received.offset);
    watcher?.reach("format");
    const statement = decodeStatement(envelope.payload);
    watcher?.reach("trust");
    const key = options.trust.checkReceipt(envelope, statement, context.logged);
    finding.signed = { key, statement };
    watcher?.reach("transcript");
    return context.isSampled || envelope.attachment.length === 0
      ? certify(received, key, statement, options, watcher)
      : passOver(received, statement, options);
  };
  const settled = checklist().then(
    (proved) => ({ ...finding, proved }),
    (error) => ({ ...finding, refusal: toRefusal(error) }),
  );
  return { finding, settled };
}

async function certify(
  { envelope, offset, response }: Received,
  key: PublicKey,
  statement: Statement,
  options: VerifierOptions,
  watcher?: Watcher,
): Promise<Certified> {
  const transcript = openTranscript(envelope.attachment, statement, offset);
  watcher?.reach("model");
  await checkModelId(statement, options);
  const request = readSigned("settings", () => parseRequest(transcript.inputs.request));
  const responses = [options.response, response].flatMap((text) => (text === undefined ? [] : readResponse(text)));
  const needsLogprobs = request.topLogprobs !== undefined && responses.some(hasLogprobs);
  const receipt = { envelope, statement, transcript, request, needsLogprobs, watcher };
  const { prompt } = request;
  const system = prompt.mode === "chat" ? declaredSystem(transcript.inputs.declared) : [];
  watcher?.open({ prompt, system, transcript });
  const replayed = await options.replayer.replay(receipt);
  watcher?.reach("exchange");
  if (options.request !== undefined) checkRequest(options.request, transcript);
  if (options.responseStart !== undefined) checkResponseStart(options.responseStart, replayed);
  const completions = responses.flatMap((held) => checkResponse(held, replayed, receipt) ?? []);
  watcher?.reach("chain");
  const parent = checkParent(request, statement);
  return {
    ...replayed,
    key,
    statement,
    transcript,
    system,
    prompt,
    completions,
    parent,
    chain: parent ? "parent-absent" : "none",
  };
}

/** A receipt outside the sample still gets the checks that cost next to nothing. */
async function passOver(
  { envelope, offset }: Received,
  statement: Statement,
  options: VerifierOptions,
): Promise<never> {
  matchTranscript(envelope.attachment, statement, offset);
  await checkModelId(statement, options);
  throw new Undecided("not-sampled", "its format, signature and key hold, and it was not drawn for replay");
}

async function checkModelId(
  { model, origin }: Statement,
  { modelId: required, confirmModelId }: VerifierOptions,
): Promise<void> {
  if (!required || equalBytes(required, model)) return;
  await confirmModelId?.();
  const fault = `the receipt is of model ${bytesToHex(model)} (by its own word, in ${origin.recipe}), not of ${bytesToHex(required)}`;
  throw new Refuted("wrong-model", "signer", fault);
}

function checkParent(request: Request, statement: Statement): string | null {
  const [asked, stated] = [request.parent, statement.parent].map((id) => (id ? bytesToHex(id) : null));
  if (asked === stated) return stated;
  throw new Refuted("chain", "signer", `the request's parent is ${asked}, and the statement's is ${stated}`);
}
