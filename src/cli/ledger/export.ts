import { bytesToHex } from "@noble/hashes/utils.js";
import type { Excerpt } from "../../evidence/excerpt.ts";
import type { Signer } from "../../evidence/keys.ts";
import { OWNER_ONLY, writePieces } from "../../host/files.ts";
import { openSigner } from "../../host/keys.ts";
import { EXIT, type Exit, notify, showProgress } from "../terminal.ts";
import { checkOut, chosenLedgers, home, type LedgerOptions, ledgers, mentionOthers, readOwn, say } from "./shared.ts";

export async function exportLedger(options: LedgerOptions & { out: string; since?: string }): Promise<Exit> {
  await checkOut(options.out, options.since);
  const id = ledgers.choose(options.ledger);
  mentionOthers(id);
  const signer = await openSigner(home, "receipts", notify);
  const first = options.since === undefined ? 0 : (await readOwn(options.since, id)).size;
  return writeAndSay({ ...options, signer }, [
    { checkpoint: await ledgers.checkpoint(id, signer), first, single: false },
  ]);
}

export async function backup(options: LedgerOptions & { out: string }): Promise<Exit> {
  await checkOut(options.out);
  const ids = chosenLedgers(options);
  const signer = await openSigner(home, "receipts", notify);
  const excerpts: Excerpt[] = [];
  for (const id of ids) excerpts.push({ checkpoint: await ledgers.checkpoint(id, signer), first: 0, single: false });
  return writeAndSay({ ...options, signer }, excerpts);
}

async function writeAndSay(
  options: LedgerOptions & { out: string; signer: Signer },
  excerpts: Excerpt[],
): Promise<Exit> {
  await writeExcerpts(options.out, options.signer, excerpts);
  for (const {
    checkpoint: { ledger, size, text },
    first,
  } of excerpts) {
    const fields = { ledger: bytesToHex(ledger), first, size, checkpoint: text, path: options.out };
    say(
      options,
      fields,
      `Wrote ${size - first} receipts of ledger ${fields.ledger} to ${options.out}, up to size ${size}.`,
    );
  }
  return EXIT.done;
}

export function writeExcerpts(path: string, signer: Signer, excerpts: Excerpt[]): Promise<void> {
  const pieces = ledgers.export(signer, excerpts, (done, total) => showProgress("exporting", done, total));
  return writePieces(path, pieces, OWNER_ONLY);
}
