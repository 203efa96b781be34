// What `verify` prints for one receipt.
import { bytesToHex } from "@noble/hashes/utils.js";
import { plainSettings } from "../audit/verify/inputs.ts";
import type { Certified, Finding } from "../audit/verify/verifier.ts";
import { stringifyJson } from "../contract/json.ts";
import { formatKey } from "../evidence/keys.ts";
import { Refuted } from "../evidence/refusal.ts";
import type { Message } from "../evidence/request.ts";
import { decodeSeed } from "../evidence/transcript.ts";
import { roundMs } from "./common.ts";
import { oneLine, table } from "./terminal.ts";

export type FindingAt = Finding & { path: string };
type Row = [label: string, value: string];

export function outcomeOf({ certified, refusal }: Finding): "verified" | "refuted" | "undecided" {
  if (certified) return "verified";
  return refusal instanceof Refuted ? "refuted" : "undecided";
}

export function reportFinding(finding: FindingAt): object {
  const { path, receiptId, certified, refusal } = finding;
  return {
    path,
    receiptId,
    outcome: outcomeOf(finding),
    code: refusal?.code ?? "ok",
    message: refusal?.message,
    ...(refusal instanceof Refuted && { blame: refusal.blame, position: refusal.position }),
    origin: certified?.origin ?? null,
    ...(certified && reportCertified(certified)),
    timings: { replayMs: roundMs(certified?.replayMs ?? 0) },
  };
}

function reportCertified(certified: Certified): object {
  const { statement, transcript, key, chain, parent, prompt, system, text, backend } = certified;
  return {
    key: formatKey(key),
    modelId: bytesToHex(statement.model),
    mode: prompt.mode,
    declaredSystem: system[0]?.content ?? null,
    request: new TextDecoder().decode(transcript.inputs.request),
    text,
    stopReason: transcript.output.stop,
    complete: transcript.output.stop !== "cancelled",
    logitsDigest: bytesToHex(certified.logitsDigest),
    parent,
    chain,
    backend: backend.name,
  };
}

export function describeFinding({ path, receiptId, certified, refusal }: FindingAt): string {
  const what = `${oneLine(path)}${receiptId ? `, receipt ${receiptId.slice(0, 16)}` : ""}`;
  if (certified) return `Verified: ${what}\n${table([...factsOf(certified), ...conversationOf(certified)])}`;
  const rows: Row[] = [[`${refusal?.code}`, oneLine(`${refusal?.message}`)]];
  if (!(refusal instanceof Refuted)) return `Undecided: ${what}\n${table(rows)}`;
  const blame = { signer: "the signer, who signed this", file: "the file, which anyone could have changed" };
  return `Refuted: ${what}\n${table([...rows, ["blame", blame[refusal.blame]]])}`;
}

function factsOf({ statement, transcript, key, origin, backend, replayMs, chain, parent }: Certified): Row[] {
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
    ["replay", `${tokens} on ${backend.name}, bit for bit, in ${(replayMs / 1000).toFixed(2)} s`],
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

function conversationOf({ prompt, system, text, transcript: { output } }: Certified): Row[] {
  const said = ({ role, content }: Message): Row => [role, content];
  const rows = system.map(({ content }): Row => ["system (operator's)", content]);
  if (prompt.mode === "chat") {
    if (prompt.templateArguments.size > 0) rows.push(["template arguments", stringifyJson(prompt.templateArguments)]);
    rows.push(...prompt.messages.map(said));
  } else {
    const given = prompt.mode === "raw" ? prompt.text : prompt.tokens.join(" ");
    rows.push(["mode", `${prompt.mode}: the prompt may hold control tokens`], ["prompt", given]);
  }
  const stop =
    output.stop === "cancelled" ? `cut short after ${output.tokens.length} tokens, cause not proved` : output.stop;
  return [...rows, ["answer", text], ["stop", stop]];
}
