import { describeLocation, type Row } from "../audit/verify/describe.ts";
import { oneLine } from "../contract/escape.ts";
import { OWNER_ONLY, writePieces } from "../host/files.ts";
import { checkTarget } from "../host/target.ts";
import { type Comparison, type CrossCheckOptions, crossCheck as compare } from "../library/cross-check.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson, table } from "./terminal.ts";

type Flags = CommonOptions & CrossCheckOptions & { receipt?: string; proof?: string };

export async function crossCheck(a: string | undefined, b: string | undefined, options: Flags): Promise<Exit> {
  const inputs = [a, b, options.receipt, options.model, ...(options.trust ?? [])].filter((path) => path !== undefined);
  if (options.proof !== undefined) await checkTarget(options.proof, inputs);
  const comparison = await compare(a, b, {
    ...options,
    prove: options.proof !== undefined,
    apiKey: process.env.TALLYSTICK_API_KEY,
  });
  if (options.json) printJson({ ...comparison, proof: undefined });
  else print(describe(comparison));
  if (comparison.identical) return EXIT.done;
  if (comparison.proof && options.proof !== undefined) {
    await writePieces(options.proof, [comparison.proof], OWNER_ONLY);
    notify(`Wrote a fault proof; "tallystick verify ${oneLine(options.proof)}" checks it without the model.`);
  }
  return EXIT.refuted;
}

function describe(comparison: Comparison): string {
  const [a, b] = comparison.sides.map(oneLine);
  const say = (heading: string, ...rows: Row[]): string => `${heading}\n${table([["A", a], ["B", b], ...rows])}`;
  if (comparison.identical)
    return say(`Identical: every output of every operation, at ${comparison.positions} positions.`, [
      "root",
      comparison.root,
    ]);
  if (!comparison.wrongSide) return say("Different.", ["first at", `position ${comparison.position}`]);
  const wrong = { A: `A, ${a}`, B: `B, ${b}`, both: "both" }[comparison.wrongSide];
  return say("Different.", ["first at", describeLocation(comparison)], ["wrong", `${wrong}, by the reference`]);
}
