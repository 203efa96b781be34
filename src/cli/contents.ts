// What a piece of evidence says, with nothing checked.
import { bytesToHex } from "@noble/hashes/utils.js";
import { plainSettings } from "../audit/verify/inputs.ts";
import type { Received } from "../evidence/containers.ts";
import { expectEnvelope, KIND } from "../evidence/envelope.ts";
import { decodeExcerpt } from "../evidence/excerpt.ts";
import { formatKey } from "../evidence/keys.ts";
import { decodeProof } from "../evidence/proof.ts";
import { decodeStatement, receiptIdOf } from "../evidence/statement.ts";
import { decodeSuccession } from "../evidence/succession.ts";
import { decodeClaim } from "../evidence/trace.ts";
import { decodeSeed, openTranscript, type Transcript } from "../evidence/transcript.ts";
import { decodeVerdict } from "../evidence/verdict.ts";
import { utf8Decoder } from "../text/utf8.ts";
import { EXIT, type Exit, print, printJson, table } from "./terminal.ts";

export function showContent(kind: string, content: object, { json }: { json?: boolean }): Exit {
  const plain = JSON.parse(JSON.stringify(content, hexBytes));
  if (json) printJson({ kind, verified: false, ...plain });
  else
    print(
      `${/^[aeiou]/.test(kind) ? "An" : "A"} ${kind}, NOT VERIFIED: this is only what it says.\n${table(rowsOf(plain))}`,
    );
  return EXIT.done;
}

/** Undefined for the hashes between an export's receipts. */
export function describeEvidence(received: Received): [kind: string, content: object] | undefined {
  const { envelope } = received;
  const key = formatKey({ role: envelope.kind === KIND.verdict ? "verdicts" : "receipts", bytes: envelope.key });
  switch (envelope.kind) {
    case KIND.receipt:
      return ["receipt", describeReceipt(received)];
    case KIND.verdict:
      return ["verdict", { key, ...decodeVerdict(envelope) }];
    case KIND.trace:
      return ["trace", { key, ...decodeClaim(envelope) }];
    case KIND.succession: {
      const { role, successor, timeMs } = decodeSuccession(envelope);
      return [
        "succession",
        { key: formatKey({ role, bytes: envelope.key }), successor: formatKey({ role, bytes: successor }), timeMs },
      ];
    }
    case KIND.proof: {
      const { trace, position, step, piece } = decodeProof(envelope);
      return [
        "proof",
        {
          position,
          step,
          piece,
          trace: describeEvidence({ envelope: expectEnvelope(trace, KIND.trace), offset: 0 })?.[1],
        },
      ];
    }
    case KIND.excerpt: {
      const {
        checkpoint: { ledger, size, root },
        first,
        single,
      } = decodeExcerpt(envelope);
      return [single ? "inclusion proof" : "export", { ledger, size, root, first }];
    }
    default:
      return undefined;
  }
}

/** Reads the holder's own value, since a Buffer has turned itself into JSON by the time it is passed. */
function hexBytes(this: Record<string, unknown>, key: string, value: unknown): unknown {
  return this[key] instanceof Uint8Array ? bytesToHex(this[key]) : value;
}

export function text(bytes: Uint8Array | null): string | null {
  return bytes && utf8Decoder().decode(bytes);
}

export function describeReceipt({ envelope, offset }: Received): object {
  const statement = decodeStatement(envelope.payload);
  const { attachment } = envelope;
  return {
    receiptId: receiptIdOf(envelope.payload),
    key: formatKey({ role: "receipts", bytes: envelope.key }),
    statement,
    transcript: attachment.length === 0 ? null : describeTranscript(openTranscript(attachment, statement, offset)),
  };
}

function describeTranscript({ inputs, output, salt }: Transcript): object {
  return {
    ...inputs,
    request: text(inputs.request),
    declared: { ...inputs.declared, system: text(inputs.declared.system) },
    settings: plainSettings(inputs.settings),
    seed: String(decodeSeed(inputs.seed)),
    output,
    salt,
  };
}

/** A row for each value that is there, under its dotted path. */
function rowsOf(content: object, prefix = ""): [string, string][] {
  return Object.entries(content).flatMap(([key, value]): [string, string][] => {
    if (value === null) return [];
    if (typeof value === "object" && !Array.isArray(value)) return rowsOf(value, `${prefix}${key}.`);
    return [[prefix + key, typeof value === "string" ? value : JSON.stringify(value)]];
  });
}
