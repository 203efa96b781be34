// Turns findings into signed verdicts, and a worker's verdict back into a result.
import { equalBytes } from "@noble/curves/utils.js";
import { hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../../contract/digest.ts";
import { checkSignature, type Envelope, encodeEnvelope } from "../../evidence/envelope.ts";
import { formatKey, type PublicKey, type Signer } from "../../evidence/keys.ts";
import { Refuted, type RefutedCode, toRefusal, Undecided, type UndecidedCode } from "../../evidence/refusal.ts";
import type { Trust } from "../../evidence/trust.ts";
import { type Detail, decodeVerdict, openDetail, signVerdict, type Verdict } from "../../evidence/verdict.ts";
import { utf8Decoder } from "../../text/utf8.ts";
import { type Finding, outcomeOf, type Replayed } from "./findings.ts";

/** With its detail. There is none for what was passed over. */
export function verdictOn(finding: Finding, signer: Signer): Envelope | undefined {
  const { kind, subject, receiptId, refusal } = finding;
  if (refusal?.code === "not-sampled") return undefined;
  const certified = finding.kind === "receipt" ? finding.proved : undefined;
  const refuted = refusal instanceof Refuted ? refusal : undefined;
  return signVerdict(
    {
      subject: kind,
      sha256: subject ? sha256(subject()) : null,
      receipt: receiptId === null ? null : hexToBytes(receiptId),
      entries: (finding.kind === "ledger" && finding.proved?.entries) || null,
      outcome: outcomeOf(finding),
      code: refusal?.code ?? "ok",
      blame: refuted?.blame ?? null,
      position: refuted?.position ?? null,
      origin: certified?.origin ?? null,
      backend: certified?.backend ?? null,
    },
    {
      text: utf8ToBytes(certified?.text ?? refusal?.message ?? ""),
      logits: certified?.logitsDigest ?? null,
      replayMs: Math.ceil(certified?.replayMs ?? 0),
    },
    signer,
  );
}

export function openVerdict(
  envelope: Envelope,
  offset: number,
  trust: Trust,
): { key: PublicKey; verdict: Verdict; detail?: Detail } {
  checkSignature(envelope, offset);
  const verdict = decodeVerdict(envelope);
  const key = trust.check({ role: "verdicts", bytes: envelope.key });
  return { key, verdict, detail: openDetail(envelope, verdict) };
}

/** What a trusted verifier found of exactly this receipt. A bad verdict says nothing against the receipt. */
export function replayedBy(envelope: Envelope, receipt: Envelope, trust: Trust): Replayed {
  const { key, verdict, detail } = readAnswer(envelope, receipt, trust);
  const { outcome, code, blame, position, origin, backend } = verdict;
  const [text, worker] = [utf8Decoder().decode(detail.text), formatKey(key)];
  if (outcome === "verified" && detail.logits && origin && backend) {
    return { text, logitsDigest: detail.logits, origin, backend, replayMs: detail.replayMs, worker };
  }
  const message = `${text} (says the worker ${worker})`;
  if (outcome === "refuted" && blame)
    throw new Refuted(code as RefutedCode, blame, message, { position: position ?? undefined });
  throw new Undecided(outcome === "undecided" ? (code as UndecidedCode) : "verifier-fault", message);
}

function readAnswer(
  envelope: Envelope,
  receipt: Envelope,
  trust: Trust,
): { key: PublicKey; verdict: Verdict; detail: Detail } {
  try {
    const { key, verdict, detail } = openVerdict(envelope, 0, trust);
    if (
      detail &&
      verdict.subject === "receipt" &&
      equalBytes(verdict.sha256 ?? new Uint8Array(), sha256(encodeEnvelope(receipt)))
    )
      return { key, verdict, detail };
    throw new Error("it is on other bytes, or lacks its detail");
  } catch (error) {
    const refusal = toRefusal(error);
    throw new Undecided(
      refusal instanceof Undecided ? refusal.code : "verifier-fault",
      `the worker's verdict does not count: ${refusal.message}`,
    );
  }
}
