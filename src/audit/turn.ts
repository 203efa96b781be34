import { randomBytes } from "@noble/hashes/utils.js";
import { CONTRACT_VERSION } from "../contract/limits.ts";
import { pack } from "../contract/pack.ts";
import type { Job } from "../engine/engine.ts";
import { type Envelope, KIND, signEnvelope } from "../evidence/envelope.ts";
import type { Signer } from "../evidence/keys.ts";
import { parseRequest } from "../evidence/request.ts";
import { type Declared, NOTHING_DECLARED, resolveSettings } from "../evidence/settings.ts";
import { receiptIdOf, type Statement } from "../evidence/statement.ts";
import { withLineage } from "../evidence/succession.ts";
import {
  encodeSeed,
  encodeTranscript,
  type Inputs,
  SALT_BYTES,
  type StopReason,
  saltedLogits,
} from "../evidence/transcript.ts";
import { TEXT_VERSION } from "../text/text.ts";
import { Answer } from "./answer.ts";
import type { Model } from "./model.ts";
import { checkLogitBias, encodePrompt } from "./prompt.ts";

export type Place = Pick<Statement, "ledger" | "index">;

/** Who signs turns, and where they are kept. */
export interface Notary {
  signer: Signer;
  /** Has the receipt signed for the next free place, and resolves once it is durable there. */
  ledger: { append(sign: (place: Place) => Envelope): Promise<Envelope> };
}

export interface TurnOptions {
  declared?: Declared;
  /** Gets the text as it comes. It is unchecked and unsigned until the turn resolves. */
  onText?(text: string): void;
  /** Ends the turn within one step. It is still signed, as `cancelled`. */
  signal?: AbortSignal;
}

export interface Turn {
  text: string;
  promptTokens: number[];
  outputTokens: number[];
  stopReason: StopReason;
  /** Unsalted, so equal on every machine. */
  logitsDigest: Uint8Array;
  receiptId: Uint8Array;
  receipt: Uint8Array;
  timings: { prefillMs: number; decodeMs: number };
}

/** Answers a request. Nothing is signed unless the seal holds, and nothing is returned until it is stored. */
export async function runTurn(
  model: Model,
  notary: Notary,
  requestBytes: Uint8Array,
  { declared = NOTHING_DECLARED, onText, signal }: TurnOptions = {},
): Promise<Turn> {
  const startedMs = performance.now();
  const timeMs = Math.max(0, Date.now());
  const request = parseRequest(requestBytes);
  const settings = resolveSettings(request, declared, model.manifest);
  checkLogitBias(settings, model);
  const prompt = encodePrompt(model, request.prompt, declared, settings, timeMs);
  const seed = request.seed === undefined ? randomBytes(8) : encodeSeed(request.seed);
  const inputs: Inputs = { request: requestBytes, declared, settings, seed, choice: 0, prompt, extensions: {} };

  const answer = new Answer(model, inputs, onText);
  const firstTokenMs = await generate(model, prompt, answer, signal);
  const { output, logitsDigest } = answer.finish();

  const salt = randomBytes(SALT_BYTES);
  const transcript = encodeTranscript({ salt, inputs, output });
  const claims: Omit<Statement, keyof Place> = {
    contract: CONTRACT_VERSION,
    text: TEXT_VERSION,
    model: model.id,
    origin: model.origin,
    ...transcript.digests,
    logits: saltedLogits(salt, logitsDigest),
    promptTokens: prompt.length,
    outputTokens: output.tokens.length,
    timeMs,
    backend: model.backend.name,
    arithmetic: model.backend.arithmetic,
    parent: request.parent ?? null,
    extensions: {},
  };
  const envelope = await notary.ledger.append((place) =>
    signEnvelope(KIND.receipt, pack({ ...claims, ...place }), transcript.encoded, notary.signer),
  );
  return {
    text: answer.text,
    promptTokens: prompt,
    outputTokens: output.tokens,
    stopReason: output.stop,
    logitsDigest,
    receiptId: receiptIdOf(envelope.payload),
    receipt: withLineage(notary.signer, envelope),
    timings: { prefillMs: firstTokenMs - startedMs, decodeMs: performance.now() - firstTokenMs },
  };
}

/** Resolves with the time of the first token, or of the end if there was none. */
async function generate(model: Model, prompt: number[], answer: Answer, signal?: AbortSignal): Promise<number> {
  const tokens = [...prompt];
  let firstTokenMs: number | undefined;
  const take: Job["take"] = (logits, _position, digest) => {
    tokens.push(answer.advance(logits, digest()));
    firstTokenMs ??= performance.now();
    return answer.stop === undefined;
  };
  if (answer.stop === undefined) await model.engine.run({ tokens, firstLogits: prompt.length - 1, take, signal });
  return firstTokenMs ?? performance.now();
}
