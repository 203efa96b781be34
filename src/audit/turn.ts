import { randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { digest } from "../contract/digest.ts";
import type { Json } from "../contract/json.ts";
import { CONTRACT_VERSION } from "../contract/limits.ts";
import { pack } from "../contract/pack.ts";
import type { Job } from "../engine/engine.ts";
import { Draft, type Drafter } from "../engine/speculation/draft.ts";
import { Lookup } from "../engine/speculation/lookup.ts";
import { type Envelope, KIND, signEnvelope } from "../evidence/envelope.ts";
import type { Signer } from "../evidence/keys.ts";
import { parseRequest, type Request } from "../evidence/request.ts";
import { type Declared, NOTHING_DECLARED, resolveSettings } from "../evidence/settings.ts";
import type { Extensions } from "../evidence/signed-map.ts";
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
import { Answer, type Listeners } from "./answer.ts";
import type { Model } from "./model.ts";
import { checkLogitBias, checkPromptLength, encodePrompt } from "./prompt.ts";
import type { Logprob } from "./response.ts";

export type Place = Pick<Statement, "ledger" | "index">;

/** Who signs turns, and where they are kept. */
export interface Notary {
  signer: Signer;
  /** Has the receipt signed for the next free place, and resolves once it is durable there. */
  ledger: { append(sign: (place: Place) => Envelope): Promise<Envelope> };
}

/** What the operator decides of a turn, where the request does not. */
export interface Terms {
  declared?: Declared;
  /** A missing seed follows from what the request means, and is not random. */
  derivesSeed?: boolean;
  /** By default it is now. */
  timeMs?: number;
  /** The request, if it has been parsed already. */
  json?: Json;
}

/** A request that has passed every check. Its choices differ only in their index. */
export interface Prepared {
  request: Request;
  inputs: Omit<Inputs, "choice">;
  timeMs: number;
  prepareMs: number;
}

export interface TurnOptions extends Listeners {
  choice?: number;
  /** Turns of one scope share the work of a common beginning. */
  scope?: string;
  extensions?: Extensions;
  /** Neither changes a byte. By default tokens are guessed from the prompt, and by the draft model if there is one. */
  speculation?: boolean;
  drafter?: Drafter;
  /** Ends the turn within one step. It is still signed, as `cancelled`. */
  signal?: AbortSignal;
}

export interface Turn {
  text: string;
  promptTokens: number[];
  outputTokens: number[];
  stopReason: StopReason;
  logprobs?: Logprob[];
  /** The tokens of the prompt that an earlier turn had computed. */
  cachedTokens: number;
  /** Unsalted, so equal on every machine. */
  logitsDigest: Uint8Array;
  receiptId: Uint8Array;
  receipt: Uint8Array;
  timings: { prefillMs: number; decodeMs: number };
}

export function prepareTurn(model: Model, requestBytes: Uint8Array, terms: Terms = {}): Prepared {
  const startedMs = performance.now();
  const { declared = NOTHING_DECLARED, timeMs = Math.max(0, Date.now()) } = terms;
  const request = parseRequest(requestBytes, terms.json);
  const settings = resolveSettings(request, declared, model.manifest);
  checkLogitBias(settings, model);
  checkPromptLength(request.prompt, settings);
  const prompt = encodePrompt(model, request.prompt, declared, settings, timeMs);
  const choose = (): Uint8Array =>
    terms.derivesSeed
      ? digest("seed", pack([prompt, settings, utf8ToBytes(request.nonce ?? "")])).subarray(0, 8)
      : randomBytes(8);
  const seed = request.seed === undefined ? choose() : encodeSeed(request.seed);
  const inputs = { request: requestBytes, declared, settings, seed, prompt, extensions: {} };
  return { request, inputs, timeMs, prepareMs: performance.now() - startedMs };
}

/** Nothing is signed unless the seal holds, and nothing is returned until it is stored. */
export async function runPrepared(
  model: Model,
  notary: Notary,
  prepared: Prepared,
  options: TurnOptions,
): Promise<Turn> {
  const { request, timeMs, prepareMs } = prepared;
  const startedMs = performance.now() - prepareMs;
  const inputs: Inputs = { ...prepared.inputs, choice: options.choice ?? 0 };
  const { prompt } = inputs;
  const answer = new Answer(model, inputs, request.topLogprobs, options);
  const { firstTokenMs, reused } = await generate(model, prompt, answer, options);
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
    extensions: options.extensions ?? {},
  };
  const envelope = await notary.ledger.append((place) =>
    signEnvelope(KIND.receipt, pack({ ...claims, ...place }), transcript.encoded, notary.signer),
  );
  return {
    text: answer.text,
    promptTokens: prompt,
    outputTokens: output.tokens,
    stopReason: output.stop,
    logprobs: answer.logprobs,
    cachedTokens: reused,
    logitsDigest,
    receiptId: receiptIdOf(envelope.payload),
    receipt: withLineage(notary.signer, envelope),
    timings: { prefillMs: firstTokenMs - startedMs, decodeMs: performance.now() - firstTokenMs },
  };
}

const SURE_REPEAT = 6;

/** If there was no token, `firstTokenMs` is the time of the end. */
async function generate(
  model: Model,
  prompt: number[],
  answer: Answer,
  { signal, scope, speculation = true, drafter }: TurnOptions,
): Promise<{ firstTokenMs: number; reused: number }> {
  const tokens = [...prompt];
  let firstTokenMs: number | undefined;
  const take: Job["take"] = (logits) => {
    tokens.push(answer.advance(logits));
    firstTokenMs ??= performance.now();
    return answer.stop === undefined;
  };
  const [lookup, draft] = [new Lookup(tokens), drafter && new Draft(drafter, tokens)];
  const guess: Job["guess"] = (budget) => {
    budget.room = Math.min(budget.room, answer.room - 1);
    lookup.guess(budget);
    // A repeat that is worth this many guesses is as good as a draft, and free.
    if (!draft || budget.guesses.length >= SURE_REPEAT) return undefined;
    budget.clear();
    return draft.guess(budget, answer.sampler.fork());
  };
  const job = { tokens, firstLogits: prompt.length - 1, take, signal, scope, ...(speculation && { guess }) };
  const cost = answer.stop === undefined ? await model.engine.run(job).finally(() => draft?.close()) : undefined;
  return { firstTokenMs: firstTokenMs ?? performance.now(), reused: cost?.reused ?? 0 };
}
