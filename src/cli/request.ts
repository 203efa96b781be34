// Builds, from the flags of `run`, the same request as an API client would send.
import { utf8ToBytes } from "@noble/hashes/utils.js";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { type Json, JsonNumber, type JsonObject, parseJson, stringifyJson } from "../contract/json.ts";
import { LIMITS } from "../contract/limits.ts";
import { KNOBS, type Knob } from "../contract/sampling.ts";
import { Field } from "../evidence/fields.ts";
import { plainMessage, readRequest, readTokens } from "../evidence/request.ts";
import { nameOfInput, readInput, readJsonInput } from "./common.ts";

export interface RequestFlags extends Partial<Record<Knob | "maxTokens" | "seed", string>> {
  messages?: string;
  tokens?: string;
  raw?: boolean;
  system?: string;
  templateArgs?: string;
  stop?: string[];
  ignoreEos?: boolean;
  nonce?: string;
}

const NUMBER_FIELDS = {
  ...Object.fromEntries(Object.entries(KNOBS).map(([knob, { field }]) => [knob, field])),
  maxTokens: "max_tokens",
  seed: "seed",
};

/** Checks all that it can without the model, and names flags and files in its messages. */
export async function buildRequest(argument: string | undefined, flags: RequestFlags): Promise<Uint8Array> {
  checkArguments(argument, flags);
  // A wrong flag is reported before standard input is waited for.
  const settings = checkedSettings(flags);
  const [key, prompt, name] = await promptOf(argument, flags);
  if (flags.tokens !== undefined) readTokens(new Field(prompt, name));
  readRequest(new Map([[key, prompt]]), { [key]: name });
  const system = flags.system === undefined ? [] : [plainMessage("system", flags.system).fields];
  const whole = key === "messages" ? [...system, ...(prompt as Json[])] : prompt;
  const bytes = utf8ToBytes(stringifyJson(new Map([[key, whole], ...settings])));
  checkLimit("the bytes in the request", bytes.length, LIMITS.requestBytes);
  return bytes;
}

/** The fields of a request that the flags stand for. */
export function checkedSettings(flags: RequestFlags): JsonObject {
  const settings = settingsOf(flags);
  const names = Object.fromEntries([...settings.keys()].map((key) => [key, `--${key.replaceAll("_", "-")}`]));
  const standIn = [plainMessage("user", "").fields];
  readRequest(new Map([["messages", standIn], ...settings]), { ...names, chat_template_kwargs: "--template-args" });
  return settings;
}

function refuse(fault: string): never {
  throw new TallystickError("bad-input", fault);
}

function checkArguments(argument: string | undefined, flags: RequestFlags): void {
  const sources = Object.entries({ "a prompt": argument, "--messages": flags.messages, "--tokens": flags.tokens })
    .filter(([, value]) => value !== undefined)
    .map(([name]) => name);
  if (sources.length > 1) refuse(`give one source of the prompt, not ${sources.join(" and ")}`);
  if (sources.length === 0 && process.stdin.isTTY) {
    refuse("give a prompt: as an argument, on standard input, or with --messages or --tokens");
  }
  if (flags.raw && flags.messages !== undefined) refuse("--raw skips the chat template, which --messages needs");
  const forTemplate = { "--system": flags.system, "--template-args": flags.templateArgs };
  for (const [name, text] of Object.entries(forTemplate)) {
    if (text === undefined || !(flags.raw || flags.tokens !== undefined)) continue;
    refuse(`${flags.raw ? "--raw" : "--tokens"} skips the chat template, which ${name} needs`);
  }
  // Node has already replaced an argument's invalid bytes, so this is the only sign of them.
  const texts = { "the prompt": argument, ...forTemplate, "--stop": flags.stop, "--nonce": flags.nonce };
  for (const [name, text] of Object.entries(texts)) {
    if (!`${text}`.includes("\uFFFD")) continue;
    refuse(`${name} is not valid UTF-8, or holds U+FFFD, which only standard input and --messages can carry`);
  }
}

function settingsOf(flags: RequestFlags): JsonObject {
  const settings: JsonObject = new Map();
  for (const [flag, field] of Object.entries(NUMBER_FIELDS)) {
    const text = flags[flag as Knob];
    // People type .5 and 007, which JSON does not allow.
    if (text !== undefined)
      settings.set(field, new JsonNumber(text.replace(/^(-?)(?=\.\d)/, "$10").replace(/^0+(?=\d+$)/, "")));
  }
  if (flags.templateArgs !== undefined)
    settings.set("chat_template_kwargs", parseJson(flags.templateArgs, "--template-args"));
  if (flags.stop) settings.set("stop", flags.stop);
  if (flags.ignoreEos) settings.set("ignore_eos", true);
  if (flags.nonce !== undefined) settings.set("nonce", flags.nonce);
  return settings;
}

async function promptOf(argument = "-", flags: RequestFlags): Promise<[key: string, value: Json, name: string]> {
  const file = flags.messages ?? flags.tokens;
  if (file !== undefined) {
    const json = await readJsonInput(file);
    const kind = flags.messages === undefined ? "token ids" : "messages";
    if (!Array.isArray(json)) refuse(`${nameOfInput(file)} must hold a JSON array of ${kind}`);
    return [flags.messages === undefined ? "prompt" : "messages", json, nameOfInput(file)];
  }
  const text = argument === "-" ? await readInput("-", "smallFileBytes") : argument;
  if (text === "") refuse(argument === "-" ? "the prompt on standard input is empty" : "the prompt is empty");
  return flags.raw ? ["prompt", text, "the prompt"] : ["messages", [plainMessage("user", text).fields], "the prompt"];
}
