// What `run` and `chat` have in common: a turn, shown as it comes.
import { TallystickError } from "../contract/errors.ts";
import { escapeText } from "../contract/escape.ts";
import { NOTHING_DECLARED } from "../evidence/settings.ts";
import type { StopReason } from "../evidence/transcript.ts";
import { writePieces } from "../host/files.ts";
import { type SigningModel, type Turn, UNSIGNED_TEXT } from "../library/model.ts";
import { roundMs } from "../library/results.ts";
import type { CommonOptions } from "./common.ts";
import type { RequestFlags } from "./request.ts";

export interface TurnFlags extends CommonOptions, RequestFlags {
  model?: string;
  draft?: string;
  context?: number;
  receipt?: string;
}

export async function streamTurn(
  model: SigningModel,
  request: Uint8Array,
  options: TurnFlags & { scope?: string },
  signal: AbortSignal,
): Promise<Turn> {
  const { stdout } = process;
  let shown = "";
  const show = (text: string): void => {
    shown = text;
    // A pipe gets exactly the certified bytes.
    stdout.write(stdout.isTTY ? escapeText(text) : text);
  };
  try {
    const declared = { ...NOTHING_DECLARED, context: options.context ?? null };
    return await model.run(request, {
      declared,
      onText: options.json ? undefined : show,
      signal,
      scope: options.scope,
    });
  } catch (error) {
    if (shown && error instanceof TallystickError) error.message += UNSIGNED_TEXT;
    throw error;
  } finally {
    if (shown && !shown.endsWith("\n")) (stdout.isTTY ? stdout : process.stderr).write("\n");
  }
}

export async function saveReceipts(path: string, turns: Turn[]): Promise<void> {
  await writePieces(
    path,
    turns.map(({ receipt }) => receipt),
  ).catch((error: Error) => {
    error.message += `; receipt ${turns.at(-1)?.receiptId} is safe in the ledger`;
    throw error;
  });
}

export function report({ loaded: { backend } }: SigningModel, turn: Turn, loadMs: number): object {
  const { text, promptTokens, outputTokens, stopReason, modelId, logitsDigest, receiptId, timings } = turn;
  return {
    text,
    promptTokens,
    outputTokens,
    stopReason,
    modelId,
    logitsDigest,
    receiptId,
    backend: backend.name,
    arithmetic: backend.arithmetic,
    timings: { loadMs: roundMs(loadMs), prefillMs: roundMs(timings.prefillMs), decodeMs: roundMs(timings.decodeMs) },
  };
}

const ENDINGS: Record<StopReason, string> = {
  eos: "",
  stop: ", ended by a stop string",
  length: ", ended by --max-tokens",
  context: ", ended by the full context",
  cancelled: ", cancelled",
};

export function summary(
  { backend }: SigningModel,
  { outputTokens: { length }, stopReason, receiptId, timings }: Turn,
): string {
  const speed = length > 1 ? ` at ${((1000 * (length - 1)) / timings.decodeMs).toFixed(1)} a second` : "";
  return `${length} ${length === 1 ? "token" : "tokens"}${speed} on ${backend}${ENDINGS[stopReason]}. Signed receipt ${receiptId.slice(0, 16)}`;
}
