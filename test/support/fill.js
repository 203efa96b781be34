// Fills a home's ledger with copies of one real turn, each signed for its own index. It runs on the built program.
import { pack } from "../../dist/contract/pack.js";
import { KIND, signEnvelope } from "../../dist/evidence/envelope.js";
import { decodeStatement } from "../../dist/evidence/statement.js";
import { openSigner } from "../../dist/host/keys.js";
import { Ledgers } from "../../dist/host/ledger/ledgers.js";

/** Gives a function that signs the home's first turn again, for any place. */
export async function copier(home) {
  const [ledgers, signer] = [new Ledgers(home), await openSigner(home, "receipts", () => {})];
  const { payload, attachment } = ledgers.read(ledgers.choose(), (ledger) => ledger.receipt(0));
  const statement = decodeStatement(payload);
  return (place) => signEnvelope(KIND.receipt, pack({ ...statement, ...place }), attachment, signer);
}

export async function fill(home, size) {
  const copy = await copier(home);
  const addSome = (ledger) => {
    const { id, size: first } = ledger;
    ledger.append(
      Array.from({ length: Math.min(5000, size - first) }, (_, at) => copy({ ledger: id, index: first + at })),
    );
    return ledger.size;
  };
  while ((await new Ledgers(home).write(addSome)) < size);
}
