// A completion as server-sent events, in OpenAI's chunks.

import type { Listeners } from "../audit/answer.ts";
import { type Logprob, lengthOf, logprobsField } from "../audit/response.ts";
import { escapeText } from "../contract/escape.ts";
import { choiceEvidence, type Heading, receiptField, usageField } from "../library/completion.ts";
import { type Turn, UNSIGNED_TEXT } from "../library/model.ts";
import type { HttpError } from "./errors.ts";
import type { Exchange } from "./exchange.ts";

interface Choice {
  /** Those that no chunk has carried yet, since a token may give no text. */
  logprobs: Logprob[];
  offset: number;
}

export class CompletionStream {
  readonly #exchange: Exchange;
  readonly #heading: object;
  readonly #isChat: boolean;
  readonly #hasUsage: boolean;
  readonly #choices: Choice[] = [];

  constructor(exchange: Exchange, heading: Heading, hasUsage: boolean) {
    this.#exchange = exchange;
    this.#isChat = heading.object === "chat.completion";
    this.#heading = {
      ...heading,
      ...(this.#isChat && { object: "chat.completion.chunk" }),
      ...(hasUsage && { usage: null }),
    };
    this.#hasUsage = hasUsage;
  }

  /** The answer begins only when a choice does, so a request that fails in the queue still gets its status. */
  begin(index: number): Listeners {
    if (!this.#exchange.hasStarted)
      this.#exchange.start("text/event-stream; charset=utf-8", 200, { "x-accel-buffering": "no" });
    const choice: Choice = { logprobs: [], offset: 0 };
    this.#choices[index] = choice;
    this.#send({ choices: [this.#part(index, { role: "assistant", content: "" })] });
    return {
      onLogprob: (logprob) => choice.logprobs.push(logprob),
      onText: (content) => this.#send({ choices: [this.#part(index, { content })] }),
    };
  }

  /** No choice is called finished before all are signed and stored. The last one's chunk carries the receipts. */
  finish(turns: Turn[]): void {
    const events = turns.map((turn, index): object => ({
      choices: [{ ...this.#part(index, {}), ...choiceEvidence(turn) }],
      ...(index === turns.length - 1 && { receipt: receiptField(turns) }),
    }));
    if (this.#hasUsage) events.push({ choices: [], usage: usageField(turns) });
    this.#exchange.end(`${events.map((event) => format({ ...this.#heading, ...event })).join("")}data: [DONE]\n\n`);
  }

  fail(error: HttpError): void {
    error.message += UNSIGNED_TEXT;
    this.#exchange.end(format(error.body));
  }

  #part(index: number, delta: { role?: string; content?: string }): object {
    const choice = this.#choices[index];
    const waiting = choice.logprobs.splice(0);
    const logprobs = waiting.length > 0 ? logprobsField(this.#isChat, waiting, choice.offset) : null;
    choice.offset += lengthOf(waiting);
    return { index, ...(this.#isChat ? { delta } : { text: delta.content ?? "" }), logprobs, finish_reason: null };
  }

  #send(event: object): void {
    this.#exchange.write(format({ ...this.#heading, ...event }));
  }
}

/** Some readers also end a line at separators that JSON leaves bare. */
function format(event: object): string {
  return `data: ${escapeText(JSON.stringify(event))}\n\n`;
}
