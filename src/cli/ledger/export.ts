import { bytesToHex } from "@noble/hashes/utils.js";
import { type Excerpt, endOf, writeExcerpt } from "../../evidence/excerpt.ts";
import type { Signer } from "../../evidence/keys.ts";
import { OWNER_ONLY, writePieces } from "../../host/files.ts";
import { openSigner } from "../../host/keys.ts";
import type { Ledger } from "../../host/ledger/ledger.ts";
import { EXIT, type Exit, notify, showProgress } from "../terminal.ts";
import {
  checkOut,
  chosenLedgers,
  home,
  type LedgerOptions,
  ledgers,
  mentionOthers,
  readOwn,
  say,
  sign,
} from "./shared.ts";

export async function exportLedger(options: LedgerOptions & { out: string; since?: string }): Promise<Exit> {
  await checkOut(options.out, options.since);
  const id = ledgers.choose(options.ledger);
  mentionOthers(id);
  const signer = await openSigner(home, "receipts", notify);
  const first = options.since === undefined ? 0 : (await readOwn(options.since, id)).size;
  return writeAndSay({ ...options, signer }, [{ checkpoint: await sign(id, signer), first, single: false }]);
}

export async function backup(options: LedgerOptions & { out: string }): Promise<Exit> {
  await checkOut(options.out);
  const ids = chosenLedgers(options);
  const signer = await openSigner(home, "receipts", notify);
  const excerpts: Excerpt[] = [];
  for (const id of ids) excerpts.push({ checkpoint: await sign(id, signer), first: 0, single: false });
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

export function writeExcerpts(path: string, { lineage }: Signer, excerpts: Excerpt[]): Promise<void> {
  function* pieces(): Generator<Uint8Array> {
    yield* lineage;
    for (const excerpt of excerpts) {
      const ledger = ledgers.open(excerpt.checkpoint.ledger);
      const receipt = (index: number): ReturnType<Ledger["receipt"]> => {
        showProgress("exporting", index + 1 - excerpt.first, endOf(excerpt) - excerpt.first);
        return ledger.receipt(index);
      };
      try {
        yield* writeExcerpt({ receipt, rootOf: (range) => ledger.rootOf(range) }, excerpt);
      } finally {
        ledger.close();
      }
    }
  }
  return writePieces(path, pieces(), OWNER_ONLY);
}
