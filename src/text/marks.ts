import { bytesToHex } from "@noble/hashes/utils.js";
import { sha256 } from "../contract/digest.ts";
import { toUtf8 } from "./utf8.ts";

/** A control token and the bytes that it covers in a text. */
export interface Span {
  id: number;
  start: number;
  end: number;
}

/** A rendered prompt, and the control tokens that the model's own files put there, in order. */
export interface Prompt {
  text: string;
  placed: Span[];
}

/** Some templates write a role's token as `'<|' + role + '|>'` or `<|{{ role }}|>`. */
const ROLE_OPENING = /<\|(?=['"] *[+~]|\{\{)/;
const ROLE_TOKEN = /^<\|(?:system|developer|user|assistant|tool)\|>/;
const ROLE_NUMBER = 9_999_999;
const NUMBER_DIGITS = 7;

/**
 * Follows the model's control tokens through a template: they go in as marks, and only marks come out as control
 * tokens. Marking the user's instead would miss those that a template assembles by joining, trimming or replacing.
 * A mark is a secret and the token's id, all in digits, which changes of case and JSON escapes leave alone.
 */
export class Marks {
  readonly #controls: Map<string, number>;
  readonly #secret: string;
  /** What each mark given out stands for. */
  readonly #marked = new Map<string, string>();

  /** The secret is a digest of all that the user wrote, so the user cannot have written it. */
  constructor(controls: Map<string, number>, userBytes: Uint8Array) {
    this.#controls = controls;
    const bits = BigInt(`0x${bytesToHex(sha256(userBytes).subarray(0, 16))}`);
    this.#secret = bits.toString().padStart(39, "0");
  }

  mark(source: string): string {
    const present = [...this.#controls.keys()].filter((control) => source.includes(control));
    const longestFirst = present.sort((first, second) => second.length - first.length).map(escapeRegExp);
    return source.replace(new RegExp([...longestFirst, ROLE_OPENING.source].join("|"), "g"), (text) => {
      const mark = this.#secret + String(this.#controls.get(text) ?? ROLE_NUMBER).padStart(NUMBER_DIGITS, "0");
      this.#marked.set(mark, text);
      return mark;
    });
  }

  unmark(rendered: string): Prompt {
    const [head, ...parts] = rendered.split(new RegExp(`(${this.#secret}\\d{${NUMBER_DIGITS}})`));
    const prompt: Prompt = { text: head, placed: [] };
    let start = byteLength(head);
    for (let index = 0; index < parts.length; index += 2) {
      // A template that cuts a mark apart leaves digits that stand for themselves.
      const marked = this.#marked.get(parts[index]) ?? parts[index];
      const text = marked + parts[index + 1];
      const control = marked === "<|" ? (ROLE_TOKEN.exec(text)?.[0] ?? marked) : marked;
      const id = this.#controls.get(control);
      if (id !== undefined) prompt.placed.push({ id, start, end: start + byteLength(control) });
      prompt.text += text;
      start += byteLength(text);
    }
    return prompt;
  }
}

function byteLength(text: string): number {
  return toUtf8(text, "the prompt").length;
}

function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}
