// The parts of OpenAI's response that a receipt certifies. The server writes them, and the verifier expects them.
import { bestTokens, logNormaliser } from "../engine/weights.ts";
import type { StopReason } from "../evidence/transcript.ts";
import type { Text } from "../text/text.ts";
import { utf8Decoder } from "../text/utf8.ts";

/** A cancelled turn has no such name. */
export const FINISH_REASONS: Record<StopReason, "stop" | "length" | null> = {
  eos: "stop",
  stop: "stop",
  length: "length",
  context: "length",
  cancelled: null,
};

export interface TokenLogprob {
  token: string;
  /** In nats, under the model's own logits. It is a whole number of 2^-16, so every machine prints the same. */
  logprob: number;
  bytes: number[];
}

export interface Logprob extends TokenLogprob {
  top_logprobs: TokenLogprob[];
}

export function logprobOf(text: Text, logits: Int32Array, picked: number, top: number): Logprob {
  const normaliser = logNormaliser(logits);
  const describe = (token: number): TokenLogprob => {
    const bytes = text.tokenBytes(token);
    return { token: utf8Decoder().decode(bytes), logprob: (logits[token] - normaliser) / 65_536, bytes: [...bytes] };
  };
  return { ...describe(picked), top_logprobs: bestTokens(logits, top).map(describe) };
}

/** The characters that these tokens take up in `text_offset`. */
export function lengthOf(logprobs: Logprob[]): number {
  return logprobs.reduce((sum, { token }) => sum + [...token].length, 0);
}

/** A choice's `logprobs`. `offset` is the length of those that came before these. */
export function logprobsField(isChat: boolean, logprobs: Logprob[], offset = 0): object {
  if (isChat) return { content: logprobs, refusal: null };
  const offsets = [offset];
  for (const [at, logprob] of logprobs.entries()) offsets.push(offsets[at] + lengthOf([logprob]));
  // The picked token is always among the best, as in OpenAI's. Of tokens that read alike, the best one stands.
  const byText = (best: TokenLogprob[]): object =>
    Object.fromEntries(
      best
        .filter(({ token }, at) => best.findIndex((other) => other.token === token) === at)
        .map(({ token, logprob }) => [token, logprob]),
    );
  return {
    tokens: logprobs.map(({ token }) => token),
    token_logprobs: logprobs.map(({ logprob }) => logprob),
    top_logprobs: logprobs.map((picked) => byText([...picked.top_logprobs, picked])),
    text_offset: offsets.slice(0, -1),
  };
}

/** The prompt counts once, however many choices there are. */
export function usageOf(
  promptTokens: number,
  outputTokens: number[],
): Record<`${"prompt" | "completion" | "total"}_tokens`, number> {
  const output = outputTokens.reduce((sum, count) => sum + count, 0);
  return { prompt_tokens: promptTokens, completion_tokens: output, total_tokens: promptTokens + output };
}
