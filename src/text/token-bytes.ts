import { TallystickError } from "../contract/errors.ts";
import { toUtf8 } from "./utf8.ts";

/** A `decoder` of tokenizer.json, as the tokenizer writes it back. */
export type DecoderSettings =
  | { type: "Sequence"; decoders: DecoderSettings[] }
  | { type: "Replace"; pattern: { String?: string }; content: string }
  | { type: "Metaspace"; replacement: string }
  | { type: "Strip"; content: string; stop: number }
  | { type: "ByteLevel" | "ByteFallback" | "Fuse" };

/** The sequences of steps under which a token's bytes do not depend on its neighbours. */
const SUPPORTED = /^(ByteLevel,|(Replace,|Metaspace,)*(ByteFallback,)?(Fuse,(Strip,)?)?)$/;

/** Gives the function from an entry of the vocabulary to its bytes. */
export function entryDecoder(decoder: DecoderSettings | null): (entry: string) => Uint8Array {
  const steps = decoder === null ? [] : flatten(decoder);
  const names = steps.map(nameOf);
  if (names.length === 0 || !SUPPORTED.test(`${names.join(",")},`)) {
    throw new TallystickError("bad-model", `the tokenizer's decoder is not supported: ${names.join(", ") || "none"}`);
  }
  if (names.includes("ByteLevel")) return byteLevelBytes;
  return (entry) => {
    const text = steps.reduce(replace, entry);
    const isByte = names.includes("ByteFallback") && /^<0x[0-9A-Fa-f]{2}>$/.test(text);
    return isByte ? Uint8Array.of(Number(text.slice(1, -1))) : toUtf8(text, "a token");
  };
}

function flatten(decoder: DecoderSettings): DecoderSettings[] {
  return decoder.type === "Sequence" ? decoder.decoders.flatMap(flatten) : [decoder];
}

/** A Strip may only drop the space before a whole text. It is never applied, since an output continues its prompt. */
function nameOf(step: DecoderSettings): string {
  if (step.type === "Replace" && !step.pattern.String) return "Replace by a regex or an empty pattern";
  if (step.type === "Strip" && (step.content !== " " || step.stop > 0)) return "Strip of more than leading spaces";
  return step.type;
}

function replace(text: string, step: DecoderSettings): string {
  if (step.type === "Metaspace") return text.split(step.replacement).join(" ");
  if (step.type === "Replace") return text.split(step.pattern.String as string).join(step.content);
  return text;
}

/** A byte that prints in Latin-1 stands for itself; the other 68 take the code points from U+0100, in order. */
function byteLevelAlphabet(): Map<string, number> {
  const alphabet = new Map<string, number>();
  let spare = 0x100;
  for (let byte = 0; byte < 256; byte++) {
    const prints = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte !== 0xad);
    alphabet.set(String.fromCharCode(prints ? byte : spare++), byte);
  }
  return alphabet;
}

const BYTE_LEVEL_ALPHABET = byteLevelAlphabet();

function byteLevelBytes(entry: string): Uint8Array {
  const bytes = Array.from(entry, (character) => BYTE_LEVEL_ALPHABET.get(character));
  return bytes.every((byte) => byte !== undefined) ? Uint8Array.from(bytes) : toUtf8(entry, "a token");
}
