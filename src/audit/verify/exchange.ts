// The check `exchange`: the request and the response that the user holds must be this receipt's.
import { bytesToHex } from "@noble/hashes/utils.js";
import { decodeText } from "../../contract/decode.ts";
import { TallystickError } from "../../contract/errors.ts";
import { type Json, JsonNumber, type JsonObject, parseJson, stringifyJson, toJson } from "../../contract/json.ts";
import { parseDecimal } from "../../contract/sampling.ts";
import { Refuted, Undecided } from "../../evidence/refusal.ts";
import { receiptIdOf } from "../../evidence/statement.ts";
import type { Transcript } from "../../evidence/transcript.ts";
import { FINISH_REASONS, logprobsField } from "../response.ts";
import type { Replayed } from "./findings.ts";
import { firstDifference } from "./inputs.ts";
import type { Receipt } from "./verifier.ts";

/** Compared as JSON values, since a client seldom keeps the very bytes that it sent. */
export function checkRequest(held: Json, { inputs }: Transcript): void {
  const signed = parseJson(decodeText(inputs.request, "the request"), "the request");
  const fault = difference(held, signed, "request");
  if (fault) throw new Refuted("not-this-request", "file", fault);
}

export function difference(held: Json, signed: Json, path: string): string | undefined {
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

/** A saved completion, what `run --json` printed, or the bare text. */
export interface HeldResponse {
  text: string;
  json?: JsonObject;
}

export function readResponse(text: string): HeldResponse {
  const json = parseObject(text);
  return { text, json: json?.has("choices") || json?.has("receiptId") ? json : undefined };
}

export function choicesOf(json?: JsonObject): Json[] {
  const choices = json?.get("choices");
  return Array.isArray(choices) ? choices : [];
}

export function hasLogprobs({ json }: HeldResponse): boolean {
  return choicesOf(json).some((choice) => choice instanceof Map && choice.get("logprobs"));
}

/** Gives the completion, if it is one. An answer may itself look like one, so the bare text is tried first. */
export function checkResponse(
  { text, json }: HeldResponse,
  replayed: Replayed,
  receipt: Receipt,
): JsonObject | undefined {
  const plainFault = textDifference(asSaved(text), asSaved(replayed.text), "the response");
  if (!plainFault) return undefined;
  const fault = json ? structuredDifference(json, replayed, receipt) : plainFault;
  if (fault) throw new Refuted("not-this-response", "file", fault);
  return json?.has("choices") ? json : undefined;
}

export function checkResponseStart(held: string, { text }: Replayed): void {
  const fault = textDifference(held, text.slice(0, held.length), "the response");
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
  } catch (error) {
    if (error instanceof TallystickError && error.code === "local-limit") throw error;
    return undefined;
  }
}

function structuredDifference(
  json: JsonObject,
  { text, logprobs, logitsDigest }: Replayed,
  receipt: Receipt,
): string | undefined {
  const {
    transcript: { inputs, output },
    request,
    needsLogprobs,
  } = receipt;
  if (!json.has("choices")) return fieldsDifference(json, { text, stopReason: output.stop }, "response");
  const choices = choicesOf(json);
  const choice = choices[inputs.choice];
  if (!(choice instanceof Map)) return `the response has no choice ${inputs.choice}`;
  if (choices.length !== request.choices)
    return `the response has ${choices.length} choices, and the request asked for ${request.choices}`;
  if (needsLogprobs && !logprobs) {
    throw new Undecided(
      "local-limit",
      "a worker cannot check a response's log-probabilities; verify it without --queue",
    );
  }
  const isChat = request.prompt.mode === "chat";
  const expected = {
    message: isChat ? { role: "assistant", content: text } : null,
    text: isChat ? null : text,
    delta: null,
    finish_reason: FINISH_REASONS[output.stop],
  };
  const ifHeld = {
    index: inputs.choice,
    logprobs: logprobs ? logprobsField(isChat, logprobs) : null,
    receipt_id: bytesToHex(receiptIdOf(receipt.envelope.payload)),
    logits_digest: bytesToHex(logitsDigest),
  };
  const path = `response.choices.${inputs.choice}`;
  return (
    fieldsDifference(choice, { ...expected, ...heldOf(choice, ifHeld) }, path) ??
    fieldsDifference(json, heldOf(json, { system_fingerprint: bytesToHex(receipt.statement.model) }), "response")
  );
}

/** A client may have dropped these fields, but may not hold others in their place. */
function heldOf(held: JsonObject, expected: object): object {
  return Object.fromEntries(Object.entries(expected).filter(([key]) => (held.get(key) ?? null) !== null));
}

function fieldsDifference(held: JsonObject, expected: object, path: string): string | undefined {
  const compared = new Map([...held].filter(([key]) => Object.hasOwn(expected, key)));
  return memberDifference(compared, toJson(expected) as JsonObject, path);
}
