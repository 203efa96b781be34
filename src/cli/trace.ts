import { bytesToHex } from "@noble/hashes/utils.js";
import { formatKey } from "../evidence/keys.ts";
import { encodeTrace } from "../evidence/trace.ts";
import { checkChoice } from "../host/backends.ts";
import { OWNER_ONLY, writePieces } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { openSigner } from "../host/keys.ts";
import { checkTarget } from "../host/target.ts";
import { openTrust } from "./auditing.ts";
import { EXIT, type Exit, notify, print, printJson } from "./terminal.ts";
import { modelOf, receiptAssignment, suiteAssignment, type TracingOptions, traceOn } from "./tracing.ts";

export async function trace(options: TracingOptions & { out: string }): Promise<Exit> {
  const { out, receipt } = options;
  await checkTarget(
    out,
    [receipt, options.model, ...(options.trust ?? [])].filter((path) => path !== undefined),
  );
  await checkChoice(options.backend, options);
  const signer = await openSigner(defaultHome(), "receipts", notify);
  const assignment =
    receipt === undefined ? suiteAssignment() : await receiptAssignment(receipt, await openTrust(options));
  const made = await traceOn(options.backend, options, await modelOf(assignment, options), assignment, signer);
  async function* pieces(): AsyncGenerator<Uint8Array> {
    yield* signer.lineage;
    yield* encodeTrace(made);
  }
  await writePieces(out, pieces(), OWNER_ONLY);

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
