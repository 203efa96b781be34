// The commands that run a model.
import type { Command } from "commander";
import { collect, days, instant, lazily, MODEL_HELP, positions, shard, wholeNumber } from "./options.ts";

function withModel(command: Command): Command {
  return command
    .option("--model <model>", MODEL_HELP)
    .option("--draft <model>", "guess tokens with this smaller model, which changes no result")
    .option("--no-speculation", "decode one token at a step, and guess none from the prompt");
}

function withSettings(command: Command): Command {
  return withModel(command)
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
    .option("--nonce <text>", "text of your own, to tie the receipt to this call")
    .option("--context <n>", "hold fewer positions than the model can", positions);
}

const KEY_FILE_HELP = "sign with this Ed25519 private key, in PEM, and not the home's";

export function addTurnCommands(program: Command): void {
  withSettings(program.command("run"))
    .description("answer a prompt, and sign a receipt for the turn")
    .argument("[prompt]", "the user's message (default: standard input)")
    .option("--messages <file>", "take the prompt from a JSON array of OpenAI messages")
    .option("--tokens <file>", "take the prompt from a JSON array of token ids")
    .option("--raw", "skip the chat template")
    .option("--receipt <file>", "also write the receipt here")
    .action(lazily(async () => (await import("../run.ts")).run));

  withSettings(program.command("chat"))
    .description("talk with a model; each turn's receipt is chained to the last")
    .option("--receipt <file>", "also write all the receipts here")
    .action(lazily(async () => (await import("../chat.ts")).chat));

  withModel(program.command("batch"))
    .description("answer a file of requests, with one digest for all the results")
    .argument("<in>", "a request on each line, as the server takes it; - for standard input")
    .requiredOption("--out <file>", "write a completion for each here")
    .option("--resume", "keep the results that the output has")
    .option("--shard <i/n>", "take only every nth request, from the ith", shard)
    .option("--date <date>", "the time that the template sees and the receipts claim (default: now)", instant)
    .option("--signing-key-file <file>", KEY_FILE_HELP)
    .action(lazily(async () => (await import("../batch.ts")).batch));

  withModel(program.command("serve"))
    .description("serve OpenAI's API, with a receipt for every turn")
    .option("--alias <name>", "a name that requests may give the model; repeatable", collect)
    .option("--host <address>", "where to listen; any but loopback needs API keys", "127.0.0.1")
    .option("--port <n>", "0 takes a free one", wholeNumber(0, 65_535), 8080)
    .option("--api-key-file <file>", "demand one of these keys, a line each")
    .option("--signing-key-file <file>", KEY_FILE_HELP)
    .option("--retain <days>", "erase transcripts once they are this old", days)
    .option("--system <text>", "put this system message first in every chat; receipts declare it")
    .option("--max-tokens <n>", "the default for requests that give none", positions)
    .option("--context <n>", "hold fewer positions than the model can", positions)
    .option("--max-running <n>", "turns that run together", wholeNumber(1, 4096), 64)
    .option("--max-queued <n>", "turns that may wait", wholeNumber(0, 2 ** 20), 1024)
    .option("--kv-memory <mib>", "for running turns (default: half of what is free)", wholeNumber(1, 2 ** 30))
    .option(
      "--prefix-cache <mib>",
      "for earlier turns' beginnings (default: 128 to 1024, by the model)",
      wholeNumber(0, 2 ** 30),
    )
    .option("--no-model-download", "do not let callers download the weights, as the verifier's page does")
    .option("--grace <seconds>", "how long running turns may go on at shutdown", wholeNumber(0, 86_400), 30)
    .action(lazily(async () => (await import("../serve.ts")).serve));

  program
    .command("score")
    .description("measure perplexity and bits per byte")
    .argument("[text-file]", "the text, or - for standard input")
    .option("--model <model>", MODEL_HELP)
    .option("--tokens <file>", "score a JSON array of token ids instead")
    .option("--context <n>", "positions in one window (default: the model's context)", positions)
    .option("--logits <file>", "write every position's logits, as little-endian Q16 int32")
    .action(lazily(async () => (await import("../score.ts")).score));
}
