import { bytesToHex } from "@noble/hashes/utils.js";
import { plainSettings } from "../audit/verify/inputs.ts";
import { TallystickError } from "../contract/errors.ts";
import { findReceipts, type Received } from "../evidence/containers.ts";
import { formatKey } from "../evidence/keys.ts";
import { Refuted, Undecided } from "../evidence/refusal.ts";
import { decodeStatement, receiptIdOf } from "../evidence/statement.ts";
import { decodeSeed, openTranscript, type Transcript } from "../evidence/transcript.ts";
import { statOf } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { findInputs } from "../host/inputs.ts";
import { openModelFile } from "../host/shelf.ts";
import { utf8Decoder } from "../text/utf8.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, print, printJson, table } from "./terminal.ts";

export async function inspect(path: string, options: CommonOptions): Promise<Exit> {
  const show = (kind: string, content: object): void => {
    const plain = JSON.parse(JSON.stringify(content, hexBytes));
    if (options.json) printJson({ kind, verified: false, ...plain });
    else print(`A ${kind}, NOT VERIFIED: this is only what it says.\n${table(rowsOf(plain))}`);
  };
  if ((await statOf(path))?.isDirectory()) throw new TallystickError("bad-input", `${path} is a folder, not a file`);
  const [input] = await findInputs(path, defaultHome());
  if (input.kind === "unusable") throw new TallystickError("bad-input", input.message);
  if (input.kind === "model") show("model", await describeModel(path, options));
  if (input.kind !== "data") return EXIT.done;
  try {
    for await (const item of findReceipts(input.read(), input.path)) {
      if (item instanceof Error) throw item;
      show("receipt", describeReceipt(item));
    }
  } catch (error) {
    // Only `verify` gives findings.
    const isRefusal = error instanceof Refuted || error instanceof Undecided;
    throw isRefusal ? new TallystickError("bad-input", `cannot show ${input.path}: ${error.message}`) : error;
  }
  return EXIT.done;
}

/** Reads the holder's own value, since a Buffer has turned itself into JSON by the time it is passed. */
function hexBytes(this: Record<string, unknown>, key: string, value: unknown): unknown {
  return this[key] instanceof Uint8Array ? bytesToHex(this[key]) : value;
}

function text(bytes: Uint8Array | null): string | null {
  return bytes && utf8Decoder().decode(bytes);
}

function describeReceipt({ envelope, offset }: Received): object {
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

async function describeModel(path: string, { json }: CommonOptions): Promise<object> {
  const { label, manifest, vocabulary } = await openModelFile(path);
  const { plan, tensors } = manifest;
  return {
    modelId: label.id,
    origin: label.origin,
    vocabulary,
    ...manifest,
    template: text(manifest.template),
    specialTokens: Object.fromEntries(
      Object.entries(manifest.specialTokens).map(([name, token]) => [name, text(token)]),
    ),
    ...(!json && { plan: `${plan.length} steps`, tensors: `${tensors.length}; --json lists them and the steps` }),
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
