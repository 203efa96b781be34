// A finding as plain data: what `verify` gives a program, and what the command prints with --json.
import { bytesToHex } from "@noble/hashes/utils.js";
import { type Certified, type Finding, outcomeOf } from "../audit/verify/findings.ts";
import { formatKey } from "../evidence/keys.ts";
import { Refuted } from "../evidence/refusal.ts";

/** docs/commands.md says which fields each kind and outcome has. */
export interface Result {
  kind: "receipt" | "verdict" | "proof" | "ledger";
  path: string;
  receiptId: string | null;
  outcome: "verified" | "refuted" | "undecided";
  code: string;
  message?: string;
  blame?: "signer" | "file";
  position?: number;
  origin: "confirmed" | "claimed" | null;
  key?: string;
  modelId?: string;
  /** The certified request, as JSON, and its answer. */
  request?: string;
  text?: string;
  /** False if the turn was cancelled. */
  complete?: boolean;
  logitsDigest?: string;
  chain?: "none" | "linked" | "parent-absent";
  timings: { replayMs: number };
  [field: string]: unknown;
}

/** To a microsecond, which keeps JSON short. */
export function roundMs(durationMs: number): number {
  return Math.round(1000 * durationMs) / 1000;
}

export function resultOf(finding: Finding): Result {
  const { kind, path, receiptId, refusal } = finding;
  const certified = finding.kind === "receipt" ? finding.proved : undefined;
  return {
    kind,
    path,
    receiptId,
    outcome: outcomeOf(finding),
    code: refusal?.code ?? "ok",
    message: refusal?.message,
    ...(refusal instanceof Refuted && { blame: refusal.blame, position: refusal.position, index: refusal.index }),
    origin: certified?.origin ?? null,
    ...reportProved(finding),
    timings: { replayMs: roundMs(certified?.replayMs ?? 0) },
  };
}

function reportProved(finding: Finding): object | undefined {
  if (finding.kind === "receipt") {
    const { signed, checkpoint, isExported, proved } = finding;
    const place = signed && { ledger: bytesToHex(signed.statement.ledger), index: signed.statement.index };
    return {
      ...place,
      checkpointSize: checkpoint?.size,
      exported: checkpoint && isExported,
      ...(proved && reportCertified(proved)),
    };
  }
  if (!finding.proved) return undefined;
  if (finding.kind === "verdict") {
    const { outcome, code, blame, position, subject, sha256, receipt, entries, timeMs } = finding.proved.verdict;
    const says = {
      outcome,
      code,
      blame,
      position,
      subject,
      sha256: sha256 && bytesToHex(sha256),
      receiptId: receipt && bytesToHex(receipt),
      entries,
      timeMs,
    };
    return { key: formatKey(finding.proved.key), says };
  }
  if (finding.kind === "proof") {
    const { key, claim, isTrusted, ...location } = finding.proved;
    return {
      key: formatKey({ role: "receipts", bytes: key }),
      trusted: isTrusted,
      modelId: bytesToHex(claim.model),
      ...location,
    };
  }
  const { key, checkpoint, isComplete, extended } = finding.proved;
  return {
    key: formatKey(key),
    ledger: bytesToHex(checkpoint.ledger),
    checkpointSize: checkpoint.size,
    complete: isComplete,
    extends: extended,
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
    backend,
    worker: certified.worker,
    resumed: certified.resumed,
  };
}
