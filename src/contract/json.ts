import { printParseErrorCode, visit } from "jsonc-parser";
import { TallystickError } from "./errors.ts";
import { LIMITS } from "./limits.ts";
import { checkLocal } from "./local-limits.ts";

/** A number as it was written, so that nothing is lost to a float. */
export class JsonNumber {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type Json = null | boolean | string | JsonNumber | Json[] | JsonObject;

/** A Map keeps every key in its order, which a template can print. */
export type JsonObject = Map<string, Json>;

/**
 * Parses RFC 8259 JSON, and also refuses what parsers disagree on: duplicate keys and lone surrogates.
 * `kind` chooses the local limits on its parts.
 */
export function parseJson(text: string, what: string, kind: "json" | "body" = "json"): Json {
  const [valueLimit, containerLimit] = [`${kind}Values`, `${kind}Containers`] as const;
  const root: Json[] = [];
  const open: (Json[] | JsonObject)[] = [root];
  let [key, values, containers] = ["", 0, 0];
  const [valuesIn, containersIn] = [`the values in ${what}`, `the objects and arrays in ${what}`];

  const refuse = (fault: string, line: number, column: number): never => {
    throw new TallystickError("bad-input", `${what}, line ${line + 1}, column ${column + 1}: ${fault}`);
  };
  const checkString = (value: string, line: number, column: number): void => {
    if (!value.isWellFormed()) refuse("a string holds half of a surrogate pair", line, column);
  };
  const add = (value: Json): void => {
    checkLocal(valuesIn, ++values, valueLimit);
    const parent = open[open.length - 1];
    if (Array.isArray(parent)) parent.push(value);
    else parent.set(key, value);
  };
  const begin = (container: Json[] | JsonObject, line: number, column: number): void => {
    if (open.length > LIMITS.jsonDepth) refuse(`nesting is past the limit of ${LIMITS.jsonDepth}`, line, column);
    checkLocal(containersIn, ++containers, containerLimit);
    add(container);
    open.push(container);
  };

  visit(
    text,
    {
      onObjectBegin: (_offset, _length, line, column) => begin(new Map(), line, column),
      onArrayBegin: (_offset, _length, line, column) => begin([], line, column),
      onObjectEnd: () => void open.pop(),
      onArrayEnd: () => void open.pop(),
      onObjectProperty(name, _offset, _length, line, column) {
        checkString(name, line, column);
        if ((open.at(-1) as JsonObject).has(name)) refuse(`duplicate key ${JSON.stringify(name)}`, line, column);
        key = name;
      },
      onLiteralValue(value, offset, length, line, column) {
        if (typeof value === "string") checkString(value, line, column);
        add(typeof value === "number" ? new JsonNumber(text.slice(offset, offset + length)) : value);
      },
      onError(code, offset, _length, line, column) {
        const fault = printParseErrorCode(code).replace(/(?<=.)[A-Z]/g, " $&");
        refuse(`not valid JSON (${fault.toLowerCase()})${likelyCause(text, offset)}`, line, column);
      },
    },
    { disallowComments: true },
  );
  return root[0];
}

/** For the slips of people who write JSON by hand, or copy it. */
function likelyCause(text: string, offset: number): string {
  const [before, rest] = [text.slice(0, offset).trimEnd(), text.slice(offset, offset + 9)];
  if (before === "" && rest === "") return "; it is empty";
  if (before.endsWith(",") && /^[\]}]/.test(rest)) return `; remove the comma before ${rest[0]}`;
  if (rest.startsWith("```")) return "; remove the Markdown fence around it";
  if (/^['“”]/.test(rest)) return '; strings go between plain double quotes (")';
  const [word] = /^(NaN|-?Infinity|True|False|None)/.exec(rest) ?? [];
  return word ? `; JSON has no ${word}` : "";
}

export function stringifyJson(value: Json): string {
  if (value instanceof JsonNumber) return value.text;
  if (Array.isArray(value)) return `[${value.map(stringifyJson).join(",")}]`;
  if (!(value instanceof Map)) return JSON.stringify(value);
  return `{${[...value].map(([key, item]) => `${JSON.stringify(key)}:${stringifyJson(item)}`).join(",")}}`;
}

/** For plain data. A BigInt keeps all its digits, and a member that is undefined is left out. */
export function toJson(value: unknown): Json {
  if (typeof value === "number" || typeof value === "bigint") return new JsonNumber(String(value));
  if (Array.isArray(value)) return value.map(toJson);
  if (typeof value !== "object" || value === null) return (value ?? null) as Json;
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return new Map(members.map(([key, member]) => [key, toJson(member)]));
}
