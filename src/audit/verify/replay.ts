// The checks `logits`, `sampling` and `stop`. The tokens are known, so this is one batched pass, not a generation.
import { equalBytes } from "@noble/curves/utils.js";
import type { Job } from "../../engine/engine.ts";
import { Refuted } from "../../evidence/refusal.ts";
import type { Statement } from "../../evidence/statement.ts";
import { MARK_BYTES, type Output, saltedLogits, type Transcript } from "../../evidence/transcript.ts";
import { Answer } from "../answer.ts";
import type { Model } from "../model.ts";
import type { Replayed, Watcher } from "./findings.ts";

export interface ReplayOptions {
  /** Receipts of one scope share the work of a common beginning. */
  scope?: string;
  topLogprobs?: number;
  signal?: AbortSignal;
  watcher?: Watcher;
}

type Result = Pick<Replayed, "text" | "logitsDigest" | "logprobs"> & { computeMs: number };

export async function replay(
  model: Model,
  statement: Statement,
  transcript: Transcript,
  { scope, topLogprobs, signal, watcher }: ReplayOptions = {},
): Promise<Result> {
  const { salt, inputs, output: claimed } = transcript;
  const { prompt, settings } = inputs;
  const answer = new Answer(model, inputs, topLogprobs);
  watcher?.replay(model);
  const goesOn = (): boolean => answer.stop === undefined && answer.tokens.length < claimed.tokens.length;
  const take: Job["take"] = (logits) => {
    const token = answer.advance(logits);
    watcher?.pick(answer.tokens.length - 1, token);
    checkLastToken(answer, claimed, prompt.length);
    return goesOn();
  };
  // Replay ends at a token outside the vocabulary, or at the context's end, so what follows those is never looked at.
  const usable = claimed.tokens.map((token) => Math.min(token, model.vocabulary - 1));
  const tokens = prompt.concat(usable.slice(0, -1)).slice(0, settings.context);
  const cost = goesOn()
    ? await model.engine.run({ tokens, firstLogits: prompt.length - 1, take, scope, signal })
    : undefined;
  // A replay that was cut short shows nothing.
  signal?.throwIfAborted();

  const { output, logitsDigest } = answer.finish();
  checkStop(output, claimed);
  if (!equalBytes(saltedLogits(salt, logitsDigest), statement.logits)) {
    throw new Refuted("logits", "signer", "the signed digest of all logits is not that of the model's");
  }
  return { text: answer.text, logitsDigest, logprobs: answer.logprobs, computeMs: cost?.computeMs ?? 0 };
}

function checkLastToken({ tokens, digests }: Answer, claimed: Output, promptLength: number): void {
  const index = tokens.length - 1;
  const position = promptLength + index;
  const where = `at position ${position} (output token ${index})`;
  const mark = claimed.marks.subarray(MARK_BYTES * index, MARK_BYTES * (index + 1));
  if (!equalBytes(mark, digests[index].subarray(0, MARK_BYTES))) {
    throw new Refuted("logits", "signer", `${where}, the signed logits are not the model's`, { position });
  }
  if (tokens[index] !== claimed.tokens[index]) {
    const fault = `the sampler picks ${tokens[index]}, and the receipt has ${claimed.tokens[index]}`;
    throw new Refuted("sampling", "signer", `${where}, ${fault}`, { position });
  }
}

function checkStop(output: Output, claimed: Output): void {
  if (output.stop === claimed.stop && output.tokens.length === claimed.tokens.length) return;
  const describe = ({ stop, tokens }: Output): string => `"${stop}" after ${tokens.length} tokens`;
  const truth =
    output.stop === "cancelled" ? `no stop holds there, so it is "cancelled"` : `the true one is ${describe(output)}`;
  throw new Refuted("stop", "signer", `the receipt claims the stop ${describe(claimed)}; ${truth}`);
}
