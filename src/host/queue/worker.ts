// Verifies the receipts that come through a queue, and answers each with a signed verdict.
import { once } from "node:events";
import { type Job, Queue, UnrecoverableError, Worker } from "bullmq";
import type { Redis } from "ioredis";
import type { ReceiptFinding } from "../../audit/verify/findings.ts";
import { verdictOn } from "../../audit/verify/verdicts.ts";
import { type VerifierOptions, verifyReceipt } from "../../audit/verify/verifier.ts";
import { TallystickError } from "../../contract/errors.ts";
import { type Envelope, KIND, readEnvelopes } from "../../evidence/envelope.ts";
import type { Signer } from "../../evidence/keys.ts";
import { withLineage } from "../../evidence/succession.ts";
import { encryptFor } from "../salted.ts";
import { type Address, causeOf, type JobData, QUEUE_NAME, TRIES } from "./connection.ts";

/** A dead worker's jobs go to another within about these two. A live one renews its hold three times as often. */
const TIMES = { lockDuration: 9000, lockRenewTime: 3000, stalledInterval: 3000 };
/** A job holds a conversation, and its audit removes it once answered. If that was killed, workers do so this long after. */
const KEPT_MS = 3_600_000;
const CLEAN_MS = 60_000;

export interface WorkerOptions extends VerifierOptions {
  signer: Signer;
  jobs: number;
  /** It finishes the jobs in hand, and then resolves. */
  signal: AbortSignal;
  notify(message: string): void;
  onFinding(finding: ReceiptFinding): void;
}

export async function work(address: Address, options: WorkerOptions): Promise<void> {
  const { signal, jobs, notify } = options;
  let [hasConnected, refusals, lastCause] = [false, 0, ""];
  const closed = new AbortController();
  const connection = address.connect(closed.signal);
  const settings = { connection, concurrency: jobs, maxStalledCount: TRIES - 1, ...TIMES };
  const worker = new Worker<JobData, string>(QUEUE_NAME, (job) => answer(job, options), settings);
  const unreachable = new Promise<never>((_, reject) => {
    worker.on("error", (error) => {
      const cause = `the queue ${address.name} cannot be used: ${causeOf(error)}`;
      if (hasConnected && cause !== lastCause && !signal.aborted) notify(`Trying again, since ${cause}`);
      if (!hasConnected && ++refusals >= TRIES) reject(new TallystickError("bad-input", cause));
      lastCause = cause;
    });
  });
  try {
    await Promise.race([unreachable, worker.waitUntilReady().catch(() => unreachable)]);
    hasConnected = true;
    keepClean(connection, closed.signal);
    notify(`Waiting for jobs from ${address.name}.`);
    if (!signal.aborted) await once(signal, "abort");
  } finally {
    // Results that cannot be delivered are not worth waiting for: their jobs will go to another worker.
    const isReachable = connection.status === "ready";
    const closing = worker.close(!isReachable).catch(() => {});
    if (isReachable) await closing;
    closed.abort();
  }
}

/** BullMQ's own limit on age acts only when a later job ends in the same state, which may be never. */
function keepClean(connection: Redis, signal: AbortSignal): void {
  // The worker reports what is wrong with the connection.
  const queue = new Queue(QUEUE_NAME, { connection, skipVersionCheck: true }).on("error", () => {});
  const clean = (): Promise<unknown> =>
    Promise.allSettled([queue.clean(KEPT_MS, 0, "completed"), queue.clean(KEPT_MS, 0, "failed")]);
  const timer = setInterval(clean, CLEAN_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  void clean();
}

async function answer({ data, id, attemptsStarted }: Job<JobData>, options: WorkerOptions): Promise<string> {
  // BullMQ counts failures and stalls apart, so together they could pass the tries.
  if (attemptsStarted > TRIES) throw new UnrecoverableError("its workers failed or died");
  for await (const { offset, ...envelope } of readEnvelopes([Buffer.from(data.evidence, "base64")])) {
    if (envelope.kind === KIND.succession) options.trust.learn(envelope, offset);
    if (envelope.kind !== KIND.receipt) continue;
    const context = { path: `job ${id}`, logged: { isVouchedFor: false }, isSampled: true };
    const finding = await verifyReceipt({ envelope, offset }, context, options).settled;
    options.onFinding(finding);
    // The fault is this worker's, so another may do better.
    if (finding.refusal?.code === "verifier-fault" && attemptsStarted < TRIES) throw finding.refusal;
    // The queue keeps its latest answers, whatever becomes of their jobs.
    return encryptFor(envelope, withLineage(options.signer, verdictOn(finding, options.signer) as Envelope)).toString(
      "base64",
    );
  }
  throw new Error("the job holds no receipt");
}
