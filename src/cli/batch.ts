import { setMaxListeners } from "node:events";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import type { Prepared } from "../audit/turn.ts";
import { inOrder, type Pending } from "../audit/verify/pacing.ts";
import { digest, joinBytes, sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { oneLine } from "../contract/escape.ts";
import { pack } from "../contract/pack.ts";
import { NOTHING_DECLARED } from "../evidence/settings.ts";
import { checkTarget } from "../host/target.ts";
import { allChoices, completionOf, headingOf, withDefaults } from "../library/completion.ts";
import { Gate } from "../library/gate.ts";
import { type ModelOptions, SigningModel, type Turn } from "../library/model.ts";
import { type Line, Outputs, type Row, readLines } from "./batch-files.ts";
import type { CommonOptions } from "./common.ts";
import { complain, EXIT, type Exit, print, printJson, showProgress } from "./terminal.ts";

interface BatchFlags extends CommonOptions, ModelOptions {
  model?: string;
  out: string;
  resume?: boolean;
  shard?: [index: number, count: number];
  date?: number;
}

const MOST_RUNNING = 64;

export async function batch(path: string, options: BatchFlags): Promise<Exit> {
  await checkTarget(options.out, [path, options.model ?? "", options.draft ?? ""]);
  const [index, count] = options.shard ?? [1, 1];
  const all = await readLines(path);
  const lines = all.filter(({ number }) => number % count === index % count);
  const model = await SigningModel.open(options.model, options);
  const sourceOf = ({ request }: Line): string => bytesToHex(sha256(pack([model.id, options.date ?? null, request])));
  const outputs = await Outputs.open(
    options.out,
    options.resume ? new Map(all.map((line) => [line.number, sourceOf(line)])) : undefined,
  );

  const gate = new Gate(model, MOST_RUNNING);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const answer = async (line: Line): Promise<Row> => {
    const row = { line: line.number, custom_id: line.customId, source: sourceOf(line) };
    const resultOf = (turns: Turn[]): string =>
      bytesToHex(
        digest(
          "result",
          pack([
            model.id,
            turns.map((turn) => [turn.promptTokens, turn.outputTokens, turn.stopReason, turn.logitsDigest]),
          ]),
        ),
      );
    let prepared: Prepared;
    try {
      prepared = model.prepare(line.request, {
        declared: withDefaults(NOTHING_DECLARED, line.isChat),
        derivesSeed: true,
        timeMs: options.date,
      });
    } catch (error) {
      if (!(error instanceof TallystickError) || error.code === "storage") throw error;
      return { ...row, resultDigest: resultOf([]), error: { message: error.message } };
    }
    const turns = await allChoices(prepared, (choice) =>
      gate.pass(prepared, () => model.runChoice(prepared, { choice, scope: "batch" }), stop.signal),
    );
    return {
      ...row,
      resultDigest: resultOf(turns),
      ...completionOf(headingOf(prepared, model.loaded.origin.repository ?? model.id, model.id), turns),
    };
  };
  async function* started(): AsyncGenerator<Pending<Row | Error>> {
    for (const line of lines) {
      if (!outputs.kept.has(line.number))
        yield { result: answer(line).catch((error) => error), bytes: line.request.length };
    }
  }

  const resumed = lines.filter(({ number }) => outputs.kept.has(number)).length;
  let done = resumed;
  try {
    for await (const row of inOrder(started())) {
      if (row instanceof Error) throw row;
      outputs.add(row);
      showProgress("answering", ++done, lines.length);
    }
  } finally {
    stop.abort();
    await model.close();
    outputs.close();
  }

  const rows = lines.map(({ number }) => outputs.kept.get(number) as Row);
  const failed = rows.filter(({ error }) => error);
  for (const { line, error } of failed) complain(oneLine(`${path}, request ${line}: ${error?.message}`));
  const resultsDigest = bytesToHex(
    digest("results", joinBytes(rows.map(({ resultDigest }) => hexToBytes(resultDigest)))),
  );
  if (options.json)
    printJson({ resultsDigest, requests: rows.length, failed: failed.length, resumed, modelId: model.id });
  else print(`${rows.length - failed.length} of ${rows.length} requests answered. Results digest: ${resultsDigest}`);
  return failed.length > 0 ? EXIT.failed : EXIT.done;
}
