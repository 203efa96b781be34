import { decodeText } from "../contract/decode.ts";
import { logitsDigest } from "../contract/digest.ts";
import type { Logits } from "../engine/forward.ts";
import { Sampler } from "../engine/sampler.ts";
import {
  decodeSeed,
  type Inputs,
  MARK_BYTES,
  type Output,
  type StopReason,
  type Transcript,
} from "../evidence/transcript.ts";
import type { StreamDecoder } from "../text/text.ts";
import type { Model } from "./model.ts";
import { type Logprob, logprobOf } from "./response.ts";

export interface Listeners {
  /** Gets the text as it comes. It is unchecked and unsigned until the turn resolves. */
  onText?(text: string): void;
  /** Gets each token's log-probability before its text, if the request asks for those. */
  onLogprob?(logprob: Logprob): void;
}

function decoderFor({ text }: Model, { settings }: Inputs): StreamDecoder {
  return text.decoder(settings.stop.map((bytes) => decodeText(bytes, "a stop string")));
}

/** The text of a turn whose tokens are not in doubt. */
export function textOf(model: Model, { inputs, output: { tokens, stop } }: Transcript): string {
  const decoder = decoderFor(model, inputs);
  return (
    (stop === "eos" ? tokens.slice(0, -1) : tokens).map((token) => decoder.push(token)).join("") + decoder.finish()
  );
}

/** Turns a turn's logits into its tokens, text and stop. Generation and replay both go through it. */
export class Answer {
  readonly tokens: number[] = [];
  /** Of each position's logits. */
  readonly digests: Uint8Array[] = [];
  /** Undefined while the turn may go on. */
  stop: StopReason | undefined;
  text = "";
  /** Of each token but a final stop token, if they are wanted. */
  readonly logprobs?: Logprob[];
  readonly #inputs: Inputs;
  readonly #stopTokens: number[];
  readonly sampler: Sampler;
  readonly #decoder: StreamDecoder;
  readonly #model: Model;
  readonly #topLogprobs?: number;
  readonly #listeners: Listeners;

  constructor(model: Model, inputs: Inputs, topLogprobs?: number, listeners: Listeners = {}) {
    const { settings, seed, choice, prompt } = inputs;
    this.#inputs = inputs;
    this.#stopTokens = settings.ignoreEos ? [] : model.manifest.stopTokens;
    this.sampler = new Sampler(settings, { seed: decodeSeed(seed), choice }, prompt);
    this.#decoder = decoderFor(model, inputs);
    this.#model = model;
    this.#topLogprobs = topLogprobs;
    this.#listeners = listeners;
    this.logprobs = topLogprobs === undefined ? undefined : [];
    this.stop = this.#limitReached();
  }

  /** The most tokens that may still come. */
  get room(): number {
    const { settings, prompt } = this.#inputs;
    return Math.min(settings.maxTokens, settings.context - prompt.length) - this.tokens.length;
  }

  /** Takes the next position's logits, and gives the token that follows. */
  advance(logits: Logits): number {
    const token = this.sampler.takesBest ? logits.best() : this.sampler.pick(logits.values());
    this.sampler.accept(token);
    this.tokens.push(token);
    this.digests.push(logits.digest());
    if (this.#stopTokens.includes(token)) {
      this.stop = "eos";
    } else {
      if (this.logprobs) {
        this.logprobs.push(logprobOf(this.#model.text, logits.values(), token, this.#topLogprobs as number));
        this.#listeners.onLogprob?.(this.logprobs[this.logprobs.length - 1]);
      }
      this.#emit(this.#decoder.push(token));
      this.stop = this.#decoder.stopped ? "stop" : this.#limitReached();
    }
    return token;
  }

  /** Ends the turn, and with it the text. */
  finish(): { output: Output; logitsDigest: Uint8Array } {
    this.#emit(this.#decoder.finish());
    const marks = new Uint8Array(MARK_BYTES * this.digests.length);
    for (const [index, digest] of this.digests.entries()) marks.set(digest.subarray(0, MARK_BYTES), MARK_BYTES * index);
    const output = { tokens: this.tokens, stop: this.stop ?? "cancelled", marks };
    return { output, logitsDigest: logitsDigest(this.digests) };
  }

  #limitReached(): StopReason | undefined {
    const { settings, prompt } = this.#inputs;
    if (this.tokens.length >= settings.maxTokens) return "length";
    return prompt.length + this.tokens.length >= settings.context ? "context" : undefined;
  }

  #emit(text: string): void {
    this.text += text;
    if (text !== "") this.#listeners.onText?.(text);
  }
}
