// The command line. A command's code is loaded only when it runs, which keeps start-up short.
import { constants } from "node:os";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { TallystickError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { Undecided } from "../evidence/refusal.ts";
import { complain, EXIT, type Exit, endProgress } from "./terminal.ts";
import { DESCRIPTION, VERSION } from "./version.ts";

const MOST_THREADS = 256;

function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
}

function percentage(text: string): number {
  const percent = /^(\d+(\.\d{1,4})?)%?$/.test(text) ? Number.parseFloat(text) : 0;
  if (percent > 0 && percent <= 100) return percent;
  throw new InvalidArgumentError("It must be a number from 0.0001 to 100.");
}

/** Only forms that mean the same everywhere. A date alone is its midnight in UTC. */
function instant(text: string): number {
  const [, date, time] = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/.exec(text) ?? [];
  // Date.parse would take 30 February for a day in March.
  if (date && new Date(date).toJSON()?.startsWith(date) && Date.parse(date + (time ?? "")) >= 0)
    return Date.parse(text);
  throw new InvalidArgumentError(
    "It must be a date such as 2027-01-31, or a time with its zone such as 2027-01-31T12:00Z.",
  );
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function choice(flags: string, help: string, choices: string[]): Option {
  return new Option(flags, help).choices(choices).default(choices[0]);
}

/** An action that loads its command, and passes it the arguments and every option. */
function lazily(load: () => Promise<(...parameters: never[]) => Promise<Exit>>): (this: Command) => Promise<void> {
  return async function (this: Command) {
    const run = await load();
    process.exitCode = await run(...([...this.processedArgs, this.optsWithGlobals()] as never[]));
  };
}

const MODEL_HELP = "a hub name (owner/name[@revision]), a checkpoint folder or a converted file";

const TRUST_HELP = "a key's text, file or folder; repeatable; replaces stored trust";
const ANY_COUNT = wholeNumber(0, Number.MAX_SAFE_INTEGER);

/** A command that reads signed evidence, and may need its model. */
function auditing(name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .option("--trust <key>", TRUST_HELP, collect)
    .option("--max-download <gib>", "the most GiB to download for a model", wholeNumber(0, 2 ** 20), 20);
}

const program = new Command("tallystick")
  .description(DESCRIPTION)
  .version(VERSION)
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: (message) => complain(message.replace(/^error: /, "").trimEnd()) })
  .exitOverride()
  .option("--json", "print JSON instead of text")
  .option("--offline", "make no network call")
  .addOption(choice("--backend <name>", "where to compute", ["auto", "cuda", "cpu", "wasm"]))
  .addOption(choice("--arithmetic <name>", "how to take inner products", ["direct", "ring"]))
  .option("--threads <n>", "threads to compute with (default: one a core, up to 16)", wholeNumber(1, MOST_THREADS))
  .option("--recipe <name>", "how to convert a checkpoint: q8, or q4 for 4-bit weights", "q8");

program
  .command("run")
  .description("answer a prompt, and sign a receipt for the turn")
  .argument("[prompt]", "the user's message (default: standard input)")
  .option("--model <model>", MODEL_HELP)
  .option("--messages <file>", "take the prompt from a JSON array of OpenAI messages")
  .option("--tokens <file>", "take the prompt from a JSON array of token ids")
  .option("--raw", "skip the chat template")
  .option("--system <text>", "put this system message first")
  .option("--template-args <json>", `variables for the chat template, such as '{"enable_thinking":false}'`)
  .option("--max-tokens <n>", "stop after this many tokens")
  .option("--temperature <t>", "0 to 100; 0 always picks the best token")
  .option("--top-k <n>", "draw from the n best tokens; 0 for all")
  .option("--top-p <p>", "draw from the best tokens that hold this share, 0 to 1")
  .option("--min-p <p>", "draw from tokens at least this likely beside the best, 0 to 1")
  .option("--repetition-penalty <r>", "above 0, up to 10")
  .option("--frequency-penalty <f>", "-2 to 2")
  .option("--presence-penalty <f>", "-2 to 2")
  .option("--seed <n>", "seed of the draws (default: random)")
  .option("--stop <text>", "stop before this text; repeatable", collect)
  .option("--ignore-eos", "go on past the model's end of turn")
  .option("--no-speculation", "decode one token at a step, as this release always does")
  .option("--nonce <text>", "text of your own, to tie the receipt to this call")
  .option("--context <n>", "hold fewer positions than the model can", wholeNumber(1, LIMITS.positions))
  .option("--receipt <file>", "also write the receipt here")
  .action(lazily(async () => (await import("./run.ts")).run));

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
  .action(lazily(async () => (await import("./verify.ts")).verify));

auditing("worker", "replay receipts for verify --queue, and answer with signed verdicts")
  .requiredOption("--queue <url>", "a Redis or Valkey, as redis://host:port")
  .option("--model <model>", `also have this model: ${MODEL_HELP}`)
  .option("--jobs <n>", "receipts to replay together", wholeNumber(1, 1024), 8)
  .action(lazily(async () => (await import("./worker.ts")).worker));

const RECEIPT_HELP = "take this receipt's turn as the work, not the built-in suite";

auditing("cross-check", "compare two machines at every operation: exit 0 if identical, 1 if not")
  .argument("[a]", "a back end such as cpu or wasm:ring, or a trace file (default: the best back end)")
  .argument("[b]", "likewise (default: wasm:ring; or the best back end, if a is a file)")
  .option("--receipt <file>", RECEIPT_HELP)
  .option("--model <model>", `the work's model: ${MODEL_HELP}`)
  .option("--proof <file>", "write a fault proof against the side that is wrong")
  .action(lazily(async () => (await import("./cross-check.ts")).crossCheck));

auditing("trace", "sign this machine's output of every operation, for cross-check elsewhere")
  .requiredOption("--out <file>", "write the trace here")
  .option("--receipt <file>", RECEIPT_HELP)
  .option("--model <model>", `the receipt's model: ${MODEL_HELP}`)
  .action(lazily(async () => (await import("./trace.ts")).trace));

program
  .command("inspect")
  .description("show what any evidence or model file says, without verifying it")
  .argument("<file>", "a file, base64, - for standard input, or last")
  .action(lazily(async () => (await import("./inspect.ts")).inspect));

program
  .command("score")
  .description("measure perplexity and bits per byte")
  .argument("[text-file]", "the text, or - for standard input")
  .option("--model <model>", MODEL_HELP)
  .option("--tokens <file>", "score a JSON array of token ids instead")
  .option("--context <n>", "positions in one window (default: the model's context)", wholeNumber(1, LIMITS.positions))
  .option("--logits <file>", "write every position's logits, as little-endian Q16 int32")
  .action(lazily(async () => (await import("./score.ts")).score));

program
  .command("convert")
  .description("convert a checkpoint to integers")
  .argument("<model>", "a hub name (owner/name[@revision]) or a checkpoint folder")
  .option("--out <file>", "write the model here, not into the store")
  .action(lazily(async () => (await import("./convert.ts")).convert));

const models = program.command("models").description("the converted models that are stored here");

models
  .command("list")
  .description("show each one's id, size and origin")
  .action(lazily(async () => (await import("./models.ts")).listModels));

models
  .command("remove")
  .description("delete a model")
  .argument("<model>", "its id, or the first 8 digits or more; or a hub name, for all that came from it")
  .action(lazily(async () => (await import("./models.ts")).removeModels));

const keys = program.command("keys").description("the keys that sign here, and those that are trusted");
const KEY_HELP = "a key's text, or a file of it, perhaps in PEM";

function ownKey(name: string, description: string): Command {
  return keys
    .command(name)
    .description(description)
    .addOption(choice("--role <role>", "what the key signs", ["receipts", "verdicts"]))
    .option("--pem", "print it in PEM form");
}

ownKey("show", "print the public key, to give to those who verify").action(
  lazily(async () => (await import("./keys.ts")).showKey),
);
ownKey("rotate", "sign with a new key, which the old one vouches for").action(
  lazily(async () => (await import("./keys.ts")).rotate),
);

keys
  .command("trust")
  .description("trust keys from now on, or take in their revocations")
  .argument("<key...>", `${KEY_HELP}; or a folder of such files`)
  .action(lazily(async () => (await import("./keys.ts")).trust));

keys
  .command("revoke")
  .description("stop trusting a key")
  .argument("<key>", KEY_HELP)
  .option("--after <checkpoint>", "keep the receipts that this checkpoint file holds")
  .action(lazily(async () => (await import("./keys.ts")).revoke));

keys
  .command("list")
  .description("show each key, and whether it is trusted")
  .action(lazily(async () => (await import("./keys.ts")).listKeys));

const ledger = program
  .command("ledger")
  .description("the log of every turn that was signed here")
  .option("--ledger <id>", "an earlier ledger of this home, by the start of its id");
const NAME_HELP = "last, an index, or 8 or more digits of its id";

ledger
  .command("list")
  .description("show the latest receipts")
  .option("--from <index>", "start here instead", ANY_COUNT)
  .option("--limit <n>", "show this many", ANY_COUNT, 100)
  .action(lazily(async () => (await import("./ledger/list.ts")).list));

ledger
  .command("show")
  .description("show one receipt")
  .argument("<receipt>", NAME_HELP)
  .option("--out <file>", "write it, with the proof that the ledger holds it")
  .option("--checkpoint <file>", "prove that against this checkpoint, not a new one")
  .action(lazily(async () => (await import("./ledger/show.ts")).show));

ledger
  .command("checkpoint")
  .description("sign the ledger's size and root")
  .option("--since <file>", "also prove that it extends this earlier checkpoint")
  .option("--out <file>", "also write it here")
  .action(lazily(async () => (await import("./ledger/checkpoint.ts")).checkpoint));

ledger
  .command("export")
  .description("write every receipt under a checkpoint, for an auditor")
  .requiredOption("--out <file>", "write it here")
  .option("--since <file>", "leave out the receipts that this earlier checkpoint holds")
  .action(lazily(async () => (await import("./ledger/export.ts")).exportLedger));

ledger
  .command("check")
  .description("read everything stored, and check each hash and signature")
  .option("--checkpoint <file>", "also demand that it extends this checkpoint; repeatable", collect)
  .action(lazily(async () => (await import("./ledger/upkeep.ts")).check));

ledger
  .command("erase")
  .description("destroy transcripts for good; their statements stay")
  .argument("[receipt...]", NAME_HELP)
  .option("--before <date>", "all that claim an earlier time", instant)
  .option("--all", "every one")
  .action(lazily(async () => (await import("./ledger/upkeep.ts")).erase));

ledger
  .command("backup")
  .description("write all of this home's ledgers to one file, while turns go on")
  .requiredOption("--out <file>", "write it here")
  .action(lazily(async () => (await import("./ledger/export.ts")).backup));

ledger
  .command("restore")
  .description("take in a backup, and start a new ledger for later turns")
  .argument("<file>", "a backup, or a whole export")
  .option("--trust <key>", TRUST_HELP, collect)
  .action(lazily(async () => (await import("./ledger/upkeep.ts")).restore));

program
  .command("doctor")
  .description("show which back ends work here, and test them")
  .action(lazily(async () => (await import("./doctor.ts")).doctor));

/** Exit 1 is a finding, so no other failure may end with it, as Node's and commander's would. */
function exitFor(error: unknown): Exit {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.failed;
  if (error instanceof Undecided) {
    complain(error.message);
    return EXIT.undecided;
  }
  if (!(error instanceof TallystickError)) {
    complain(process.env.TALLYSTICK_DEBUG ? `${(error as Error).stack}` : `internal error: ${error}`);
    return EXIT.failed;
  }
  complain(error.message);
  return error.code === "seal-broken" ? EXIT.refuted : EXIT.failed;
}

process.on("uncaughtException", (error) => process.exit(exitFor(error)));
process.on("exit", endProgress);
// A reader that has left, such as head, is no failure. The command still finishes, and gives its own exit code.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code === "EPIPE") return;
    if (stream === process.stdout) complain(`cannot write to standard output: ${error.message}`);
    process.once("exit", () => (process.exitCode = EXIT.failed));
  });
}
// Exiting, unlike dying, removes temporary files. A command that can end gracefully adds a listener of its own.
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  process.on(signal, () => process.listenerCount(signal) === 1 && process.exit(128 + constants.signals[signal]));
}

await program.parseAsync().catch((error) => {
  process.exitCode = exitFor(error);
});
