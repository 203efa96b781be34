// The verifying worker. It runs the command line's `audit`, with what a browser has in place of files and threads.

import { audit, type Source } from "../../audit/verify/audit.ts";
import { answers } from "../../audit/verify/findings.ts";
import { LocalReplayer } from "../../audit/verify/local.ts";
import { memoryTable } from "../../audit/verify/table.ts";
import type { Replayer } from "../../audit/verify/verifier.ts";
import { messageOf } from "../../contract/errors.ts";
import { parseJson } from "../../contract/json.ts";
import type { Backend } from "../../engine/backend.ts";
import type { Spawn } from "../../engine/wasm/crew.ts";
import { WasmHost } from "../../engine/wasm/host.ts";
import { findEvidence } from "../../evidence/containers.ts";
import { parsePolicy } from "../../evidence/policy.ts";
import { Trust } from "../../evidence/trust.ts";
import type { Progress } from "../../model/hub.ts";
import { parseModelId } from "../../model/id.ts";
import { Text } from "../../text/text.ts";
import type { Order, Places, Post } from "../protocol.ts";
import { startWorker } from "../spawn.ts";
import { chunksOf } from "../streams.ts";
import { Cards } from "./cards.ts";
import { BrowserShelf } from "./shelf.ts";

const MOST_THREADS = 8;
/** Few enough rows in a step that the answer is seen to be replayed, and enough to hide the reading of the weights. */
const BATCH = { rows: 32, logits: 2 ** 23 };
const PROGRESS_MS = 50;

const post: Post = (update) => postMessage(update);

async function readAsset(name: string): Promise<Uint8Array<ArrayBuffer>> {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`this site answered HTTP ${response.status} for ${name}`);
  return new Uint8Array(await response.arrayBuffer());
}

const spawn: Spawn = (onReply, onFailure) => {
  const worker = startWorker("thread.js");
  worker.onmessage = onReply;
  worker.onerror = (event) => onFailure(event.message ?? "a thread could not start");
  return { post: (message) => worker.postMessage(message), keepAlive() {}, terminate: () => worker.terminate() };
};

// Threads need shared memory, which only a page with cross-origin isolation has.
const threads = crossOriginIsolated ? Math.min(navigator.hardwareConcurrency, MOST_THREADS) : 1;
const wasm = new WasmHost(() => readAsset("reference.wasm"), threads > 1 ? spawn : undefined);

let dueMs = 0;
const progress: Progress = (name, done, total) => {
  if (done !== total && performance.now() < dueMs) return;
  dueMs = performance.now() + PROGRESS_MS;
  post({ task: done === total ? null : { name, done, total } });
};

function openReplayer(shelf: BrowserShelf): Replayer {
  return new LocalReplayer({
    shelf,
    modules: {
      sealReference: () => wasm.sealReference(),
      openText: (assets) => Text.open(() => readAsset("text.wasm"), assets),
    },
    backend: async () => ({ ...(await wasm.start({ arithmetic: "direct", threads })), batch: BATCH }),
    reference: async (first) => ({ ...(await wasm.startReference(first, threads)), batch: BATCH }),
  });
}

async function verify(order: Order, shelf: BrowserShelf, cards: Cards, failures: string[]): Promise<void> {
  const trust = new Trust(parsePolicy(order.trust, "the trusted key"));
  const demands = {
    modelId: order.modelId === undefined ? undefined : parseModelId(order.modelId, "the promised model's id"),
    request: order.request === undefined ? undefined : parseJson(order.request, "the request"),
    response: order.response,
  };
  async function* itemsOf(file: File): Source["items"] {
    try {
      yield* findEvidence(chunksOf(file.stream()), file.name);
    } catch (error) {
      failures.push(messageOf(error));
    }
  }
  let judging: Promise<Backend> | undefined;
  const findings = audit(
    order.evidence.map((file) => ({ path: file.name, items: itemsOf(file) })),
    {
      ...demands,
      responseStart: order.responseStart,
      trust,
      replayer: openReplayer(shelf),
      judge: () => (judging ??= wasm.startJudge()),
      histories: memoryTable(),
      places: memoryTable(),
      watch: (finding) => cards.watch(finding),
    },
  );
  const isAnswer = answers(demands);
  let isAnswered = false;
  for await (const finding of findings) {
    isAnswered ||= isAnswer(finding);
    cards.settle(finding);
  }
  if (!isAnswered && failures.length === 0)
    failures.push(`there is no receipt in ${order.evidence.map(({ name }) => name).join(", ")}`);
}

self.onmessage = async ({ data: [order, places] }: MessageEvent<[Order, Places]>) => {
  const [shelf, cards] = [new BrowserShelf(order, places, post, progress), new Cards(order, post)];
  const failures: string[] = [];
  await verify(order, shelf, cards, failures).catch((error) => failures.push(messageOf(error)));
  await shelf.close();
  post({ summary: { counts: cards.counts, failures, unlisted: cards.unlisted } });
};
