import { bytesToHex } from "@noble/hashes/utils.js";
import type { Model } from "../audit/model.ts";
import { type Notary, runTurn, type Turn } from "../audit/turn.ts";
import { TallystickError } from "../contract/errors.ts";
import { NOTHING_DECLARED } from "../evidence/settings.ts";
import type { StopReason } from "../evidence/transcript.ts";
import { writeAtomically } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { openSigner } from "../host/keys.ts";
import { Ledgers } from "../host/ledger/ledgers.ts";
import { checkTarget } from "../host/target.ts";
import { type CommonOptions, openModel, roundMs } from "./common.ts";
import { buildRequest, type RequestFlags } from "./request.ts";
import { EXIT, type Exit, escapeText, notify, printJson } from "./terminal.ts";

interface RunOptions extends CommonOptions, RequestFlags {
  model?: string;
  context?: number;
  receipt?: string;
}

export async function run(prompt: string | undefined, options: RunOptions): Promise<Exit> {
  const request = await buildRequest(prompt, options);
  const inputs = [options.messages, options.tokens, options.model].filter((path) => path !== undefined);
  if (options.receipt !== undefined) await checkTarget(options.receipt, [...inputs, "/dev/stdin"]);

  const startedMs = performance.now();
  const home = defaultHome();
  const notary = { signer: await openSigner(home, "receipts", notify), ledger: new Ledgers(home) };
  // A ledger that cannot take a receipt is better found before any text is shown.
  await notary.ledger.write(() => {});
  const model = await openModel(options);
  if (model.isStreamed)
    notify(`This model is too large for the ${model.backend.name} back end to hold, so each token reads it again.`);
  const loadMs = performance.now() - startedMs;
  const turn = await streamTurn(model, notary, request, options);

  if (options.receipt !== undefined) await saveReceipt(options.receipt, turn);
  if (options.json) printJson(report(model, turn, loadMs));
  else notify(summary(model, turn));
  return EXIT.done;
}

async function streamTurn(model: Model, notary: Notary, request: Uint8Array, options: RunOptions): Promise<Turn> {
  const { stdout } = process;
  const cancel = new AbortController();
  const abort = (): void => cancel.abort();
  // npm passes on the signal that the terminal has also sent, so a second one must not end the program.
  process.on("SIGINT", abort).on("SIGTERM", abort).on("SIGHUP", abort);
  stdout.on("error", abort);

  let shown = "";
  const show = (text: string): void => {
    shown = text;
    // A pipe gets exactly the certified bytes.
    stdout.write(stdout.isTTY ? escapeText(text) : text);
  };
  try {
    const declared = { ...NOTHING_DECLARED, context: options.context ?? null };
    return await runTurn(model, notary, request, {
      declared,
      onText: options.json ? undefined : show,
      signal: cancel.signal,
    });
  } catch (error) {
    if (shown && error instanceof TallystickError) error.message += "; the text shown is unchecked and unsigned";
    throw error;
  } finally {
    if (shown && !shown.endsWith("\n")) (stdout.isTTY ? stdout : process.stderr).write("\n");
  }
}

async function saveReceipt(path: string, { receipt, receiptId }: Turn): Promise<void> {
  await writeAtomically(path, (append) => append(receipt)).catch((error: Error) => {
    error.message += `; receipt ${bytesToHex(receiptId)} is safe in the ledger`;
    throw error;
  });
}

function report({ id, backend }: Model, turn: Turn, loadMs: number): object {
  const { text, promptTokens, outputTokens, stopReason, timings } = turn;
  return {
    text,
    promptTokens,
    outputTokens,
    stopReason,
    modelId: bytesToHex(id),
    logitsDigest: bytesToHex(turn.logitsDigest),
    receiptId: bytesToHex(turn.receiptId),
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

function summary({ backend }: Model, { outputTokens: { length }, stopReason, receiptId, timings }: Turn): string {
  const speed = length > 1 ? ` at ${((1000 * (length - 1)) / timings.decodeMs).toFixed(1)} a second` : "";
  const tokens = `${length} ${length === 1 ? "token" : "tokens"}${speed} on ${backend.name}${ENDINGS[stopReason]}`;
  return `\n${tokens}. Signed receipt ${bytesToHex(receiptId).slice(0, 16)}; "tallystick verify last" replays it.`;
}
