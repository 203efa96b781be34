// The command line. A command's code is loaded only when it runs, which keeps start-up short.

import { constants } from "node:os";
import { setFlagsFromString } from "node:v8";
import { Command, CommanderError } from "commander";
import { TallystickError } from "../contract/errors.ts";
import { ARITHMETICS, BACKEND_CHOICES, MOST_THREADS } from "../engine/backend.ts";
import { Undecided } from "../evidence/refusal.ts";
import { DESCRIPTION, VERSION } from "../library/version.ts";
import { addEvidenceCommands } from "./commands/evidence.ts";
import { addKeyCommands, addLedgerCommands, addModelCommands } from "./commands/home.ts";
import { choice, lazily, localLimit, wholeNumber } from "./commands/options.ts";
import { addTurnCommands } from "./commands/turns.ts";
import { complain, EXIT, type Exit, endProgress } from "./terminal.ts";

// V8 would optimise the tokenizer's large loading functions, which run once, on the cores that load the model.
setFlagsFromString("--wasm-tiering-budget=50000000");

const program = new Command("tallystick")
  .description(DESCRIPTION)
  .version(VERSION)
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: (message) => complain(message.replace(/^error: /, "").trimEnd()) })
  .exitOverride()
  .option("--json", "print JSON instead of text")
  .option("--offline", "make no network call")
  .addOption(choice("--backend <name>", "where to compute", BACKEND_CHOICES))
  .addOption(choice("--arithmetic <name>", "how to take inner products", ARITHMETICS))
  .option("--threads <n>", "threads to compute with (default: one a core, up to 16)", wholeNumber(1, MOST_THREADS))
  .option("--recipe <name>", "how to convert a checkpoint: q8, or q4 for 4-bit weights", "q8")
  .option("--local-limit <name=n>", "change one of this program's own limits; repeatable", localLimit);

for (const add of [addTurnCommands, addEvidenceCommands, addModelCommands, addKeyCommands, addLedgerCommands])
  add(program);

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
