import { TallystickError } from "../contract/errors.ts";
import { toUtf8, utf8Decoder } from "./utf8.ts";

/** Knuth-Morris-Pratt, so that the search for a stop string is linear in the bytes seen. */
class StopMatcher {
  /** The length of the longest start of the stop string that the bytes so far end with. */
  matched = 0;
  readonly #bytes: Uint8Array;
  /** For each matched length, the next shorter one that also holds. */
  readonly #fallback = [0, 0];

  constructor(stopString: string) {
    if (stopString === "") throw new TallystickError("bad-input", "a stop string is empty");
    this.#bytes = toUtf8(stopString, "a stop string");
    for (const byte of this.#bytes.subarray(1)) {
      this.push(byte);
      this.#fallback.push(this.matched);
    }
    this.matched = 0;
  }

  get complete(): boolean {
    return this.matched === this.#bytes.length;
  }

  push(byte: number): void {
    while (this.matched > 0 && this.#bytes[this.matched] !== byte) this.matched = this.#fallback[this.matched];
    if (this.#bytes[this.matched] === byte) this.matched++;
  }
}

/** Turns a turn's tokens into its certified text: all that `push` and then `finish` return, joined. */
export class StreamDecoder {
  readonly #tokenBytes: (token: number) => Uint8Array;
  readonly #matchers: StopMatcher[];
  readonly #utf8 = utf8Decoder();
  /** Bytes that may yet turn out to start a stop string. */
  readonly #held: number[] = [];
  #stopped = false;

  constructor(tokenBytes: (token: number) => Uint8Array, stopStrings: string[]) {
    this.#tokenBytes = tokenBytes;
    this.#matchers = stopStrings.map((stopString) => new StopMatcher(stopString));
  }

  /** A stop string has been completed. The text ends before it, and later tokens add nothing. */
  get stopped(): boolean {
    return this.#stopped;
  }

  /** Returns the text that no later token can change. */
  push(token: number): string {
    if (this.#stopped) return "";
    for (const byte of this.#tokenBytes(token)) {
      this.#held.push(byte);
      for (const matcher of this.#matchers) matcher.push(byte);
      if (this.#matchers.some((matcher) => matcher.complete)) return this.#stop();
    }
    const safe = this.#held.splice(0, this.#held.length - longestMatch(this.#matchers));
    return this.#utf8.decode(Uint8Array.from(safe), { stream: true });
  }

  /** Returns the rest, once the last token is in. */
  finish(): string {
    return this.#utf8.decode(Uint8Array.from(this.#held.splice(0)));
  }

  #stop(): string {
    this.#stopped = true;
    this.#held.length -= longestMatch(this.#matchers.filter((matcher) => matcher.complete));
    return this.finish();
  }
}

function longestMatch(matchers: StopMatcher[]): number {
  return matchers.reduce((longest, matcher) => Math.max(longest, matcher.matched), 0);
}
