import { bytesToHex } from "@noble/hashes/utils.js";
import { decodeStatement, receiptIdOf } from "../../evidence/statement.ts";
import type { Ledger } from "../../host/ledger/ledger.ts";
import { EXIT, type Exit, notify } from "../terminal.ts";
import { type LedgerOptions, ledgers, mentionOthers, say } from "./shared.ts";

export async function list(options: LedgerOptions & { from?: number; limit: number }): Promise<Exit> {
  if (options.ledger === undefined && !ledgers.currentId) {
    notify("The ledger is empty.");
    return EXIT.done;
  }
  const id = ledgers.choose(options.ledger);
  ledgers.read(id, (ledger) => {
    const { size } = ledger;
    const first = Math.min(size, options.from ?? Math.max(0, size - options.limit));
    const end = Math.min(size, first + options.limit);
    for (let index = first; index < end; index++) listOne(ledger, index, options);
    const more = end - first < size ? "; --from and --limit show others" : "";
    notify(`${end - first} of ${size} receipts in ledger ${bytesToHex(id)}${more}.`);
  });
  mentionOthers(id);
  return EXIT.done;
}

function listOne(ledger: Ledger, index: number, options: LedgerOptions): void {
  const { payload, attachment } = ledger.receipt(index);
  const { timeMs, model, promptTokens, outputTokens } = decodeStatement(payload);
  const [receiptId, modelId, erased] = [bytesToHex(receiptIdOf(payload)), bytesToHex(model), attachment.length === 0];
  const tokens = `${promptTokens} + ${outputTokens} tokens${erased ? ", erased" : ""}`;
  const line = [
    String(index).padStart(6),
    receiptId.slice(0, 16),
    new Date(timeMs).toJSON(),
    modelId.slice(0, 8),
    tokens,
  ];
  say(
    options,
    { ledger: bytesToHex(ledger.id), index, receiptId, timeMs, modelId, promptTokens, outputTokens, erased },
    line.join("  "),
  );
}
