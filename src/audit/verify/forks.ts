// The check `ledger-fork`: no index of a ledger may be signed twice.
import { bytesToHex, concatBytes, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../../contract/digest.ts";
import { Refuted } from "../../evidence/refusal.ts";
import { signedBy } from "./checkpoints.ts";
import type { Finding, ReceiptFinding } from "./findings.ts";
import type { Table } from "./table.ts";

/** `places` has, for each index so far, the id and the key of its receipt. */
export function findFork({ path, receiptId, signed, subject }: ReceiptFinding, places: Table): Finding | undefined {
  if (!signed || !receiptId) return undefined;
  const { ledger, index } = signed.statement;
  const place = sha256(concatBytes(ledger, utf8ToBytes(String(index))));
  const earlier = places.get(place);
  if (!earlier) return void places.set(place, concatBytes(hexToBytes(receiptId), signed.key.bytes));
  const otherId = bytesToHex(earlier.subarray(0, 32));
  if (otherId === receiptId) return undefined;
  const fault = `index ${index} of ledger ${bytesToHex(ledger)} has two receipts, ${otherId} and ${receiptId}`;
  const whose = signedBy([{ role: "receipts", bytes: earlier.subarray(32) }, signed.key]);
  return {
    kind: "ledger",
    path,
    receiptId: null,
    subject,
    refusal: new Refuted("ledger-fork", "signer", `${fault}, ${whose}`, { index }),
  };
}
