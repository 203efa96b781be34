// The checklist for one receipt.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import type { Json } from "../../contract/json.ts";
import type { Received } from "../../evidence/containers.ts";
import { checkSignature, type Envelope, encodeEnvelope } from "../../evidence/envelope.ts";
import type { PublicKey } from "../../evidence/keys.ts";
import { Refuted, toRefusal, Undecided } from "../../evidence/refusal.ts";
import { parseRequest, type Request } from "../../evidence/request.ts";
import { readSigned } from "../../evidence/signed-map.ts";
import { decodeStatement, receiptIdOf, type Statement } from "../../evidence/statement.ts";
import { matchTranscript, openTranscript, type Transcript } from "../../evidence/transcript.ts";
import type { Logged, Trust } from "../../evidence/trust.ts";
import { declaredSystem } from "../prompt.ts";
import { checkRequest, checkResponse, hasLogprobs, readResponse } from "./exchange.ts";
import type { Certified, ReceiptFinding, Replayed } from "./findings.ts";

/** A receipt that is signed by a trusted key, and whose transcript is its own. */
export interface Receipt {
  envelope: Envelope;
  statement: Statement;
  transcript: Transcript;
  request: Request;
  needsLogprobs?: boolean;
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
  /** What the user holds of the exchange. */
  request?: Json;
  response?: string;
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
  const checklist = async (): Promise<Certified> => {
    checkSignature(envelope, received.offset);
    const statement = decodeStatement(envelope.payload);
    const key = options.trust.checkReceipt(envelope, statement, context.logged);
    finding.signed = { key, statement };
    return context.isSampled || envelope.attachment.length === 0
      ? certify(received, key, statement, options)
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
): Promise<Certified> {
  const transcript = openTranscript(envelope.attachment, statement, offset);
  checkModelId(statement, options.modelId);
  const request = readSigned("settings", () => parseRequest(transcript.inputs.request));
  const responses = [options.response, response].flatMap((text) => (text === undefined ? [] : readResponse(text)));
  const needsLogprobs = request.topLogprobs !== undefined && responses.some(hasLogprobs);
  const receipt = { envelope, statement, transcript, request, needsLogprobs };
  const replayed = await options.replayer.replay(receipt);
  if (options.request !== undefined) checkRequest(options.request, transcript);
  const completions = responses.flatMap((held) => checkResponse(held, replayed, receipt) ?? []);
  const parent = checkParent(request, statement);
  const { prompt } = request;
  const system = prompt.mode === "chat" ? declaredSystem(transcript.inputs.declared) : [];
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
function passOver({ envelope, offset }: Received, statement: Statement, { modelId }: VerifierOptions): never {
  matchTranscript(envelope.attachment, statement, offset);
  checkModelId(statement, modelId);
  throw new Undecided("not-sampled", "its format, signature and key hold, and it was not drawn for replay");
}

function checkModelId({ model, origin }: Statement, required?: Uint8Array): void {
  if (!required || equalBytes(required, model)) return;
  const fault = `the receipt is of model ${bytesToHex(model)} (by its own word, in ${origin.recipe}), not of ${bytesToHex(required)}`;
  throw new Refuted("wrong-model", "signer", fault);
}

function checkParent(request: Request, statement: Statement): string | null {
  const [asked, stated] = [request.parent, statement.parent].map((id) => (id ? bytesToHex(id) : null));
  if (asked === stated) return stated;
  throw new Refuted("chain", "signer", `the request's parent is ${asked}, and the statement's is ${stated}`);
}
