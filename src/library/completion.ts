// A turn's choices in the shape of OpenAI's completions. The server sends these, and `batch` writes them.
import { toBase64 } from "@exodus/bytes/base64.js";
import { bytesToHex, randomBytes } from "@noble/hashes/utils.js";
import { FINISH_REASONS, logprobsField, usageOf } from "../audit/response.ts";
import type { Prepared } from "../audit/turn.ts";
import { joinBytes } from "../contract/digest.ts";
import type { Declared } from "../evidence/settings.ts";
import type { Turn } from "./model.ts";

const TEXT_TOKENS = 16;

/** OpenAI ends a text completion early, unless it is asked not to. The receipt declares that. */
export function withDefaults(declared: Declared, isChat: boolean): Declared {
  return isChat ? declared : { ...declared, maxTokens: declared.maxTokens ?? TEXT_TOKENS };
}

/** What a completion and all its chunks begin with. */
export interface Heading {
  id: string;
  object: "chat.completion" | "text_completion";
  created: number;
  model: string;
  system_fingerprint: string;
}

export function headingOf({ request, timeMs }: Prepared, model: string, modelId: string): Heading {
  const isChat = request.prompt.mode === "chat";
  return {
    id: `${isChat ? "chatcmpl" : "cmpl"}-${bytesToHex(randomBytes(16))}`,
    object: isChat ? "chat.completion" : "text_completion",
    created: Math.floor(timeMs / 1000),
    model,
    system_fingerprint: modelId,
  };
}

export function usageField(turns: Turn[]): object {
  const usage = usageOf(
    turns[0].promptTokens.length,
    turns.map(({ outputTokens }) => outputTokens.length),
  );
  return { ...usage, prompt_tokens_details: { cached_tokens: turns[0].cachedTokens } };
}

export function choiceEvidence({ receiptId, logitsDigest, stopReason }: Turn): object {
  return { finish_reason: FINISH_REASONS[stopReason], receipt_id: receiptId, logits_digest: logitsDigest };
}

export function receiptField(turns: Turn[]): string {
  return toBase64(joinBytes(turns.map(({ receipt }) => receipt)));
}

export function completionOf(heading: Heading, turns: Turn[]): object {
  const isChat = heading.object === "chat.completion";
  const choices = turns.map((turn, index) => ({
    index,
    ...(isChat ? { message: { role: "assistant", content: turn.text, refusal: null } } : { text: turn.text }),
    logprobs: turn.logprobs ? logprobsField(isChat, turn.logprobs) : null,
    ...choiceEvidence(turn),
  }));
  return { ...heading, choices, usage: usageField(turns), receipt: receiptField(turns) };
}

/** Waits for all, so that none is still running when one's failure is thrown. */
export async function allChoices({ request }: Prepared, run: (choice: number) => Promise<Turn>): Promise<Turn[]> {
  const results = await Promise.allSettled(Array.from({ length: request.choices }, (_, choice) => run(choice)));
  return results.map((result) => {
    if (result.status === "rejected") throw result.reason;
    return result.value;
  });
}
