import { checkTarget } from "../host/target.ts";
import { SigningModel } from "../library/model.ts";
import { buildRequest } from "./request.ts";
import { EXIT, type Exit, notify, printJson } from "./terminal.ts";
import { report, saveReceipts, streamTurn, summary, type TurnFlags } from "./turns.ts";

export async function run(prompt: string | undefined, options: TurnFlags): Promise<Exit> {
  const request = await buildRequest(prompt, options);
  const inputs = [options.messages, options.tokens, options.model, options.draft].filter((path) => path !== undefined);
  if (options.receipt !== undefined) await checkTarget(options.receipt, [...inputs, "/dev/stdin"]);

  const startedMs = performance.now();
  const model = await SigningModel.open(options.model, options);
  const loadMs = performance.now() - startedMs;
  const cancel = new AbortController();
  const abort = (): void => cancel.abort();
  // npm passes on the signal that the terminal has also sent, so a second one must not end the program.
  process.on("SIGINT", abort).on("SIGTERM", abort).on("SIGHUP", abort);
  process.stdout.on("error", abort);
  const turn = await streamTurn(model, request, options, cancel.signal);

  if (options.receipt !== undefined) await saveReceipts(options.receipt, [turn]);
  if (options.json) printJson(report(model, turn, loadMs));
  else notify(`\n${summary(model, turn)}; "tallystick verify last" replays it.`);
  return EXIT.done;
}
