import { hexToBytes } from "@noble/hashes/utils.js";
import { decodeText } from "../contract/decode.ts";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { type Json, JsonNumber, type JsonObject, parseJson, stringifyJson } from "../contract/json.ts";
import { LIMITS } from "../contract/limits.ts";
import { KNOBS, type Knob, mapKnobs, ONE } from "../contract/sampling.ts";
import { Field } from "./fields.ts";

export interface Message {
  role: string;
  content: string;
  /** All that the template sees of it. */
  fields: JsonObject;
}

/** Only `raw` and `tokens` can hold control tokens. */
export type Prompt =
  | { mode: "chat"; messages: Message[]; templateArguments: JsonObject }
  | { mode: "raw"; text: string }
  | { mode: "tokens"; tokens: number[] };

/** A request in the shape of OpenAI's chat or text completions, checked as far as that needs no model. */
export interface Request {
  prompt: Prompt;
  knobs: Record<Knob, number | undefined>;
  logitBias: [number, number][];
  stop: string[];
  ignoreEos: boolean;
  maxTokens?: number;
  seed?: bigint;
  choices: number;
  /** If log-probabilities are wanted, for how many of the best tokens besides. */
  topLogprobs?: number;
  nonce?: string;
  parent?: Uint8Array;
}

const ROLES = ["system", "developer", "user", "assistant"];
/** These cannot change a token. */
const IGNORED_FIELDS = [
  "model",
  "stream",
  "stream_options",
  "user",
  "metadata",
  "store",
  "service_tier",
  "safety_identifier",
  "prompt_cache_key",
  "prompt_cache_options",
  "prompt_cache_retention",
  "parallel_tool_calls",
];
/** Clients send these unasked. Each may hold only the JSON that asks for nothing. */
const IDLE_FIELDS = new Map(
  Object.entries({
    echo: ["false"],
    best_of: ["1"],
    suffix: ['""'],
    tools: ["[]"],
    tool_choice: ['"none"', '"auto"'],
    functions: ["[]"],
    function_call: ['"none"', '"auto"'],
    response_format: ['{"type":"text"}'],
    modalities: ['["text"]'],
  }),
);
const IDLE_IN_MESSAGE = new Map(Object.entries({ tool_calls: ["[]"], annotations: ["[]"] }));
const MAX_CHOICES = 128;
const MAX_TOP_LOGPROBS = 20;

/** `json` saves parsing the bytes again, if the caller has. */
export function parseRequest(bytes: Uint8Array, json?: Json): Request {
  checkLimit("the bytes in the request", bytes.length, LIMITS.requestBytes);
  return readRequest(json ?? parseJson(decodeText(bytes, "the request"), "the request"));
}

/** `names` has what to call a field in a message, where that is not its key. */
export function readRequest(json: Json, names: Record<string, string> = {}): Request {
  const body = new Field(json, "the request").object();
  const known = new Set(IGNORED_FIELDS);
  const field = (key: string): Field | undefined => {
    known.add(key);
    return new Field(body.get(key), names[key] ?? key).present;
  };
  const readLength = (key: string): number | undefined => field(key)?.number(1, LIMITS.positions);
  const [maxCompletionTokens, maxTokens] = [readLength("max_completion_tokens"), readLength("max_tokens")];
  const seed = field("seed")?.bigint(-(2n ** 63n), 2n ** 64n - 1n);

  const request: Request = {
    prompt: readPrompt(field("messages"), field("prompt"), field("chat_template_kwargs")),
    knobs: mapKnobs((knob) => field(KNOBS[knob].field)?.number(KNOBS[knob].min, KNOBS[knob].max, KNOBS[knob].unit)),
    logitBias: readLogitBias(field("logit_bias")),
    stop: readStop(field("stop")),
    ignoreEos: field("ignore_eos")?.boolean() ?? false,
    maxTokens: maxCompletionTokens ?? maxTokens,
    seed: seed === undefined ? seed : BigInt.asUintN(64, seed),
    choices: field("n")?.number(1, MAX_CHOICES) ?? 1,
    topLogprobs: readLogprobs(field("messages"), field("logprobs"), field("top_logprobs")),
    nonce: field("nonce")?.string(0, LIMITS.nonceBytes),
    parent: readParent(field("parent")),
  };
  refuseOthers(body, known, IDLE_FIELDS, "the request");
  if (request.parent && request.prompt.mode !== "chat") refuse("only a request with messages can name a parent");
  return request;
}

function refuse(fault: string): never {
  throw new TallystickError("bad-input", fault);
}

/** An unknown field may ask for another answer, so it is never passed over. */
function refuseOthers(object: JsonObject, known: Set<string>, idle: Map<string, string[]>, what: string): void {
  for (const [key, value] of object) {
    if (value === null || known.has(key) || idle.get(key)?.includes(stringifyJson(value))) continue;
    const fault = `${what} has the field ${JSON.stringify(key)}, which is not supported`;
    throw new TallystickError(
      "bad-input",
      idle.has(key) ? `${fault} unless it is ${idle.get(key)?.join(" or ")}` : fault,
      {
        field: key,
      },
    );
  }
}

function readLogprobs(messages?: Field, logprobs?: Field, top?: Field): number | undefined {
  if (messages && logprobs?.boolean()) return top?.number(0, MAX_TOP_LOGPROBS) ?? 0;
  top?.refuse("absent, unless there are messages and logprobs is true");
  return messages ? undefined : logprobs?.number(0, MAX_TOP_LOGPROBS);
}

function readPrompt(messages?: Field, prompt?: Field, templateArguments?: Field): Prompt {
  if (messages && !prompt) {
    const items = messages.items(LIMITS.messages);
    if (items.length === 0) refuse(`${messages.name} is empty: it holds no message`);
    return {
      mode: "chat",
      messages: items.map(readMessage),
      templateArguments: templateArguments?.object() ?? new Map(),
    };
  }
  if (messages || !prompt) return refuse("the request needs either messages or a prompt");
  if (templateArguments) refuse(`${templateArguments.name} needs messages`);
  const only = onlyPrompt(prompt);
  if (typeof only.value !== "string") return { mode: "tokens", tokens: readTokens(only) };
  return only.value === "" ? refuse(`${only.name} is empty`) : { mode: "raw", text: only.value };
}

/** OpenAI takes a list of prompts too, and some clients always send one. */
function onlyPrompt(prompt: Field): Field {
  const { value } = prompt;
  if (!Array.isArray(value) || !(typeof value[0] === "string" || Array.isArray(value[0]))) return prompt;
  return value.length === 1
    ? new Field(value[0], `${prompt.name}[0]`)
    : prompt.refuse("one prompt; send a request for each");
}

export function readTokens(field: Field): number[] {
  const tokens = field.items(LIMITS.positions).map((item) => item.number(0, LIMITS.vocabulary - 1));
  return tokens.length > 0 ? tokens : refuse(`${field.name} is empty: it holds no token`);
}

function readMessage(field: Field): Message {
  refuseOthers(field.object(), new Set(["role", "content", "name"]), IDLE_IN_MESSAGE, field.name);
  const role = field.member("role").string();
  if (!ROLES.includes(role)) field.member("role").refuse(`one of ${ROLES.join(", ")}`);
  const message = plainMessage(role, readContent(field.member("content")));
  const name = field.member("name").present?.string();
  if (name !== undefined) message.fields.set("name", name);
  return message;
}

export function plainMessage(role: string, content: string): Message {
  return { role, content, fields: new Map(Object.entries({ role, content })) };
}

function readContent(field: Field): string {
  if (!Array.isArray(field.value)) return field.string();
  const readPart = (part: Field): string =>
    part.member("type").value === "text" ? part.member("text").string() : part.member("type").refuse('"text"');
  return field.items(LIMITS.messages).map(readPart).join("");
}

function readLogitBias(field?: Field): [number, number][] {
  if (!field) return [];
  const readEntry = (key: string): [number, number] => [
    new Field(/^\d+$/.test(key) ? new JsonNumber(key) : key, `a key of ${field.name}`).number(0, LIMITS.vocabulary - 1),
    field.member(key).number(-100 * ONE, 100 * ONE, ONE),
  ];
  return [...field.object().keys()].map(readEntry).sort(([a], [b]) => a - b);
}

function readStop(field?: Field): string[] {
  if (!field) return [];
  const items = Array.isArray(field.value) ? field.items(LIMITS.stopStrings) : [field];
  return items.map((item) => item.string(1, LIMITS.stopStringBytes));
}

function readParent(field?: Field): Uint8Array | undefined {
  if (!field) return undefined;
  return /^[0-9a-f]{64}$/.test(field.string())
    ? hexToBytes(field.string())
    : field.refuse("a receipt id of 64 hex digits");
}
