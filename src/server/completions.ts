// POST /v1/chat/completions and /v1/completions, and the list of models.
import { setMaxListeners } from "node:events";
import { bytesToHex } from "@noble/hashes/utils.js";
import { decodeText } from "../contract/decode.ts";
import { parseJson } from "../contract/json.ts";
import { Field } from "../evidence/fields.ts";
import { handleExtension } from "../evidence/handle.ts";
import { allChoices, completionOf, headingOf, withDefaults } from "../library/completion.ts";
import type { Turn } from "../library/model.ts";
import { HttpError, toHttpError } from "./errors.ts";
import type { Call, Route, Service } from "./service.ts";
import { CompletionStream } from "./stream.ts";

export const chatCompletions: Route = (service, call) => complete(service, call, "messages");
export const textCompletions: Route = (service, call) => complete(service, call, "prompt");

async function complete(service: Service, { exchange, owner }: Call, needed: "messages" | "prompt"): Promise<void> {
  const { model, gate, metrics, declared } = service;
  const body = await exchange.readBody();
  const { isStreamed, hasUsage } = readDelivery(service, body, needed);
  const terms = { declared: withDefaults(declared, needed === "messages") };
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
    metrics.countTurn(turn, queuedMs);
    return turn;
  };
  try {
    const turns = await allChoices(prepared, (choice) => gate.pass(prepared, () => run(choice), signals.waiting));
    if (stream) stream.finish(turns);
    else exchange.sendJson(completionOf(heading, turns));
  } catch (error) {
    if (!stream || !exchange.hasStarted || exchange.closed.aborted) throw error;
    stream.fail(toHttpError(error, service.setup.notify));
  } finally {
    signals.release();
  }
}

/** Choices that have not started give up when the client leaves, or at shutdown if none of them has. */
class Signals {
  readonly #waiting = new AbortController();
  readonly #running = new AbortController();
  /** The service's signals outlive every request, so listeners must be taken off them. */
  readonly #released = new AbortController();
  readonly waiting = this.#waiting.signal;
  readonly running = this.#running.signal;
  #hasStarted = false;

  constructor({ draining, stopping }: Service, closed: AbortSignal) {
    setMaxListeners(0, this.waiting);
    this.#on(closed, () => {
      this.#waiting.abort(closed.reason);
      this.#running.abort();
    });
    this.#on(draining, () => this.#hasStarted || this.#waiting.abort(draining.reason));
    this.#on(stopping, () => this.#running.abort());
  }

  start(): void {
    this.#hasStarted = true;
  }

  release(): void {
    this.#released.abort();
  }

  #on(signal: AbortSignal, listener: () => unknown): void {
    if (signal.aborted) listener();
    signal.addEventListener("abort", listener);
    this.#released.signal.addEventListener("abort", () => signal.removeEventListener("abort", listener));
  }
}

/** The fields that say how to deliver an answer. A receipt does not depend on them. */
function readDelivery(service: Service, body: Uint8Array, needed: string): { isStreamed: boolean; hasUsage: boolean } {
  const fields = new Field(parseJson(decodeText(body, "the request"), "the request"), "the request").object();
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
