// Erases transcripts once they are old enough.
import { setImmediate, setTimeout } from "node:timers/promises";
import { bytesToHex } from "@noble/hashes/utils.js";
import { messageOf } from "../contract/errors.ts";
import { decodeStatement } from "../evidence/statement.ts";
import type { Ledgers } from "../host/ledger/ledgers.ts";

const HOUR_MS = 3_600_000;
const RUN = 256;

/** Runs until `signal` fires: at once, and then every hour, or more often if the age is short. */
export async function retain(
  ledgers: Ledgers,
  ageMs: number,
  signal: AbortSignal,
  notify: (message: string) => void,
): Promise<void> {
  /** By ledger, the first receipt that may still have its transcript. */
  const firsts = new Map<string, number>();
  while (!signal.aborted) {
    try {
      for (const id of ledgers.ids) {
        firsts.set(
          bytesToHex(id),
          await sweep(ledgers, id, firsts.get(bytesToHex(id)) ?? 0, Date.now() - ageMs, signal),
        );
      }
    } catch (error) {
      notify(`Old transcripts could not be erased: ${messageOf(error)}`);
    }
    await setTimeout(Math.min(Math.max(ageMs / 4, 1000), HOUR_MS), undefined, { signal }).catch(() => {});
  }
}

/** A turn's time is that of its start, so times rise only roughly. It stops at a whole run that is all too young. */
async function sweep(
  ledgers: Ledgers,
  id: Uint8Array,
  first: number,
  beforeMs: number,
  signal: AbortSignal,
): Promise<number> {
  const size = ledgers.read(id, (ledger) => ledger.size);
  let kept = size;
  for (let start = first; start < size && !signal.aborted; start += RUN) {
    const end = Math.min(size, start + RUN);
    const times = ledgers.read(id, (ledger) =>
      Array.from({ length: end - start }, (_, at) => ledger.receipt(start + at)).map(({ attachment, payload }) =>
        attachment.length === 0 ? Number.NaN : decodeStatement(payload).timeMs,
      ),
    );
    if (times.some((timeMs) => timeMs < beforeMs)) for await (const _ of ledgers.erase(id, [start, end], beforeMs));
    const young = times.findIndex((timeMs) => timeMs >= beforeMs);
    if (young >= 0) kept = Math.min(kept, start + young);
    // A time in the future is a clock's mistake, and says nothing of the receipts after it.
    if (times.every((timeMs) => timeMs >= beforeMs && timeMs <= Date.now())) break;
    await setImmediate();
  }
  return kept;
}
