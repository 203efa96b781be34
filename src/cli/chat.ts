import { createInterface } from "node:readline";
import { utf8ToBytes } from "@noble/hashes/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { type Json, stringifyJson } from "../contract/json.ts";
import { plainMessage } from "../evidence/request.ts";
import { checkTarget } from "../host/target.ts";
import { SigningModel, type Turn } from "../library/model.ts";
import { checkedSettings } from "./request.ts";
import { complain, EXIT, type Exit, notify, printJson } from "./terminal.ts";
import { report, saveReceipts, streamTurn, summary, type TurnFlags } from "./turns.ts";

export async function chat(options: TurnFlags): Promise<Exit> {
  const settings = checkedSettings(options);
  if (options.receipt !== undefined)
    await checkTarget(options.receipt, [options.model ?? "", options.draft ?? "", "/dev/stdin"]);
  const startedMs = performance.now();
  const model = await SigningModel.open(options.model, options);
  const loadMs = performance.now() - startedMs;

  const { stdin, stdout, stderr } = process;
  const lines = createInterface({
    input: stdin,
    output: stdin.isTTY ? stderr : undefined,
    prompt: "> ",
    crlfDelay: Number.POSITIVE_INFINITY,
  });
  let cancel: AbortController | undefined;
  let isOver = false;
  const leave = (): void => {
    isOver = true;
    cancel?.abort();
    lines.close();
  };
  // At a terminal, Ctrl-C comes as a key, and ends only the answer that is running.
  lines.on("SIGINT", () => (cancel ? cancel.abort() : leave()));
  process.on("SIGINT", leave).on("SIGTERM", leave).on("SIGHUP", leave);
  stdout.on("error", leave);

  const messages: Json[] = options.system === undefined ? [] : [plainMessage("system", options.system).fields];
  const turns: Turn[] = [];
  const answer = async (line: string): Promise<void> => {
    // Node has already replaced invalid bytes, so this is the only sign of them.
    if (line.includes("\uFFFD"))
      throw new TallystickError("bad-input", "that line is not valid UTF-8, or holds U+FFFD");
    const said = plainMessage("user", line).fields;
    const parent: [string, Json][] = turns.slice(-1).map(({ receiptId }) => ["parent", receiptId]);
    const request = utf8ToBytes(stringifyJson(new Map([["messages", [...messages, said]], ...parent, ...settings])));
    cancel = new AbortController();
    const turn = await streamTurn(model, request, { ...options, scope: "chat" }, cancel.signal).finally(
      () => (cancel = undefined),
    );
    messages.push(said, plainMessage("assistant", turn.text).fields);
    turns.push(turn);
    if (options.receipt !== undefined) await saveReceipts(options.receipt, turns);
    if (options.json) return printJson(report(model, turn, turns.length === 1 ? loadMs : 0));
    if (!stdout.isTTY) stdout.write("\n");
    notify(`(${summary(model, turn)})\n`);
  };

  if (stdin.isTTY)
    notify("Each answer gets a receipt, chained to the last. Ctrl-C stops an answer, and Ctrl-D ends the chat.\n");
  lines.on("close", () => stdin.isTTY && leave()).prompt();
  try {
    for await (const line of lines) {
      if (isOver) break;
      const text = turns.length === 0 ? line.replace(/^\uFEFF/, "") : line;
      // A person can try again after a line that does not fit. A script's later lines would depend on it.
      const forgive = (error: TallystickError): unknown =>
        stdin.isTTY && ["bad-input", "limit"].includes(error.code) ? complain(error.message) : Promise.reject(error);
      if (text.trim() !== "") await answer(text).catch(forgive);
      if (stdin.isTTY && !isOver) lines.prompt();
    }
  } finally {
    stdin.destroy();
  }
  if (turns.length > 0 || stdin.isTTY || isOver) return EXIT.done;
  throw new TallystickError("bad-input", "standard input is empty: it holds no message");
}
