import { toBase64 } from "@exodus/bytes/base64.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { formatSaved, verifierKeyOf } from "../../evidence/checkpoint.ts";
import { writePieces } from "../../host/files.ts";
import { openSigner } from "../../host/keys.ts";
import { type Exit, notify } from "../terminal.ts";
import { checkOut, home, type LedgerOptions, ledgers, readOwn, say } from "./shared.ts";

export async function checkpoint(options: LedgerOptions & { since?: string; out?: string }): Promise<Exit> {
  await checkOut(options.out, options.since);
  const id = await chooseOrStart(options);
  const signer = await openSigner(home, "receipts", notify);
  const earlier = options.since === undefined ? undefined : await readOwn(options.since, id);
  const signed = await ledgers.checkpoint(id, signer);
  const saved = ledgers.withConsistency(signed, earlier?.size);
  const text = formatSaved(saved);
  if (options.out !== undefined) await writePieces(options.out, [Buffer.from(text)]);
  const fields = {
    ledger: bytesToHex(id),
    size: signed.size,
    root: toBase64(signed.root),
    checkpoint: signed.text,
    verifierKey: verifierKeyOf(id, signer.publicKey.bytes),
    consistency: saved.since?.path.map((hash) => toBase64(hash)),
  };
  return say(options, fields, text.trimEnd());
}

async function chooseOrStart({ ledger }: LedgerOptions): Promise<Uint8Array> {
  return ledger === undefined ? (ledgers.currentId ?? ledgers.write(({ id }) => id)) : ledgers.choose(ledger);
}
