import { TallystickError } from "../contract/errors.ts";
import { type Json, type JsonObject, stringifyJson } from "../contract/json.ts";
import { howToRaise, LOCAL_LIMITS, type LocalLimit } from "../contract/local-limits.ts";
import { guarded, render } from "./binding.ts";
import { Marks, type Prompt } from "./marks.ts";
import { toUtf8, utf8Decoder } from "./utf8.ts";

/** By the last word of the engine's message. */
const LIMIT_BY_UNIT = new Map<string, LocalLimit>([
  ["steps", "templateSteps"],
  ["depth", "templateDepth"],
  ["output", "templateOutputBytes"],
]);

export class ChatTemplate {
  readonly #source: string;
  readonly #specialTokens: Record<string, string>;
  readonly #controls: Map<string, number>;

  constructor(source: string, specialTokens: Record<string, string>, controls: Map<string, number>) {
    // Jinja2 reads every line end as \n. The generation tag of transformers only opens a scope.
    this.#source = source.replace(/\r\n?/g, "\n").replace(/(\{%[-+]? *(?:end)?)generation(?= *[-+]?%\})/g, "$1with");
    this.#specialTokens = specialTokens;
    this.#controls = controls;
  }

  render(messages: Json[], templateArguments: JsonObject, timeMs: number): Prompt {
    const marks = new Marks(this.#controls, jsonBytes([messages, templateArguments]));
    const source = toUtf8(marks.mark(this.#source), "the chat template");
    const variables = jsonBytes(this.#variables(messages, templateArguments, marks));
    const { templateSteps: steps, templateDepth: depth, templateOutputBytes: outputBytes } = LOCAL_LIMITS;
    try {
      const output = guarded("the chat template", () => render(source, variables, timeMs, steps, depth, outputBytes));
      return marks.unmark(utf8Decoder().decode(output));
    } catch (error) {
      if (!(error instanceof TallystickError)) throw error;
      const limit = error.code === "local-limit" && LIMIT_BY_UNIT.get(error.message.split(" ").at(-1) as string);
      error.message = marks.unmark(error.message).text + (limit ? `; ${howToRaise(limit)}` : "");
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
