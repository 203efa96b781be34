// A verification as a page sees it: a worker's updates, gathered.
import { useEffect, useState } from "preact/hooks";
import type { Card, Order, Places, Summary, Task, Update } from "../protocol.ts";
import { startWorker } from "../spawn.ts";

export interface Verification {
  order: Order;
  cards: Card[];
  notices: string[];
  task?: Task | null;
  /** Once it has ended. */
  summary?: Summary;
}

const PLACES: Places = { page: location.href, hub: document.documentElement.dataset.hub as string };

function apply(state: Verification, update: Update): Verification {
  if ("notice" in update) return { ...state, notices: [...state.notices, update.notice] };
  if (!("card" in update)) return { ...state, ...update };
  const cards = [...state.cards];
  cards[update.index] = { ...cards[update.index], ...update.card };
  return { ...state, cards };
}

/** Each order gets a worker of its own. Ending that cancels the order, and frees all that it held. */
export function useVerification(order: Order | undefined, delayMs = 0): Verification | undefined {
  const [state, setState] = useState<Verification>();
  useEffect(() => {
    if (!order) return undefined;
    let latest: Verification = { order, cards: [], notices: [] };
    const worker = startWorker("worker.js");
    const take = (update: Update): void => {
      latest = apply(latest, update);
      // A frame shows all the updates that came before it. A hidden page gets no frames, and must still end.
      if (latest.summary) end();
      else if (frame === 0) frame = requestAnimationFrame(show);
    };
    let frame = 0;
    const show = (): void => {
      frame = 0;
      setState(latest);
    };
    const stop = (): void => {
      clearTimeout(timer);
      cancelAnimationFrame(frame);
      worker.terminate();
    };
    const end = (): void => {
      stop();
      show();
    };
    worker.onmessage = ({ data }) => take(data);
    worker.onerror = ({ message }) => {
      const failures = [`the verifier stopped: ${message ?? "this browser could not start it"}`];
      take({ summary: { counts: { verified: 0, refuted: 0, undecided: 0 }, failures, unlisted: 0 } });
    };
    const timer = setTimeout(() => worker.postMessage([order, PLACES]), delayMs);
    return stop;
  }, [order, delayMs]);
  // An earlier order's result must never stand beside a later one's input.
  return order && (state?.order === order ? state : { order, cards: [], notices: [] });
}
