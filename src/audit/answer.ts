import { decodeText } from "../contract/decode.ts";
import { logitsDigest } from "../contract/digest.ts";
import { Sampler } from "../engine/sampler.ts";
import { decodeSeed, type Inputs, MARK_BYTES, type Output, type StopReason } from "../evidence/transcript.ts";
import type { StreamDecoder } from "../text/text.ts";
import type { Model } from "./model.ts";

/** Turns a turn's logits into its tokens, text and stop. Generation and replay both go through it. */
export class Answer {
  readonly tokens: number[] = [];
  /** Of each position's logits. */
  readonly digests: Uint8Array[] = [];
  /** Undefined while the turn may go on. */
  stop: StopReason | undefined;
  text = "";
  readonly #inputs: Inputs;
  readonly #stopTokens: number[];
  readonly #sampler: Sampler;
  readonly #decoder: StreamDecoder;
  readonly #onText?: (text: string) => void;

  constructor(model: Model, inputs: Inputs, onText?: (text: string) => void) {
    const { settings, seed, choice, prompt } = inputs;
    this.#inputs = inputs;
    this.#stopTokens = settings.ignoreEos ? [] : model.manifest.stopTokens;
    this.#sampler = new Sampler(settings, { seed: decodeSeed(seed), choice }, prompt);
    this.#decoder = model.text.decoder(settings.stop.map((bytes) => decodeText(bytes, "a stop string")));
    this.#onText = onText;
    this.stop = this.#limitReached();
  }

  /** Takes the next position's logits and their digest, and gives the token that follows. */
  advance(logits: Int32Array, digest: Uint8Array): number {
    const token = this.#sampler.next(logits);
    this.tokens.push(token);
    this.digests.push(digest);
    if (this.#stopTokens.includes(token)) {
      this.stop = "eos";
    } else {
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
    if (text !== "") this.#onText?.(text);
  }
}
