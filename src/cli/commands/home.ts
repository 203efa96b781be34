// The commands that look after the home: its models, keys and ledger.
import type { Command } from "commander";
import { choice, collect, instant, lazily, TRUST_HELP, wholeNumber } from "./options.ts";

const ANY_COUNT = wholeNumber(0, Number.MAX_SAFE_INTEGER);

export function addModelCommands(program: Command): void {
  program
    .command("convert")
    .description("convert a checkpoint to integers")
    .argument("<model>", "a hub name (owner/name[@revision]) or a checkpoint folder")
    .option("--out <file>", "write the model here, not into the store")
    .action(lazily(async () => (await import("../convert.ts")).convert));

  const models = program.command("models").description("the converted models that are stored here");

  models
    .command("list")
    .description("show each one's id, size and origin")
    .action(lazily(async () => (await import("../models.ts")).listModels));

  models
    .command("remove")
    .description("delete a model")
    .argument("<model>", "its id, or the first 8 digits or more; or a hub name, for all that came from it")
    .action(lazily(async () => (await import("../models.ts")).removeModels));
}

export function addKeyCommands(program: Command): void {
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
    lazily(async () => (await import("../keys.ts")).showKey),
  );
  ownKey("rotate", "sign with a new key, which the old one vouches for").action(
    lazily(async () => (await import("../keys.ts")).rotate),
  );

  keys
    .command("trust")
    .description("trust keys from now on, or take in their revocations")
    .argument("<key...>", `${KEY_HELP}; or a folder of such files`)
    .action(lazily(async () => (await import("../keys.ts")).trust));

  keys
    .command("revoke")
    .description("stop trusting a key")
    .argument("<key>", KEY_HELP)
    .option("--after <checkpoint>", "keep the receipts that this checkpoint file holds")
    .action(lazily(async () => (await import("../keys.ts")).revoke));

  keys
    .command("list")
    .description("show each key, and whether it is trusted")
    .action(lazily(async () => (await import("../keys.ts")).listKeys));
}

export function addLedgerCommands(program: Command): void {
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
    .action(lazily(async () => (await import("../ledger/list.ts")).list));

  ledger
    .command("show")
    .description("show one receipt")
    .argument("<receipt>", NAME_HELP)
    .option("--out <file>", "write it, with the proof that the ledger holds it")
    .option("--checkpoint <file>", "prove that against this checkpoint, not a new one")
    .action(lazily(async () => (await import("../ledger/show.ts")).show));

  ledger
    .command("checkpoint")
    .description("sign the ledger's size and root")
    .option("--since <file>", "also prove that it extends this earlier checkpoint")
    .option("--out <file>", "also write it here")
    .action(lazily(async () => (await import("../ledger/checkpoint.ts")).checkpoint));

  ledger
    .command("export")
    .description("write every receipt under a checkpoint, for an auditor")
    .requiredOption("--out <file>", "write it here")
    .option("--since <file>", "leave out the receipts that this earlier checkpoint holds")
    .action(lazily(async () => (await import("../ledger/export.ts")).exportLedger));

  ledger
    .command("check")
    .description("read everything stored, and check each hash and signature")
    .option("--checkpoint <file>", "also demand that it extends this checkpoint; repeatable", collect)
    .action(lazily(async () => (await import("../ledger/upkeep.ts")).check));

  ledger
    .command("erase")
    .description("destroy transcripts for good; their statements stay")
    .argument("[receipt...]", NAME_HELP)
    .option("--before <date>", "all that claim an earlier time", instant)
    .option("--all", "every one")
    .action(lazily(async () => (await import("../ledger/upkeep.ts")).erase));

  ledger
    .command("backup")
    .description("write all of this home's ledgers to one file, while turns go on")
    .requiredOption("--out <file>", "write it here")
    .action(lazily(async () => (await import("../ledger/export.ts")).backup));

  ledger
    .command("restore")
    .description("take in a backup, and start a new ledger for later turns")
    .argument("<file>", "a backup, or a whole export")
    .option("--trust <key>", TRUST_HELP, collect)
    .action(lazily(async () => (await import("../ledger/upkeep.ts")).restore));
}
