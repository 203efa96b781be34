// The command line. A command's code is loaded only when it runs, which keeps start-up short.
import { createRequire } from "node:module";
import { constants } from "node:os";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { TallystickError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { complain, EXIT, type Exit, endProgress } from "./terminal.ts";

const MOST_THREADS = 256;
const { version, description } = createRequire(import.meta.url)("../../package.json");

function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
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

const program = new Command("tallystick")
  .description(description)
  .version(version)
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

program
  .command("verify")
  .description("replay receipts: exit 0 if verified, 1 if refuted, 3 if undecided")
  .argument("<path...>", "files, folders, base64, - for standard input, or last")
  .option("--trust <key>", "a key's text, file or folder; repeatable; replaces stored trust", collect)
  .option("--model <model>", `demand this model: ${MODEL_HELP}`)
  .option("--model-id <id>", "demand the model with this id")
  .option("--request <file>", "demand that this JSON request is the receipt's")
  .option("--response <file>", "demand that this response is the receipt's")
  .option("--max-download <gib>", "the most GiB to download for a model", wholeNumber(0, 2 ** 20), 20)
  .action(lazily(async () => (await import("./verify.ts")).verify));

program
  .command("inspect")
  .description("show what a receipt or model file says, without verifying it")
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

program
  .command("keys")
  .description("the key that signs receipts here")
  .command("show")
  .description("print the public key, to give to those who verify")
  .action(lazily(async () => (await import("./keys.ts")).showKey));

program
  .command("doctor")
  .description("show which back ends work here, and test them")
  .action(lazily(async () => (await import("./doctor.ts")).doctor));

/** Exit 1 is a finding, so no other failure may end with it, as Node's and commander's would. */
function exitFor(error: unknown): Exit {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.failed;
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
