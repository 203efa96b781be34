import { bytesToHex } from "@noble/hashes/utils.js";
import { formatKey } from "../evidence/keys.ts";
import { checkChoice } from "../host/backends.ts";
import { OWNER_ONLY, writePieces } from "../host/files.ts";
import { openSigner } from "../host/keys.ts";
import { checkTarget } from "../host/target.ts";
import { openTrust } from "../library/auditing.ts";
import { setUp } from "../library/setup.ts";
import {
  modelOf,
  receiptAssignment,
  suiteAssignment,
  type TracingOptions,
  traceFile,
  traceOn,
} from "../library/tracing.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";

export async function trace(
  options: CommonOptions & TracingOptions & { out: string; receipt?: string },
): Promise<Exit> {
  const { out, receipt } = options;
  await checkTarget(
    out,
    [receipt, options.model, ...(options.trust ?? [])].filter((path) => path !== undefined),
  );
  const setup = setUp(options);
  await checkChoice(setup.backend, setup);
  const signer = await openSigner(setup.home, "receipts", notify);
  const assignment =
    receipt === undefined
      ? suiteAssignment()
      : await receiptAssignment(receipt, await openTrust(setup, options), setup);
  const made = await traceOn(setup, await modelOf(assignment, setup, options), assignment.work, signer);
  await writePieces(out, traceFile(made, signer), OWNER_ONLY);

  const { root, model, backend, arithmetic } = made.claim;
  const positions = made.work.tokens.length;
  if (options.json)
    printJson({
      path: out,
      root: bytesToHex(root),
      modelId: bytesToHex(model),
      positions,
      backend,
      arithmetic,
      key: formatKey(signer.publicKey),
    });
  else
    print(
      `Traced ${positions} positions on ${backend}:${arithmetic} to ${out}. Every sound machine gets the root ${bytesToHex(root)}.`,
    );
  return EXIT.done;
}
