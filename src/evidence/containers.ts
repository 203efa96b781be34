// The ways in which evidence travels: as bytes, as base64, or inside a saved API response.

import { fromBase64any, toBase64 } from "@exodus/bytes/base64.js";
import { checkTextBytes, decodeFile, LINE_END, peekFile, splitText, type TextLimit } from "../contract/decode.ts";
import { joinBytes } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { parseJson } from "../contract/json.ts";
import { LOCAL_LIMITS } from "../contract/local-limits.ts";
import { type Chunks, type Envelope, KIND, MAGIC, readEnvelopes, startsWithMagic } from "./envelope.ts";
import { isRefusal, type Refusal, Refuted } from "./refusal.ts";

export interface Received {
  envelope: Envelope;
  /** Where it begins in its file, or in its piece of base64 once decoded. */
  offset: number;
  /** The saved response that it came in. */
  response?: string;
}

/** The input is of another kind altogether, as opposed to a damaged receipt. */
export class NotEvidence extends TallystickError {
  constructor(message: string) {
    super("bad-input", message);
  }
}

const BASE64_MAGIC = toBase64(MAGIC.subarray(0, 6));
const STARTS_AS_BASE64 = new RegExp(`^\\s*["']?${BASE64_MAGIC}`);
const HEAD_BYTES = 1024;
/** A line that starts with the magic starts a piece; any other goes on with the last. */
const NEXT_PIECE = new RegExp(`[\\r\\n](?=[^\\S\\r\\n]*["']?${BASE64_MAGIC})`, "g");
/** In one JSON value, no object can follow another without a comma. */
const NEXT_RESPONSE = /(?<=\})[ \t]*[\r\n]\s*(?=\{)/g;
const RUN_CHARACTERS = 2 ** 16;

export function startsAsBase64(text: string): boolean {
  return STARTS_AS_BASE64.test(text);
}

/** Each envelope in an input, or why the rest of a file or of a piece of base64 cannot be read. */
export async function* findEvidence(input: Chunks, what: string): AsyncGenerator<Received | Refusal> {
  const source = (async function* () {
    yield* input;
  })();
  try {
    const head = joinBytes(await take(source, HEAD_BYTES));
    if (head.length === 0) throw new NotEvidence(`${what} is empty`);
    if (startsWithMagic(head)) return yield* receive(prepend(head, source));
    const start = peekFile(head);
    const isResponse = /^\s*\{/.test(start);
    if (!isResponse && !startsAsBase64(start)) {
      const cause = "if it was one, it has probably been saved as text, which changes bytes and line ends";
      throw new NotEvidence(`${what} is not a receipt: its magic bytes are wrong; ${cause}`);
    }
    const bytes = await readWhole(prepend(head, source), what, "textBytes");
    if (!isResponse) {
      for (const piece of decodeBase64(decodeFile(bytes, what), what)) yield* receive([piece]);
      return;
    }
    for (const { text, receipt } of readResponses(bytes, what)) {
      let isAnswered = false;
      for (const piece of decodeBase64(receipt, what)) {
        for await (const item of receive([piece], text)) {
          isAnswered ||= isRefusal(item) || item.envelope.kind === KIND.receipt;
          yield item;
        }
      }
      // Other evidence would leave the response's text unchecked.
      if (!isAnswered)
        yield new Refuted("not-this-response", "file", "the response's field for its receipt holds none");
    }
  } finally {
    await source.return();
  }
}

/** It stops reading once it is past the limit, since a pipe may have no end. */
export async function readWhole(
  source: AsyncIterator<Uint8Array>,
  what: string,
  limit: TextLimit,
): Promise<Uint8Array> {
  const chunks = await take(source, LOCAL_LIMITS[limit] + 1);
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  checkTextBytes(what, length, limit);
  return joinBytes(chunks);
}

/** Whole chunks, until there are enough bytes or no more. The source stays open. */
async function take(source: AsyncIterator<Uint8Array>, enough: number): Promise<Uint8Array[]> {
  const chunks: Uint8Array[] = [];
  for (let length = 0; length < enough; ) {
    const { done, value } = await source.next();
    if (done) break;
    chunks.push(value);
    length += value.length;
  }
  return chunks;
}

async function* prepend(head: Uint8Array, rest: Chunks): AsyncGenerator<Uint8Array> {
  yield head;
  yield* rest;
}

async function* receive(chunks: Chunks, response?: string): AsyncGenerator<Received | Refusal> {
  try {
    for await (const { offset, ...envelope } of readEnvelopes(chunks)) yield { envelope, offset, response };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    yield error;
  }
}

/** One saved response, or one on each line, as `batch` writes them. A line that only reports an error has no receipt. */
function* readResponses(bytes: Uint8Array, what: string): Generator<{ text: string; receipt: string }> {
  const noReceipt = (): Error => new NotEvidence(`${what} is not a receipt, nor a saved response with one in it`);
  if (!peekFile(bytes).includes(BASE64_MAGIC)) throw noReceipt();
  const whole = decodeFile(bytes, what);
  const isSeveral = whole.search(NEXT_RESPONSE) >= 0;
  let count = 0;
  for (const text of splitText(whole, NEXT_RESPONSE)) {
    const name = isSeveral ? `${what}, response ${++count}` : what;
    const json = parseJson(text, name);
    const receipt = json instanceof Map ? json.get("receipt") : undefined;
    if (typeof receipt === "string" && startsAsBase64(receipt)) yield { text, receipt };
    else if (!isSeveral) throw noReceipt();
    else if (!(json instanceof Map && json.has("error") && !json.has("choices")))
      throw new TallystickError("bad-input", `${name} has no receipt`);
  }
}

function* decodeBase64(text: string, what: string): Generator<Uint8Array> {
  const stray = /[^\w+/=\s"'-]/u.exec(text);
  if (stray) {
    let [line, column] = [0, 0];
    for (const { length } of splitText(text.slice(0, stray.index), LINE_END)) [line, column] = [line + 1, length + 1];
    const place = `${what}, line ${line}, column ${column}`;
    throw new TallystickError("bad-input", `${place}: ${JSON.stringify(stray[0])} cannot be in base64`);
  }
  for (const piece of splitText(text, NEXT_PIECE)) yield decodePiece(piece, what);
}

function decodePiece(piece: string, what: string): Uint8Array {
  // In runs, since taking characters out of a text costs tens of bytes for each place.
  const runs: string[] = [];
  for (let start = 0; start < piece.length; start += RUN_CHARACTERS) {
    runs.push(
      piece
        .slice(start, start + RUN_CHARACTERS)
        .split(/[\s"']+/)
        .join(""),
    );
  }
  try {
    return fromBase64any(runs.join(""));
  } catch {
    throw new TallystickError("bad-input", `${what} is not whole base64: characters are missing or out of place`);
  }
}
