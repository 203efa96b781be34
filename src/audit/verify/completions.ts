// A completion is checked only once every one of its choices has a verified receipt. Its usage is their sum.
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../../contract/digest.ts";
import { type JsonObject, stringifyJson, toJson } from "../../contract/json.ts";
import { remember } from "../../contract/remember.ts";
import { type Refusal, Refuted, Undecided } from "../../evidence/refusal.ts";
import { usageOf } from "../response.ts";
import { choicesOf, difference } from "./exchange.ts";
import type { Certified, Finding } from "./findings.ts";

interface Cover {
  path: string;
  choices: number;
  /** The output tokens of each choice so far. */
  tokens: Map<number, number>;
}

/** A completion of one choice has its fault on its receipt's line. Others may get a line of their own. */
export async function* coverCompletions(findings: AsyncIterable<Finding>): AsyncGenerator<Finding> {
  const covers = new Map<string, Cover>();
  for await (const finding of findings) {
    const certified = finding.kind === "receipt" ? finding.proved : undefined;
    const [refusal] =
      certified?.completions.flatMap((completion) => add(covers, completion, certified, finding.path) ?? []) ?? [];
    yield refusal ? { ...finding, proved: undefined, refusal } : finding;
  }
  for (const { path, choices, tokens } of covers.values()) {
    const missing = [...Array(choices).keys()].find((choice) => !tokens.has(choice));
    const refusal = new Undecided(
      "transcript-withheld",
      `choice ${missing} of the response has no verified receipt of the same request`,
    );
    yield { kind: "receipt", path, receiptId: null, refusal };
  }
}

function add(
  covers: Map<string, Cover>,
  completion: JsonObject,
  certified: Certified,
  path: string,
): Refusal | undefined {
  const { inputs, output } = certified.transcript;
  const key = bytesToHex(sha256(sha256(inputs.request), inputs.seed, utf8ToBytes(stringifyJson(completion))));
  const { choices, tokens } = remember(covers, key, () => ({
    path,
    choices: choicesOf(completion).length,
    tokens: new Map(),
  }));
  tokens.set(inputs.choice, output.tokens.length);
  if (tokens.size < choices) return undefined;
  covers.delete(key);
  const usage = completion.get("usage") ?? null;
  const expected = usageOf(inputs.prompt.length, [...tokens.values()]);
  for (const [name, count] of usage === null ? [] : Object.entries(expected)) {
    const fault = difference(
      usage instanceof Map ? (usage.get(name) ?? null) : usage,
      toJson(count),
      `response.usage.${name}`,
    );
    if (fault) return new Refuted("not-this-response", "file", fault);
  }
  return undefined;
}
