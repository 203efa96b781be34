import { createReadStream } from "node:fs";
import { toBase64 } from "@exodus/bytes/base64.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../../contract/errors.ts";
import { Trust } from "../../evidence/trust.ts";
import { readCheckpoint } from "../../host/checkpoint.ts";
import { fileSource } from "../../host/files.ts";
import { restore as restoreLedgers } from "../../host/ledger/restore.ts";
import { choosePolicy } from "../../host/trust.ts";
import { EXIT, type Exit, notify, showProgress } from "../terminal.ts";
import { chosenLedgers, home, type LedgerOptions, ledgers, mismatch, say } from "./shared.ts";

/** The lock is let go after this many, so that turns go on during a long erase. */
const ERASE_BATCH = 2048;

export async function check(options: LedgerOptions & { checkpoint?: string[] }): Promise<Exit> {
  const held = await Promise.all(
    (options.checkpoint ?? []).map(async (path) => [path, (await readCheckpoint(path)).checkpoint] as const),
  );
  // A damaged `current` must be found too.
  ledgers.choose(options.ledger);
  for (const id of chosenLedgers(options)) {
    const { size, root } = await ledgers.head(id);
    ledgers.read(id, (ledger) => {
      for (const index of ledger.check(size)) showProgress("checking", index + 1, size);
    });
    say(
      options,
      { ledger: bytesToHex(id), size, root: toBase64(root) },
      `Ledger ${bytesToHex(id)} is sound, and complete up to ${size} receipts.`,
    );
  }
  const faults = held.flatMap(([path, earlier]) => mismatch(path, earlier) ?? []);
  for (const fault of faults) notify(fault);
  return faults.length > 0 ? EXIT.refuted : EXIT.done;
}

export async function erase(
  names: string[],
  options: LedgerOptions & { before?: number; all?: boolean },
): Promise<Exit> {
  const { before, all } = options;
  if (Number(names.length > 0) + Number(before !== undefined) + Number(all ?? false) !== 1) {
    throw new TallystickError(
      "bad-input",
      "name the receipts to erase, or give --before DATE, or --all; only one of these",
    );
  }
  const named = names.map((name) =>
    ledgers.locate(name, ({ ledger, index }) => [ledger.id, index] as const, options.ledger),
  );
  let erased = 0;
  const eraseRun = (id: Uint8Array, first: number, end: number): Promise<void> =>
    ledgers.write((ledger) => {
      for (let index = first; index < end; index++) erased += Number(ledger.erase(index, before));
      ledger.sync();
    }, id);
  for (const [id, index] of named) await eraseRun(id, index, index + 1);
  for (const id of named.length > 0 ? [] : chosenLedgers(options)) {
    const { size } = await ledgers.head(id);
    for (let first = 0; first < size; first += ERASE_BATCH) {
      const end = Math.min(size, first + ERASE_BATCH);
      await eraseRun(id, first, end);
      showProgress("erasing", end, size);
    }
  }
  return say(
    options,
    { erased },
    `Erased ${erased} ${erased === 1 ? "transcript" : "transcripts"}. The statements stay, so the ledger is whole.`,
  );
}

export async function restore(path: string, options: LedgerOptions & { trust?: string[] }): Promise<Exit> {
  await fileSource(path);
  const trust = new Trust(await choosePolicy(home, options.trust));
  for (const { ledger, size } of await restoreLedgers(ledgers, () => createReadStream(path), path, trust)) {
    say(options, { ledger: bytesToHex(ledger), size }, `Restored ledger ${bytesToHex(ledger)}, with ${size} receipts.`);
  }
  notify(`New turns go to a new ledger, ${bytesToHex(ledgers.choose())}, so that no index is signed twice.`);
  return EXIT.done;
}
