import { TallystickError } from "../contract/errors.ts";
import type { Job } from "../engine/engine.ts";
import { logProbability } from "../engine/weights.ts";
import type { Model } from "./model.ts";
import { checkTokens } from "./prompt.ts";

export interface ScoreOptions {
  /** The most positions in one window. */
  context?: number;
  /** Gets every position's logits, in order. */
  onLogits?(logits: Int32Array, position: number): void | Promise<void>;
}

export interface Score {
  perplexity: number;
  /** Null if the scored tokens stand for no bytes. */
  bitsPerByte: number | null;
  scoredTokens: number;
  /** The natural logarithm of the scored tokens' probability, in Q16. It is exact, so equal on every machine. */
  logProbability: number;
}

export function checkScorable(tokens: number[], what: string): void {
  if (tokens.length >= 2) return;
  const fault = tokens.length === 0 ? "is empty" : "has only one token";
  throw new TallystickError("bad-input", `${what} ${fault}, and a score needs at least two tokens`);
}

/** How well the model predicts every token but the first. A long text is cut into windows that do not overlap. */
export async function score(model: Model, tokens: number[], options: ScoreOptions = {}): Promise<Score> {
  const { context = model.manifest.context, onLogits } = options;
  if (context > model.manifest.context) {
    const fault = `a context of ${context} is past this model's, which is ${model.manifest.context}`;
    throw new TallystickError("limit", fault);
  }
  checkScorable(tokens, "the text");
  checkTokens(tokens, model, (index) => `token ${index}`);

  let total = 0;
  for (let start = 0; start < tokens.length; ) {
    // A model that was trained with BOS needs it in every window.
    const opening = start === 0 ? [] : model.text.encodePlain("").slice(0, context - 1);
    const window = opening.concat(tokens.slice(start, start + context - opening.length));
    const offset = start - opening.length;
    const take: Job["take"] = async ({ values }, position) => {
      const logits = values();
      const next = tokens[offset + position + 1];
      if (next !== undefined) total += logProbability(logits, next);
      await onLogits?.(logits, offset + position);
      return true;
    };
    await model.engine.run({ tokens: window, firstLogits: opening.length, take });
    start = offset + window.length;
  }

  const nats = -total / 65536;
  const bytes = tokens.slice(1).reduce((sum, token) => sum + model.text.tokenBytes(token).length, 0);
  return {
    perplexity: Math.exp(nats / (tokens.length - 1)),
    bitsPerByte: bytes === 0 ? null : nats / Math.LN2 / bytes,
    scoredTokens: tokens.length - 1,
    logProbability: total,
  };
}
