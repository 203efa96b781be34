import { TallystickError } from "../contract/errors.ts";
import type { Json, JsonObject } from "../contract/json.ts";
import { BoundTokenizer, startBinding } from "./binding.ts";
import type { Span } from "./marks.ts";
import { StreamDecoder } from "./stream.ts";
import { ChatTemplate } from "./template.ts";
import { type DecoderSettings, entryDecoder } from "./token-bytes.ts";
import { toUtf8, utf8Decoder } from "./utf8.ts";

export type { StreamDecoder };

export const TEXT_VERSION = 1;

export interface TextAssets {
  /** tokenizer.json. It is read again after a crash of the module, so it must not change until `close`. */
  tokenizer: Uint8Array;
  template: string | null;
  /** Variables of the template: bos_token, eos_token and the like. */
  specialTokens: Record<string, string>;
}

interface Description {
  decoder: DecoderSettings | null;
  controls: [id: number, text: string][];
}

/** A model's way from text to tokens and back, the same on every host. */
export class Text {
  readonly #tokenizer: BoundTokenizer;
  readonly #template: ChatTemplate | null;
  readonly #entryBytes: (entry: string) => Uint8Array;
  readonly #utf8 = utf8Decoder();

  /** `readModule` supplies tallystick_text_bg.wasm, and is called only the first time. */
  static async open(readModule: () => Promise<BufferSource>, assets: TextAssets): Promise<Text> {
    await startBinding(readModule);
    const tokenizer = new BoundTokenizer(assets.tokenizer);
    try {
      return new Text(tokenizer, assets);
    } catch (error) {
      tokenizer.close();
      throw error;
    }
  }

  private constructor(tokenizer: BoundTokenizer, { template, specialTokens }: TextAssets) {
    const description: Description = JSON.parse(tokenizer.use((loaded) => loaded.describe()));
    const controls = new Map(description.controls.map(([id, text]) => [text, id]));
    this.#tokenizer = tokenizer;
    this.#template = template === null ? null : new ChatTemplate(template, specialTokens, controls);
    this.#entryBytes = entryDecoder(description.decoder);
  }

  /** A conversation, ready for the assistant's reply. Only the template can supply control tokens, BOS included. */
  encodeChat(messages: Json[], templateArguments: JsonObject, timeMs: number): number[] {
    if (this.#template === null) {
      throw new TallystickError("bad-input", "this model has no chat template; give the prompt with --raw");
    }
    const { text, placed } = this.#template.render(messages, templateArguments, timeMs);
    const bytes = toUtf8(text, "the prompt");
    const found = this.#findControls(bytes);
    const kept = covering(found, placed);
    return kept.length === found.length ? this.#encode(bytes, { controls: true }) : this.#encodeAround(bytes, kept);
  }

  /** Control tokens are honoured. BOS is added, unless the text starts with it. */
  encodeRaw(text: string): number[] {
    const ids = this.#encode(toUtf8(text, "the prompt"), { controls: true });
    const opening = this.#opening();
    return opening.every((id, index) => ids[index] === id) ? ids : opening.concat(ids);
  }

  /** Control tokens stay text. BOS is added. */
  encodePlain(text: string): number[] {
    return this.#opening().concat(this.#encode(toUtf8(text, "the text"), { controls: false }));
  }

  /** Empty for a control token, and for an id with no token. */
  tokenBytes(token: number): Uint8Array {
    return this.#entryBytes(this.#utf8.decode(this.#tokenizer.use((loaded) => loaded.entry(token))));
  }

  decoder(stopStrings: string[]): StreamDecoder {
    return new StreamDecoder((token) => this.tokenBytes(token), stopStrings);
  }

  close(): void {
    this.#tokenizer.close();
  }

  #opening(): number[] {
    return Array.from(this.#tokenizer.use((loaded) => loaded.opening()));
  }

  #encode(bytes: Uint8Array, { controls, continues = false }: { controls: boolean; continues?: boolean }): number[] {
    return Array.from(this.#tokenizer.use((loaded) => loaded.encode(bytes, controls, continues)));
  }

  #findControls(bytes: Uint8Array): Span[] {
    const flat = this.#tokenizer.use((loaded) => loaded.findControls(bytes));
    const span = (at: number): Span => ({ id: flat[at], start: flat[at + 1], end: flat[at + 2] });
    return Array.from({ length: flat.length / 3 }, (_, index) => span(3 * index));
  }

  /** The given control tokens, with all that lies around them as plain text. */
  #encodeAround(bytes: Uint8Array, controls: Span[]): number[] {
    const parts: number[][] = [];
    let done = 0;
    const plainUpTo = (end?: number): number[] =>
      this.#encode(bytes.subarray(done, end), { controls: false, continues: done > 0 });
    for (const { id, start, end } of controls) {
      parts.push(plainUpTo(start), [id]);
      done = end;
    }
    return [...parts, plainUpTo()].flat();
  }
}

/** The found spans that hold a placed one of the same id. Both lists are in order. */
function covering(found: Span[], placed: Span[]): Span[] {
  let next = 0;
  return found.filter(({ id, start, end }) => {
    while (next < placed.length && placed[next].start < start) next++;
    return next < placed.length && placed[next].id === id && placed[next].end <= end;
  });
}
