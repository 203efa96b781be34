// A finding in words, for a terminal, a report or a page.
import { bytesToHex } from "@noble/hashes/utils.js";
import { oneLine } from "../../contract/escape.ts";
import { stringifyJson } from "../../contract/json.ts";
import { formatKey } from "../../evidence/keys.ts";
import { Refuted } from "../../evidence/refusal.ts";
import type { Message } from "../../evidence/request.ts";
import { decodeSeed, type Output } from "../../evidence/transcript.ts";
import type { Verdict } from "../../evidence/verdict.ts";
import type { Certified, Finding, LedgerFacts } from "./findings.ts";
import { plainSettings } from "./inputs.ts";

export type Row = [label: string, value: string];

export const HEADINGS = { verified: "Verified", refuted: "Refuted", undecided: "Undecided" };
const BLAMES = { signer: "the signer, who signed this", file: "the file, which anyone could have changed" };
const KINDS = { receipt: "", verdict: ", a verdict", proof: ", a fault proof", ledger: ", a ledger" };

/** What no receipt proves. */
export const NOT_PROVED = [
  "that the time or the back end that a receipt names is true",
  "that an operator who chose the seed did not try several",
  "that it was the client who cancelled a cancelled turn",
  "that everyone was shown the same ledger",
  "that an answer is right",
];

export function titleOf({ kind, path, receiptId }: Finding): string {
  return `${oneLine(path)}${receiptId ? `, receipt ${receiptId.slice(0, 16)}` : KINDS[kind]}`;
}

/** All but the conversation. */
export function rowsOf(finding: Finding): Row[] {
  const { refusal } = finding;
  if (refusal || !finding.proved) {
    const reason: Row = [`${refusal?.code}`, oneLine(`${refusal?.message}`)];
    return refusal instanceof Refuted ? [reason, ["blame", BLAMES[refusal.blame]]] : [reason];
  }
  switch (finding.kind) {
    case "receipt":
      return factsOf(finding.proved);
    case "verdict":
      return [["signed by", formatKey(finding.proved.key)], ...verdictRows(finding.proved.verdict)];
    case "ledger":
      return ledgerRows(finding.proved);
    case "proof": {
      const { key, isTrusted, claim } = finding.proved;
      return [
        [
          "at fault",
          `${formatKey({ role: "receipts", bytes: key })}${isTrusted ? "" : ", which is not a key that you trust"}`,
        ],
        ["wrong at", describeLocation(finding.proved)],
        ["model", bytesToHex(claim.model)],
        ["its trace", `claims the ${claim.backend} back end, in ${claim.arithmetic} arithmetic`],
      ];
    }
  }
}

export function describeLocation({
  position,
  layer,
  operation,
  step,
}: Partial<Record<"position" | "layer" | "operation" | "step", unknown>>): string {
  return `position ${position}, ${layer === null ? "outside the layers" : `layer ${layer}`}, operation ${operation} (step ${step})`;
}

function verdictRows({ outcome, code, blame, subject, receipt, sha256, entries }: Verdict): Row[] {
  const what = receipt
    ? `receipt ${bytesToHex(receipt)}`
    : `a ${subject}${entries ? `, for indices ${entries[0]} up to ${entries[1]}` : ""}`;
  return [
    ["it says", `${outcome}${code === "ok" ? "" : ` (${code})`}${blame ? `, and blames ${BLAMES[blame]}` : ""}`],
    ["about", what],
    [
      "sha256",
      sha256 ? `${bytesToHex(sha256)}, of the bytes that it checked; they were not checked again here` : "none",
    ],
  ];
}

function ledgerRows({
  key,
  checkpoint: { ledger, size },
  entries: [first, end],
  isComplete,
  extended,
}: LedgerFacts): Row[] {
  const reach = isComplete
    ? `complete up to ${size} receipts${first > 0 ? `, with the first ${first} that you audited before` : ""}`
    : `${size} receipts${first < end ? `, with this one at index ${first}` : ""}`;
  return [
    ["signed by", formatKey(key)],
    ["ledger", bytesToHex(ledger)],
    ["holds", reach],
    ...extended.map((earlier): Row => ["extends", `your checkpoint of size ${earlier}`]),
  ];
}

function factsOf({
  statement,
  transcript,
  key,
  origin,
  backend,
  replayMs,
  chain,
  parent,
  worker,
  resumed,
}: Certified): Row[] {
  const { repository, commit, recipe } = statement.origin;
  const source = repository ? `${repository}@${commit}, ${recipe}` : `a checkpoint folder, ${recipe}`;
  const tokens = `${statement.promptTokens} + ${statement.outputTokens} tokens`;
  const settings = { ...plainSettings(transcript.inputs.settings), seed: decodeSeed(transcript.inputs.seed) };
  const links = {
    none: [],
    linked: [`continues ${parent}`],
    "parent-absent": [`unproved: its parent ${parent} was not verified with it`],
  };
  return [
    ["signed by", formatKey(key)],
    ["model", bytesToHex(statement.model)],
    ["origin", origin === "confirmed" ? `confirmed: ${source}` : `claimed, not checked: ${source}`],
    [
      "replay",
      `${tokens} on ${backend}, bit for bit, ${resumed ? "before this audit was resumed" : `in ${(replayMs / 1000).toFixed(2)} s`}`,
    ],
    ...(worker ? [["worker", worker] as Row] : []),
    ["sampler", describeSampler(settings)],
    ...links[chain].map((link): Row => ["history", link]),
  ];
}

const IDLE_SETTINGS: Record<string, string> = {
  topK: "0",
  topP: "1",
  minP: "0",
  repetitionPenalty: "1",
  frequencyPenalty: "0",
  presencePenalty: "0",
  logitBias: "{}",
  stop: "[]",
  ignoreEos: "false",
};

function describeSampler({ maxTokens, context, seed, ...settings }: Record<string, unknown>): string {
  const active = Object.entries(settings)
    .map(([name, value]) => [name, JSON.stringify(value)])
    .filter(([name, value]) => value !== IDLE_SETTINGS[name]);
  return [...active, ...(settings.temperature === 0 ? [] : [["seed", seed]])].map((pair) => pair.join(" ")).join(", ");
}

/** The label of a system prompt that the operator added. */
export const OPERATOR = "system (operator's)";

/** All that the model was given. */
export function promptRows({ prompt, system }: Pick<Certified, "prompt" | "system">): Row[] {
  const said = ({ role, content }: Message): Row => [role, content];
  const rows = system.map(({ content }): Row => [OPERATOR, content]);
  if (prompt.mode === "chat") {
    if (prompt.templateArguments.size > 0) rows.push(["template arguments", stringifyJson(prompt.templateArguments)]);
    return rows.concat(prompt.messages.map(said));
  }
  const given = prompt.mode === "raw" ? prompt.text : prompt.tokens.join(" ");
  return [...rows, ["mode", `${prompt.mode}: the prompt may hold control tokens`], ["prompt", given]];
}

export function describeStop({ stop, tokens }: Output): string {
  return stop === "cancelled" ? `cut short after ${tokens.length} tokens, cause not proved` : stop;
}
