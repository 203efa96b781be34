import * as v from "valibot";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { KNOBS, type Knob, type Knobs, mapKnobs, parseDecimal } from "../contract/sampling.ts";
import { conform, integer } from "../contract/schema.ts";
import { type Checkpoint, describeFile, missingFile, readSettings, readTextFile, type Settings } from "./checkpoint.ts";
import type { Manifest } from "./manifest.ts";

/** What a checkpoint says about text and turns. It is the same for every family. */
export interface Conversation extends Pick<Manifest, "template" | "specialTokens" | "stopTokens" | "defaults"> {
  tokenizer: Uint8Array;
}

const SPECIAL_TOKENS = ["bos", "cls", "eos", "mask", "pad", "sep", "unk"].map((name) => `${name}_token`);

/** A file that may be absent. */
interface Source {
  settings: Settings;
  what: string;
}

const utf8 = new TextEncoder();

export async function readConversation(checkpoint: Checkpoint, config: Settings): Promise<Conversation> {
  const optional = async (file: string): Promise<Source> => ({
    settings: (await readSettings(checkpoint, file)) ?? {},
    what: describeFile(checkpoint, file),
  });
  const tokenizer = await readTokenizer(checkpoint);
  const tokenizerConfig = await optional("tokenizer_config.json");
  const generation = await optional("generation_config.json");
  return {
    tokenizer,
    template: await readTemplate(checkpoint, [tokenizerConfig, await optional("chat_template.json")]),
    specialTokens: specialTokens([tokenizerConfig, await optional("special_tokens_map.json")]),
    stopTokens: stopTokens([generation, { settings: config, what: describeFile(checkpoint, "config.json") }]),
    defaults: defaults(generation),
  };
}

/** The key's value in the first source where it is neither absent nor null. */
function first<Schema extends v.GenericSchema>(
  sources: Source[],
  key: string,
  schema: Schema,
): v.InferOutput<Schema> | undefined {
  const source = sources.find(({ settings }) => settings[key] !== undefined && settings[key] !== null);
  return source && conform(schema, source.settings[key], `${key} in ${source.what}`, "bad-model");
}

async function readTokenizer(checkpoint: Checkpoint): Promise<Uint8Array> {
  const settings = await readSettings(checkpoint, "tokenizer.json");
  if (!settings) throw missingFile(checkpoint, "tokenizer.json");
  const what = describeFile(checkpoint, "tokenizer.json");
  conform(v.object({ model: v.object({ vocab: v.unknown() }) }), settings, what, "bad-model");
  return utf8.encode(canonicalJson(settings));
}

/** RFC 8785, so that reformatting a file keeps the model id. */
function canonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const member = (key: string): string => `${JSON.stringify(key)}:${canonicalJson((value as Settings)[key])}`;
  return `{${Object.keys(value).sort().map(member).join(",")}}`;
}

const templatesSchema = v.union([v.string(), v.array(v.object({ name: v.string(), template: v.string() }))]);

async function readTemplate(checkpoint: Checkpoint, sources: Source[]): Promise<Uint8Array | null> {
  const found =
    (await readTextFile(checkpoint, "chat_template.jinja")) ?? first(sources, "chat_template", templatesSchema);
  const text = Array.isArray(found) ? found.find(({ name }) => name === "default")?.template : found;
  if (!text) return null;
  // Jinja reads every kind of line end as a line feed, so this changes no prompt.
  const template = utf8.encode(text.replace(/\r\n?/g, "\n"));
  checkLimit(`the bytes in the chat template of ${checkpoint.name}`, template.length, LIMITS.templateBytes);
  return template;
}

const tokenSchema = v.union([v.string(), v.object({ content: v.string() })]);

function specialTokens(sources: Source[]): Record<string, Uint8Array> {
  const tokens: Record<string, Uint8Array> = {};
  for (const name of SPECIAL_TOKENS) {
    const token = first(sources, name, tokenSchema);
    if (token !== undefined) tokens[name] = utf8.encode(typeof token === "string" ? token : token.content);
  }
  return tokens;
}

function stopTokens(sources: Source[]): number[] {
  const token = integer(0, LIMITS.vocabulary - 1);
  const tokens = [first(sources, "eos_token_id", v.union([token, v.array(token)])) ?? []].flat();
  return [...new Set(tokens)].sort((a, b) => a - b);
}

function defaults(generation: Source): Knobs {
  const knobs = mapKnobs((knob) => defaultOf(knob, generation));
  return first([generation], "do_sample", v.boolean()) ? knobs : { ...knobs, temperature: 0 };
}

function defaultOf(knob: Knob, generation: Source): number {
  const { field, unit, min, max, neutral } = KNOBS[knob];
  const number = first([generation], field, v.number());
  // Files written for vLLM switch top-k off with -1.
  if (number === undefined || (knob === "topK" && number === -1)) return neutral;
  const value = parseDecimal(String(number), unit);
  if (value !== undefined && value >= min && value <= max) return Number(value);
  const range = `${unit === 1 ? "a whole number" : "a number"} from ${min / unit} to ${max / unit}`;
  throw new TallystickError("bad-model", `${field} in ${generation.what} is ${number}, and must be ${range}`);
}
