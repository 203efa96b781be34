import { toBase64 } from "@exodus/bytes/base64.js";
import { TallystickError } from "../../contract/errors.ts";
import { leafOf } from "../../evidence/excerpt.ts";
import { withLineage } from "../../evidence/succession.ts";
import { openSigner } from "../../host/keys.ts";
import { describeReceipt, showContent } from "../contents.ts";
import { type Exit, notify } from "../terminal.ts";
import { writeExcerpts } from "./export.ts";
import { checkOut, home, type LedgerOptions, ledgers, readOwn } from "./shared.ts";

export async function show(
  name: string,
  options: LedgerOptions & { out?: string; checkpoint?: string },
): Promise<Exit> {
  await checkOut(options.out, options.checkpoint);
  const [id, index, receipt] = ledgers.locate(
    name,
    ({ ledger, index }) => [ledger.id, index, ledger.receipt(index)] as const,
    options.ledger,
  );
  const content = describeReceipt({ envelope: receipt, offset: 0 });
  if (options.out === undefined && options.checkpoint === undefined && !options.json)
    return showContent("receipt", content, options);

  const signer = await openSigner(home, "receipts", notify);
  const checkpoint =
    options.checkpoint === undefined ? await ledgers.checkpoint(id, signer) : await readOwn(options.checkpoint, id);
  if (index >= checkpoint.size) {
    throw new TallystickError(
      "bad-input",
      `${options.checkpoint} has size ${checkpoint.size}, so it does not hold index ${index}`,
    );
  }
  if (options.out !== undefined) await writeExcerpts(options.out, signer, [{ checkpoint, first: index, single: true }]);
  const path = ledgers.read(id, (ledger) =>
    ledger.inclusionProof(index, checkpoint.size).map((hash) => toBase64(hash)),
  );
  const proof = {
    receipt: toBase64(withLineage(signer, receipt)),
    checkpoint: checkpoint.text,
    leaf: toBase64(leafOf(receipt)),
    inclusion: path,
  };
  return showContent("receipt", { ...content, ...(options.json && { index, ...proof }) }, options);
}
