// Prometheus metrics. No label holds anything that a client wrote.
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";
import type { Gate } from "../library/gate.ts";
import type { SigningModel, Turn } from "../library/model.ts";

export class Metrics {
  readonly registry = new Registry();
  readonly #requests = new Counter({
    ...this.#about("requests_total", "HTTP requests"),
    labelNames: ["route", "status"],
  });
  readonly #turns = new Counter({ ...this.#about("turns_total", "Turns signed and stored"), labelNames: ["stop"] });
  readonly #tokens = new Counter({
    ...this.#about("tokens_total", "Tokens; the cached are among the prompt's"),
    labelNames: ["kind"],
  });
  readonly #firstToken = new Histogram({
    ...this.#about("first_token_seconds", "From arrival to the first token"),
    buckets: exponentialBuckets(0.025, 2, 14),
  });

  constructor(model: SigningModel, gate: Gate) {
    this.#gauge("turns_running", "Turns in the engine", () => gate.running);
    this.#gauge("turns_queued", "Turns that wait for room", () => gate.waiting);
    this.#gauge("kv_pages", "KV pages of running turns and of kept prefixes", () => model.loaded.engine.pagesInUse);
    this.#gauge("resident_memory_bytes", "The process's resident memory", () => process.memoryUsage.rss());
  }

  countRequest(route: string, status: number): void {
    this.#requests.inc({ route, status });
  }

  countTurn({ stopReason, promptTokens, outputTokens, cachedTokens, timings }: Turn, queuedMs: number): void {
    this.#turns.inc({ stop: stopReason });
    const counts = { prompt: promptTokens.length, cached: cachedTokens, output: outputTokens.length };
    for (const [kind, count] of Object.entries(counts)) this.#tokens.inc({ kind }, count);
    if (outputTokens.length > 0) this.#firstToken.observe((queuedMs + timings.prefillMs) / 1000);
  }

  #about(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `tallystick_${name}`, help, registers: [this.registry] };
  }

  #gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ ...this.#about(name, help), collect: () => gauge.set(read()) });
  }
}
