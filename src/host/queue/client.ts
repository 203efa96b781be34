// Hands replays to workers.
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { Queue, QueueEvents } from "bullmq";
import type { Redis } from "ioredis";
import type { Replayed } from "../../audit/verify/findings.ts";
import { replayedBy } from "../../audit/verify/verdicts.ts";
import type { Receipt, Replayer } from "../../audit/verify/verifier.ts";
import { messageOf } from "../../contract/errors.ts";
import { type Envelope, KIND, readEnvelopes } from "../../evidence/envelope.ts";
import { Undecided } from "../../evidence/refusal.ts";
import { withLineage } from "../../evidence/succession.ts";
import type { Trust } from "../../evidence/trust.ts";
import { decryptFor } from "../salted.ts";
import { type Address, causeOf, type JobData, QUEUE_NAME, TRIES } from "./connection.ts";

const WATCH_MS = 1000;
const MOST_LOCKS = 1000;

interface Waiter {
  data: JobData;
  resolve(answer: unknown): void;
  reject(error: Undecided): void;
}

export class QueueReplayer implements Replayer {
  readonly #address: Address;
  readonly #connection: Redis;
  readonly #trust: Trust;
  readonly #queue: Queue<JobData>;
  readonly #events: QueueEvents;
  readonly #waiters = new Map<string, Waiter>();
  readonly #watch: NodeJS.Timeout;
  readonly #closed = new AbortController();
  #failure?: Undecided;
  #cause = "it does not answer";
  #refusals = 0;
  #hasConnected = false;
  #isSweeping = false;
  #isWithdrawn = false;
  #aliveMs = performance.now();

  /** It gives up once the queue has been out of reach, or without a worker, for `waitMs`. */
  constructor(address: Address, trust: Trust, waitMs: number) {
    const connection = address.connect(this.#closed.signal);
    this.#connection = connection;
    this.#address = address;
    this.#trust = trust;
    this.#queue = new Queue(QUEUE_NAME, { connection });
    this.#events = new QueueEvents(QUEUE_NAME, { connection });
    this.#queue.on("error", (error) => this.#onError(error));
    this.#queue.waitUntilReady().then(
      () => (this.#hasConnected = true),
      () => {},
    );
    this.#events.on("error", () => {});
    this.#events.on("completed", ({ jobId, returnvalue }) => this.#waiters.get(jobId)?.resolve(returnvalue));
    this.#events.on("failed", ({ jobId, failedReason }) =>
      this.#waiters.get(jobId)?.reject(this.#gaveUp(failedReason)),
    );
    this.#watch = setInterval(() => {
      if (this.#waiters.size === 0) this.#aliveMs = performance.now();
      if (performance.now() - this.#aliveMs > waitMs) this.#fail(`${this.#cause}, after ${waitMs / 1000} s`);
      else if (!this.#isSweeping) void this.#sweep();
    }, WATCH_MS);
  }

  async replay({ envelope }: Receipt): Promise<Replayed> {
    if (this.#failure) throw this.#failure;
    const id = randomUUID();
    const data = { evidence: Buffer.from(withLineage(this.#trust, envelope)).toString("base64") };
    try {
      const answer = await new Promise((resolve, reject) => {
        this.#waiters.set(id, { data, resolve, reject });
        this.#add(id, data).catch((error) => this.#onError(error));
      });
      this.#aliveMs = performance.now();
      return replayedBy(await this.#verdictIn(answer, envelope), envelope, this.#trust);
    } finally {
      this.#waiters.delete(id);
      this.#queue.remove(id).catch(() => {});
    }
  }

  /** Takes back the jobs that no worker has started. Their replays stay pending. */
  async withdraw(): Promise<void> {
    clearInterval(this.#watch);
    const removals = [...this.#waiters.keys()].map((id) => this.#queue.remove(id));
    this.#isWithdrawn = true;
    // Commands are answered in order, so after the count, earlier removals are done too.
    const done = Promise.allSettled([...removals, this.#events.close(), this.#queue.count()]);
    await Promise.race([done, setTimeout(WATCH_MS, undefined, { ref: false })]);
  }

  async close(): Promise<void> {
    await this.withdraw();
    this.#fail("this audit has ended");
    this.#closed.abort();
  }

  async #add(jobId: string, data: JobData): Promise<void> {
    if (this.#isWithdrawn) return;
    await this.#queue.add("verify", data, { jobId, attempts: TRIES });
  }

  /** Events can be missed, and a queue that restarts may have forgotten its jobs. Adding one twice does nothing. */
  async #sweep(): Promise<void> {
    this.#isSweeping = true;
    this.#cause = "it does not answer";
    try {
      // A frozen worker keeps its connection, but not its locks.
      const locks = (await this.#queue.getRanges(["active"], 0, MOST_LOCKS)).map(
        (id) => `${this.#queue.toKey(id)}:lock`,
      );
      const isWorking = locks.length > 0 && (await this.#connection.exists(locks)) > 0;
      for (const [id, waiter] of [...this.#waiters]) {
        const state = await this.#queue.getJobState(id);
        const job = state === "completed" || state === "failed" ? await this.#queue.getJob(id) : undefined;
        if (job && state === "completed") waiter.resolve(job.returnvalue);
        if (job && state === "failed") waiter.reject(this.#gaveUp(job.failedReason));
        if (state === "unknown" && this.#waiters.has(id)) await this.#add(id, waiter.data);
      }
      if (isWorking) this.#aliveMs = performance.now();
      else this.#cause = `no worker takes its jobs; start "tallystick worker --queue URL"`;
    } catch (error) {
      this.#onError(error as Error);
    } finally {
      this.#isSweeping = false;
    }
  }

  async #verdictIn(answer: unknown, receipt: Envelope): Promise<Envelope> {
    try {
      for await (const envelope of readEnvelopes([
        decryptFor(receipt, Buffer.from(String(answer), "base64")) ?? new Uint8Array(),
      ])) {
        if (envelope.kind === KIND.verdict) return envelope;
        if (envelope.kind === KIND.succession) this.#trust.learn(envelope, envelope.offset);
      }
      throw new Error("it holds none");
    } catch (error) {
      throw new Undecided(
        "verifier-fault",
        `the answer from the queue ${this.#address.name} is no verdict: ${messageOf(error)}`,
      );
    }
  }

  #onError(error: Error): void {
    this.#cause = causeOf(error);
    if (!this.#hasConnected && ++this.#refusals >= TRIES) this.#fail(this.#cause);
  }

  #gaveUp(reason?: string): Undecided {
    return new Undecided(
      "queue-unavailable",
      `the queue ${this.#address.name} gave up the job after ${TRIES} tries: ${reason}`,
    );
  }

  #fail(cause: string): void {
    this.#failure ??= new Undecided("queue-unavailable", `the queue ${this.#address.name} cannot be used: ${cause}`);
    for (const { reject } of this.#waiters.values()) reject(this.#failure);
  }
}
