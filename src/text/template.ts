import { TallystickError } from "../contract/errors.ts";
import { type Json, type JsonObject, stringifyJson } from "../contract/json.ts";
import { guarded, render } from "./binding.ts";
import { Marks, type Prompt } from "./marks.ts";
import { toUtf8, utf8Decoder } from "./utf8.ts";

/** Local limits: they can only turn a prompt into an error, never into another prompt. */
export interface TemplateLimits {
  steps: number;
  /** In the engine's frames: a loop takes one, a macro call about six. It never allows more than 500. */
  depth: number;
  outputBytes: number;
}

export const TEMPLATE_LIMITS: TemplateLimits = { steps: 10 ** 8, depth: 128, outputBytes: 64 * 2 ** 20 };

export class ChatTemplate {
  readonly #source: string;
  readonly #specialTokens: Record<string, string>;
  readonly #controls: Map<string, number>;
  readonly #limits: TemplateLimits;

  constructor(
    source: string,
    specialTokens: Record<string, string>,
    controls: Map<string, number>,
    limits: TemplateLimits,
  ) {
    // Jinja2 reads every line end as \n. The generation tag of transformers only opens a scope.
    this.#source = source.replace(/\r\n?/g, "\n").replace(/(\{%[-+]? *(?:end)?)generation(?= *[-+]?%\})/g, "$1with");
    this.#specialTokens = specialTokens;
    this.#controls = controls;
    this.#limits = limits;
  }

  render(messages: Json[], templateArguments: JsonObject, timeMs: number): Prompt {
    const marks = new Marks(this.#controls, jsonBytes([messages, templateArguments]));
    const source = toUtf8(marks.mark(this.#source), "the chat template");
    const variables = jsonBytes(this.#variables(messages, templateArguments, marks));
    const { steps, depth, outputBytes } = this.#limits;
    try {
      const output = guarded("the chat template", () => render(source, variables, timeMs, steps, depth, outputBytes));
      return marks.unmark(utf8Decoder().decode(output));
    } catch (error) {
      if (error instanceof TallystickError) error.message = marks.unmark(error.message).text;
      throw error;
    }
  }

  #variables(messages: Json[], templateArguments: JsonObject, marks: Marks): JsonObject {
    const fixed: JsonObject = new Map<string, Json>([
      ["messages", messages],
      ["add_generation_prompt", true],
    ]);
    for (const name of fixed.keys()) {
      if (templateArguments.has(name)) throw new TallystickError("bad-input", `${name} cannot be a template argument`);
    }
    const specialTokens = Object.entries(this.#specialTokens).map(([name, text]) => [name, marks.mark(text)] as const);
    return new Map([["tools", null], ["documents", null], ...specialTokens, ...templateArguments, ...fixed]);
  }
}

function jsonBytes(value: Json): Uint8Array {
  return toUtf8(stringifyJson(value), "a message");
}
