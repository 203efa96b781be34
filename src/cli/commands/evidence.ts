// The commands that check evidence.
import type { Command } from "commander";
import { collect, lazily, MODEL_HELP, percentage, TRUST_HELP, wholeNumber } from "./options.ts";

export function addEvidenceCommands(program: Command): void {
  /** A command that reads signed evidence, and may need its model. */
  function auditing(name: string, description: string): Command {
    return program
      .command(name)
      .description(description)
      .option("--trust <key>", TRUST_HELP, collect)
      .option("--max-download <gib>", "the most GiB to download for a model", wholeNumber(0, 2 ** 20), 20);
  }

  auditing("verify", "check receipts, exports, verdicts and proofs: exit 0 if verified, 1 if refuted, 3 if undecided")
    .argument("<path...>", "files, folders, base64, - for standard input, or last")
    .option("--model <model>", `demand this model: ${MODEL_HELP}`)
    .option("--model-id <id>", "demand the model with this id")
    .option("--request <file>", "demand that this JSON request is the receipt's")
    .option("--response <file>", "demand that this response is the receipt's")
    .option("--checkpoint <file>", "demand that the ledger extends this checkpoint; repeatable", collect)
    .option("--complete", "demand that every receipt comes in an export")
    .option("--since <file>", "demand an export that goes on from this checkpoint, which you have audited", collect)
    .option("--sample <percent>", "replay only this share of the receipts, drawn at random", percentage)
    .option("--resume", "keep the replays of an audit of these paths that was cut off")
    .option("--verdict <file>", "sign each result, into this file")
    .option("--report <file>", "write the audit as one HTML page")
    .option("--queue <url>", "have workers replay, through this Redis or Valkey")
    .option("--queue-wait <seconds>", "how long to wait for the queue, or for a worker", wholeNumber(1, 2 ** 20), 60)
    .action(lazily(async () => (await import("../verify.ts")).verify));

  auditing("worker", "replay receipts for verify --queue, and answer with signed verdicts")
    .requiredOption("--queue <url>", "a Redis or Valkey, as redis://host:port")
    .option("--model <model>", `also have this model: ${MODEL_HELP}`)
    .option("--jobs <n>", "receipts to replay together", wholeNumber(1, 1024), 8)
    .action(lazily(async () => (await import("../worker.ts")).worker));

  const RECEIPT_HELP = "take this receipt's turn as the work, not the built-in suite";

  auditing("cross-check", "compare two machines at every operation: exit 0 if identical, 1 if not")
    .argument(
      "[a]",
      "a back end such as cpu or wasm:ring, a trace file, or a server's URL (default: the best back end)",
    )
    .argument("[b]", "likewise (default: wasm:ring; or the best back end, if a is not one)")
    .option("--receipt <file>", RECEIPT_HELP)
    .option("--model <model>", `the work's model: ${MODEL_HELP}`)
    .option("--proof <file>", "write a fault proof against the side that is wrong")
    .action(lazily(async () => (await import("../cross-check.ts")).crossCheck));

  auditing("trace", "sign this machine's output of every operation, for cross-check elsewhere")
    .requiredOption("--out <file>", "write the trace here")
    .option("--receipt <file>", RECEIPT_HELP)
    .option("--model <model>", `the receipt's model: ${MODEL_HELP}`)
    .action(lazily(async () => (await import("../trace.ts")).trace));

  program
    .command("page")
    .description("write the verifier for browsers, as a static site to host anywhere")
    .requiredOption("--out <folder>", "a new or empty folder")
    .option("--model <model>", `put this model beside the page: ${MODEL_HELP}; repeatable`, collect)
    .option("--hub <url>", "have the page get checkpoints from this mirror of the hub")
    .action(lazily(async () => (await import("../page.ts")).page));

  program
    .command("inspect")
    .description("show what any evidence or model file says, without verifying it")
    .argument("<file>", "a file, base64, - for standard input, or last")
    .action(lazily(async () => (await import("../inspect.ts")).inspect));
}
