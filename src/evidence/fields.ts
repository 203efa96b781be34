import { checkLimit, TallystickError } from "../contract/errors.ts";
import { type Json, JsonNumber, type JsonObject, stringifyJson } from "../contract/json.ts";
import { parseDecimal } from "../contract/sampling.ts";

/** A part of a JSON document, with the name that its user knows it by. Each reader refuses it by that name. */
export class Field {
  readonly value: Json;
  readonly name: string;

  constructor(value: Json | undefined, name: string) {
    this.value = value ?? null;
    this.name = name;
  }

  /** A null counts as absent. */
  get present(): Field | undefined {
    return this.value === null ? undefined : this;
  }

  refuse(allowed: string): never {
    const text = stringifyJson(this.value);
    const shown = text.length > 60 ? `${text.slice(0, 60).toWellFormed()}...` : text;
    throw new TallystickError("bad-input", `${this.name} must be ${allowed}, not ${shown}`, { field: this.name });
  }

  string(minBytes = 0, maxBytes = Number.POSITIVE_INFINITY): string {
    if (typeof this.value !== "string") return this.refuse("a string");
    if (this.value.length < minBytes) this.refuse(`text of ${minBytes} to ${maxBytes} bytes`);
    if (3 * this.value.length > maxBytes) {
      checkLimit(`the bytes in ${this.name}`, new TextEncoder().encode(this.value).length, maxBytes);
    }
    return this.value;
  }

  boolean(): boolean {
    return typeof this.value === "boolean" ? this.value : this.refuse("true or false");
  }

  /** In units of 1 / `unit`. With a unit of 1 it must be whole. */
  bigint(min: bigint, max: bigint, unit = 1): bigint {
    const number = this.value instanceof JsonNumber ? parseDecimal(this.value.text, unit) : undefined;
    if (number !== undefined && number >= min && number <= max) return number;
    const range =
      unit === 1 ? `whole number from ${min} to ${max}` : `number from ${Number(min) / unit} to ${Number(max) / unit}`;
    return this.refuse(`a ${range}`);
  }

  number(min: number, max: number, unit = 1): number {
    return Number(this.bigint(BigInt(min), BigInt(max), unit));
  }

  items(maxItems: number): Field[] {
    if (!Array.isArray(this.value)) return this.refuse("an array");
    checkLimit(`the items in ${this.name}`, this.value.length, maxItems);
    return this.value.map((item, index) => new Field(item, `${this.name}[${index}]`));
  }

  object(): JsonObject {
    return this.value instanceof Map ? this.value : this.refuse("an object");
  }

  member(key: string): Field {
    return new Field(this.object().get(key), `${this.name}.${key}`);
  }
}
