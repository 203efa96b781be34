// The check `exchange`: the request and the response that the user holds must be this receipt's.
import { decodeText } from "../../contract/decode.ts";
import { type Json, JsonNumber, type JsonObject, parseJson, stringifyJson } from "../../contract/json.ts";
import { parseDecimal } from "../../contract/sampling.ts";
import { Refuted, Undecided } from "../../evidence/refusal.ts";
import type { StopReason, Transcript } from "../../evidence/transcript.ts";
import { firstDifference } from "./inputs.ts";

/** Compared as JSON values, since a client seldom keeps the very bytes that it sent. */
export function checkRequest(held: Json, { inputs }: Transcript): void {
  const signed = parseJson(decodeText(inputs.request, "the request"), "the request");
  const fault = difference(held, signed, "request");
  if (fault) throw new Refuted("not-this-request", "file", fault);
}

function difference(held: Json, signed: Json, path: string): string | undefined {
  if (held instanceof Map && signed instanceof Map) return memberDifference(held, signed, path);
  if (Array.isArray(held) && Array.isArray(signed)) {
    return memberDifference(new Map(Object.entries(held)), new Map(Object.entries(signed)), path);
  }
  if (typeof held === "string" && typeof signed === "string") return textDifference(held, signed, path);
  if (held === signed || sameNumber(held, signed)) return undefined;
  return `${path} is ${stringifyJson(held).slice(0, 60)} in yours, and ${stringifyJson(signed).slice(0, 60)} in the receipt`;
}

function memberDifference(held: JsonObject, signed: JsonObject, path: string): string | undefined {
  for (const key of new Set([...held.keys(), ...signed.keys()])) {
    const fault = difference(held.get(key) ?? null, signed.get(key) ?? null, `${path}.${key}`);
    if (fault) return fault;
  }
  return undefined;
}

function sameNumber(first: Json, second: Json): boolean {
  if (!(first instanceof JsonNumber && second instanceof JsonNumber)) return false;
  const [a, b] = [first, second].map(({ text }) => parseDecimal(text, 10 ** 15) ?? text);
  return a === b;
}

function textDifference(held: string, signed: string, what: string): string | undefined {
  const index = firstDifference(held, signed);
  if (index < 0) return undefined;
  const [yours, theirs] = [held, signed].map((text) => JSON.stringify(text.slice(index, index + 40)));
  return `${what} differs from character ${index}: yours has ${yours}, and the receipt ${theirs}`;
}

/** What OpenAI's shape calls each stop. A cancelled turn has no such name. */
const FINISH_REASONS: Partial<Record<StopReason, string>> = {
  eos: "stop",
  stop: "stop",
  length: "length",
  context: "length",
};

/** `held` is a saved completion, what `run --json` printed, or the bare text. */
export function checkResponse(held: string, text: string, transcript: Transcript): void {
  const plainFault = textDifference(asSaved(held), asSaved(text), "the response");
  if (!plainFault) return;
  const json = parseObject(held);
  const isStructured = json?.has("choices") || json?.has("receiptId");
  const fault = json && isStructured ? structuredDifference(json, text, transcript) : plainFault;
  if (fault) throw new Refuted("not-this-response", "file", fault);
}

/** Saving bare text may change its byte order mark, its line ends and its last newline. */
function asSaved(text: string): string {
  return text
    .replace(/^\uFEFF/, "")
    .replaceAll("\r\n", "\n")
    .replace(/\n$/, "");
}

function parseObject(text: string): JsonObject | undefined {
  try {
    const json = parseJson(text, "the response");
    return json instanceof Map ? json : undefined;
  } catch {
    return undefined;
  }
}

function structuredDifference(json: JsonObject, text: string, { inputs, output }: Transcript): string | undefined {
  const choices = json.get("choices");
  if (choices === undefined) return fieldsDifference(json, { text, stopReason: output.stop }, "response");
  const choice = Array.isArray(choices) ? choices[inputs.choice] : undefined;
  if (!(choice instanceof Map)) return `the response has no choice ${inputs.choice}`;
  if (choice.get("logprobs")) {
    throw new Undecided("newer-format", "the response has log-probabilities, which this release cannot check");
  }
  const message = new Map(Object.entries({ role: "assistant", content: text }));
  const expected: Record<string, Json> = choice.has("message") ? { message } : { text };
  expected.finish_reason = FINISH_REASONS[output.stop] ?? null;
  return fieldsDifference(choice, expected, `response.choices.${inputs.choice}`);
}

function fieldsDifference(held: JsonObject, expected: Record<string, Json>, path: string): string | undefined {
  const compared = new Map([...held].filter(([key]) => Object.hasOwn(expected, key)));
  return memberDifference(compared, new Map(Object.entries(expected)), path);
}
