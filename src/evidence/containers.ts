// The ways in which evidence travels: as bytes, as base64, or inside a saved API response.
import { fromBase64any, toBase64 } from "@exodus/bytes/base64.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { decodeFile, peekFile } from "../contract/decode.ts";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { parseJson } from "../contract/json.ts";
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
/** Text is read whole. This holds the largest receipt, and fits in a JavaScript string. */
const TEXT_BYTES = 400 * 2 ** 20;

export function startsAsBase64(text: string): boolean {
  return STARTS_AS_BASE64.test(text);
}

/** Each envelope in an input, or why the rest of a file or of a piece of base64 cannot be read. */
export async function* findEvidence(input: Chunks, what: string): AsyncGenerator<Received | Refusal> {
  const source = (async function* () {
    yield* input;
  })();
  try {
    const head = await take(source, HEAD_BYTES);
    if (head.length === 0) throw new NotEvidence(`${what} is empty`);
    if (startsWithMagic(head)) return yield* receive(prepend(head, source));
    const start = peekFile(head);
    const isResponse = /^\s*\{/.test(start);
    if (!isResponse && !startsAsBase64(start)) {
      const cause = "if it was one, it has probably been saved as text, which changes bytes and line ends";
      throw new NotEvidence(`${what} is not a receipt: its magic bytes are wrong; ${cause}`);
    }
    const bytes = await take(prepend(head, source), TEXT_BYTES + 1);
    checkLimit(`the bytes of text in ${what}`, bytes.length, TEXT_BYTES, "local-limit");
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

/** Whole chunks, until there are enough bytes or no more. The source stays open. */
async function take(source: AsyncIterator<Uint8Array>, enough: number): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  for (let length = 0; length < enough; ) {
    const { done, value } = await source.next();
    if (done) break;
    chunks.push(value);
    length += value.length;
  }
  return concatBytes(...chunks);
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
  // In one JSON value, no object can follow another without a comma.
  const texts = whole.split(/(?<=\})[ \t]*[\r\n]\s*(?=\{)/);
  for (const [at, text] of texts.entries()) {
    const name = texts.length > 1 ? `${what}, response ${at + 1}` : what;
    const json = parseJson(text, name);
    const receipt = json instanceof Map ? json.get("receipt") : undefined;
    if (typeof receipt === "string" && startsAsBase64(receipt)) yield { text, receipt };
    else if (texts.length === 1) throw noReceipt();
    else if (!(json instanceof Map && json.has("error") && !json.has("choices")))
      throw new TallystickError("bad-input", `${name} has no receipt`);
  }
}

/** A line that starts with the magic starts a piece; any other goes on with the last. */
function decodeBase64(text: string, what: string): Uint8Array[] {
  const pieces: string[][] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const stray = /[^\w+/=\s"'-]/u.exec(line);
    if (stray) {
      const place = `${what}, line ${index + 1}, column ${stray.index + 1}`;
      throw new TallystickError("bad-input", `${place}: ${JSON.stringify(stray[0])} cannot be in base64`);
    }
    if (pieces.length === 0 || startsAsBase64(line)) pieces.push([]);
    pieces[pieces.length - 1].push(line.replace(/[\s"']/g, ""));
  }
  try {
    return pieces.map((lines) => fromBase64any(lines.join("")));
  } catch {
    throw new TallystickError("bad-input", `${what} is not whole base64: characters are missing or out of place`);
  }
}
