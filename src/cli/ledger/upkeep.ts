import { createReadStream } from "node:fs";
import { toBase64 } from "@exodus/bytes/base64.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../../contract/errors.ts";
import type { Range } from "../../contract/merkle.ts";
import { Trust } from "../../evidence/trust.ts";
import { readCheckpoint } from "../../host/checkpoint.ts";
import { fileSource } from "../../host/files.ts";
import { restore as restoreLedgers } from "../../host/ledger/restore.ts";
import { choosePolicy } from "../../host/trust.ts";
import { EXIT, type Exit, notify, showProgress } from "../terminal.ts";
import { chosenLedgers, home, type LedgerOptions, ledgers, mismatch, say } from "./shared.ts";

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
  const runs = named.map(([id, index]): [Uint8Array, Range] => [id, [index, index + 1]]);
  for (const id of named.length > 0 ? [] : chosenLedgers(options)) runs.push([id, [0, (await ledgers.head(id)).size]]);
  let erased = 0;
  for (const [id, range] of runs) {
    for await (const batch of ledgers.erase(id, range, before)) {
      erased += batch.erased;
      showProgress("erasing", batch.reached, range[1]);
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
