import { outcomeOf, type ReceiptFinding } from "../audit/verify/findings.ts";
import { formatKey } from "../evidence/keys.ts";
import { checkChoice } from "../host/backends.ts";
import { openSigner } from "../host/keys.ts";
import { addressOf } from "../host/queue/connection.ts";
import { work } from "../host/queue/worker.ts";
import { type AuditingOptions, localReplayer, openShelf, openTrust } from "../library/auditing.ts";
import { setUp } from "../library/setup.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";

export async function worker(
  options: CommonOptions & AuditingOptions & { queue: string; jobs: number },
): Promise<Exit> {
  const address = addressOf(options.queue);
  const setup = setUp(options);
  await checkChoice(setup.backend, setup);
  const signer = await openSigner(setup.home, "verdicts", notify);
  const trust = await openTrust(setup, options);
  const replayer = localReplayer((await openShelf(setup, options)).shelf, setup);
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
