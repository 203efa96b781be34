import { bytesToHex } from "@noble/hashes/utils.js";
import { checkScorable, type Score, score as scoreTokens } from "../audit/score.ts";
import { bytesOf } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { Field } from "../evidence/fields.ts";
import { readTokens } from "../evidence/request.ts";
import { type Append, writeAtomically } from "../host/files.ts";
import { checkTarget } from "../host/target.ts";
import { loadNamed } from "../library/model.ts";
import { setUp } from "../library/setup.ts";
import { type CommonOptions, nameOfInput, readInput, readJsonInput } from "./common.ts";
import { EXIT, type Exit, print, printJson, showProgress } from "./terminal.ts";

interface ScoreOptions extends CommonOptions {
  model?: string;
  tokens?: string;
  context?: number;
  logits?: string;
}

export async function score(textFile: string | undefined, options: ScoreOptions): Promise<Exit> {
  const path = textFile ?? options.tokens;
  if (path === undefined || (textFile !== undefined && options.tokens !== undefined)) {
    throw new TallystickError("bad-input", "give either a text file or --tokens");
  }
  const what = nameOfInput(path);
  const given = textFile === undefined ? readTokens(new Field(await readJsonInput(path), what)) : await readInput(path);
  if (Array.isArray(given) || given === "") checkScorable(given || [], what);
  if (options.logits !== undefined) await checkTarget(options.logits, [path, options.model ?? ""]);

  const [model] = await loadNamed(options.model, setUp(options));
  const tokens = Array.isArray(given) ? given : model.text.encodePlain(given);
  checkScorable(tokens, what);
  let result!: Score;
  const measure = async (append?: Append): Promise<void> => {
    const onLogits = (logits: Int32Array, position: number): Promise<void> | undefined => {
      showProgress("scoring", position + 1, tokens.length);
      return append?.(bytesOf(logits));
    };
    result = await scoreTokens(model, tokens, { context: options.context, onLogits });
  };
  await (options.logits === undefined ? measure() : writeAtomically(options.logits, measure));

  const { perplexity, bitsPerByte, scoredTokens } = result;
  if (options.json) printJson({ ...result, modelId: bytesToHex(model.id) });
  else
    print(
      `Perplexity ${perplexity.toFixed(4)}, ${bitsPerByte?.toFixed(4) ?? "no"} bits per byte, over ${scoredTokens} tokens`,
    );
  return EXIT.done;
}
