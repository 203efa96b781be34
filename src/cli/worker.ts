import { outcomeOf, type ReceiptFinding } from "../audit/verify/findings.ts";
import { formatKey } from "../evidence/keys.ts";
import { checkChoice } from "../host/backends.ts";
import { defaultHome } from "../host/home.ts";
import { openSigner } from "../host/keys.ts";
import { addressOf } from "../host/queue/connection.ts";
import { work } from "../host/queue/worker.ts";
import { type AuditingOptions, localReplayer, openShelf, openTrust } from "./auditing.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";

export async function worker(options: AuditingOptions & { queue: string; jobs: number }): Promise<Exit> {
  const address = addressOf(options.queue);
  await checkChoice(options.backend, options);
  const signer = await openSigner(defaultHome(), "verdicts", notify);
  const trust = await openTrust(options);
  const replayer = localReplayer((await openShelf(options)).shelf, options);
  notify(`Signing verdicts as ${formatKey(signer.publicKey)}`);

  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stop.abort());
  // A log is no place for conversations.
  const onFinding = (finding: ReceiptFinding): void => {
    const line = { receiptId: finding.receiptId, outcome: outcomeOf(finding), code: finding.refusal?.code ?? "ok" };
    if (options.json) printJson(line);
    else print(Object.values(line).join("  "));
  };
  await work(address, { trust, replayer, signer, jobs: options.jobs, signal: stop.signal, notify, onFinding });
  await replayer.close();
  return EXIT.done;
}
