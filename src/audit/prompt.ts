import { TallystickError } from "../contract/errors.ts";
import { stringifyJson } from "../contract/json.ts";
import { checkLocal, LOCAL_LIMITS } from "../contract/local-limits.ts";
import type { Prompt } from "../evidence/request.ts";
import { type Declared, declaredSystem, type Settings } from "../evidence/settings.ts";
import type { Model } from "./model.ts";

/** The tokens that a request's prompt stands for. A prompt that does not fit is refused, never cut. */
export function encodePrompt(
  model: Model,
  prompt: Prompt,
  declared: Declared,
  { context }: Settings,
  timeMs: number,
): number[] {
  const tokens = tokensOf(model, prompt, declared, timeMs);
  if (tokens.length === 0) throw new TallystickError("bad-input", "the prompt is empty: it gives no token");
  if (tokens.length > context) {
    throw new TallystickError("limit", `the prompt has ${tokens.length} tokens, and the context holds ${context}`);
  }
  checkTokens(tokens, model, (index) => `token ${index} of the prompt`);
  return tokens;
}

const CHARACTERS_A_POSITION = 64;

/** Tokenizing holds up every other turn, so text that is far past any real prompt of this context is refused unread. */
export function checkPromptLength(prompt: Prompt, { context }: Settings): void {
  if (prompt.mode === "tokens") return;
  const text =
    prompt.mode === "raw"
      ? prompt.text
      : stringifyJson([prompt.templateArguments, ...prompt.messages.map(({ fields }) => fields)]);
  const limit = Math.max(LOCAL_LIMITS.promptCharacters, CHARACTERS_A_POSITION * context);
  checkLocal(`the characters in a prompt for a context of ${context} tokens`, text.length, "promptCharacters", limit);
}

function tokensOf({ text }: Model, prompt: Prompt, declared: Declared, timeMs: number): number[] {
  if (prompt.mode === "tokens") return prompt.tokens;
  if (prompt.mode === "raw") return text.encodeRaw(prompt.text);
  const messages = [...declaredSystem(declared), ...prompt.messages].map(({ fields }) => fields);
  return text.encodeChat(messages, prompt.templateArguments, timeMs);
}

export function checkTokens(tokens: number[], { vocabulary }: Model, name: (index: number) => string): void {
  const index = tokens.findIndex((token) => token >= vocabulary);
  if (index < 0) return;
  const fault = `${name(index)} is ${tokens[index]}, and this model's ids run from 0 to ${vocabulary - 1}`;
  throw new TallystickError("bad-input", fault);
}

export function checkLogitBias({ logitBias }: Settings, model: Model): void {
  const tokens = logitBias.map(([token]) => token);
  checkTokens(tokens, model, () => "a key of logit_bias");
}
