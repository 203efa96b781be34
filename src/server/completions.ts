// POST /v1/chat/completions and /v1/completions, and the list of models.

import { setMaxListeners } from "node:events";
import { bytesToHex } from "@noble/hashes/utils.js";
import { decodeText } from "../contract/decode.ts";
import { type ErrorCode, TallystickError } from "../contract/errors.ts";
import { type Json, parseJson } from "../contract/json.ts";
import { Field } from "../evidence/fields.ts";
import { handleExtension } from "../evidence/handle.ts";
import { allChoices, completionOf, headingOf, withDefaults } from "../library/completion.ts";
import type { Turn } from "../library/model.ts";
import { HttpError, toHttpError } from "./errors.ts";
import type { Call, Route, Service } from "./service.ts";
import { CompletionStream } from "./stream.ts";

const BACKEND_FAULTS: ErrorCode[] = ["backend-fault", "seal-broken"];

export const chatCompletions: Route = (service, call) => complete(service, call, "messages");
export const textCompletions: Route = (service, call) => complete(service, call, "prompt");

async function complete(service: Service, { exchange, owner }: Call, needed: "messages" | "prompt"): Promise<void> {
  const { model, gate, metrics, declared } = service;
  const body = await exchange.readBody();
  const json = parseJson(decodeText(body, "the request"), "the request", "body");
  const { isStreamed, hasUsage } = readDelivery(service, json, needed);
  const terms = { json, declared: withDefaults(declared, needed === "messages") };
  checkRoom(service, 1);
  const prepared = model.prepare(body, terms, owner);
  checkRoom(service, prepared.request.choices);

  const heading = headingOf(prepared, service.names[0], model.id);
  const stream = isStreamed ? new CompletionStream(exchange, heading, hasUsage) : undefined;
  const shared = { scope: bytesToHex(owner), extensions: handleExtension(heading.id, owner) };
  const arrivedMs = performance.now();
  const signals = new Signals(service, exchange.closed);
  const run = async (choice: number): Promise<Turn> => {
    signals.start();
    const queuedMs = performance.now() - arrivedMs;
    const turn = await model.runChoice(prepared, {
      ...shared,
      choice,
      signal: signals.running,
      ...stream?.begin(choice),
    });
    if (turn.outputTokens.length > 0) service.isFaulty = false;
    metrics.countTurn(turn, queuedMs);
    return turn;
  };
  try {
    const turns = await allChoices(prepared, (choice) => gate.pass(prepared, () => run(choice), signals.waiting));
    if (stream) stream.finish(turns);
    else exchange.sendJson(completionOf(heading, turns));
  } catch (error) {
    service.isFaulty ||= error instanceof TallystickError && BACKEND_FAULTS.includes(error.code);
    if (!stream || !exchange.hasStarted || exchange.closed.aborted) throw error;
    stream.fail(toHttpError(error, service.setup.notify));
  }
}

/** Choices that have not started give up when the client leaves, or at shutdown if none of them has. */
class Signals {
  readonly #waiting = new AbortController();
  readonly #running = new AbortController();
  readonly waiting = this.#waiting.signal;
  readonly running = this.#running.signal;
  #hasStarted = false;

  constructor({ draining, stopping }: Service, closed: AbortSignal) {
    setMaxListeners(0, this.waiting);
    const forgetDraining = onAbort(draining, () => this.#hasStarted || this.#waiting.abort(draining.reason));
    const forgetStopping = onAbort(stopping, () => this.#running.abort());
    onAbort(closed, () => {
      this.#waiting.abort(closed.reason);
      this.#running.abort();
      // Every exchange closes, and the service's signals outlive it.
      forgetDraining();
      forgetStopping();
    });
  }

  start(): void {
    this.#hasStarted = true;
  }
}

/** Calls `listener` at once if the signal has fired. Returns a function that takes it off. */
function onAbort(signal: AbortSignal, listener: () => unknown): () => void {
  if (signal.aborted) listener();
  signal.addEventListener("abort", listener);
  return () => signal.removeEventListener("abort", listener);
}

/** The fields that say how to deliver an answer. A receipt does not depend on them. */
function readDelivery(service: Service, json: Json, needed: string): { isStreamed: boolean; hasUsage: boolean } {
  const fields = new Field(json, "the request").object();
  const field = (name: string): Field | undefined => new Field(fields.get(name), name).present;
  if (!field(needed)) throw new HttpError(400, "bad-input", `this endpoint needs the field "${needed}"`, needed);
  checkName(service, field("model")?.string());
  return {
    isStreamed: field("stream")?.boolean() ?? false,
    hasUsage: field("stream_options")?.member("include_usage").present?.boolean() ?? false,
  };
}

function checkName({ names }: Service, name?: string): void {
  if (name === undefined || names.includes(name)) return;
  throw new HttpError(
    404,
    "model_not_found",
    `the model ${JSON.stringify(name.slice(0, 200))} is not served here; ${names[0]} is`,
    "model",
  );
}

function checkRoom({ gate, mostQueued }: Service, turns: number): void {
  if (gate.waiting + Math.max(0, turns - gate.room) <= mostQueued) return;
  throw new HttpError(
    429,
    "queue_full",
    `${gate.waiting} turns are waiting, and ${turns} more would pass the limit of ${mostQueued}`,
  );
}

function describeModel({ model, names }: Service): object {
  const { origin, manifest } = model.loaded;
  return {
    id: names[0],
    object: "model",
    created: 0,
    owned_by: "tallystick",
    model_id: model.id,
    origin,
    context: manifest.context,
  };
}

export const listModels: Route = (service, { exchange }) =>
  exchange.sendJson({ object: "list", data: [describeModel(service)] });

export const showModel: Route = (service, { exchange, parameter }) => {
  checkName(service, parameter("name"));
  exchange.sendJson(describeModel(service));
};
