// What the ledger's commands have in common.
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../../contract/errors.ts";
import type { Checkpoint } from "../../evidence/checkpoint.ts";
import { readCheckpoint } from "../../host/checkpoint.ts";
import { defaultHome } from "../../host/home.ts";
import { Ledgers } from "../../host/ledger/ledgers.ts";
import { checkTarget } from "../../host/target.ts";
import { EXIT, type Exit, notify, print, printJson } from "../terminal.ts";

export interface LedgerOptions {
  json?: boolean;
  ledger?: string;
}

export const home = defaultHome();
export const ledgers = new Ledgers(home);

export function mentionOthers(id: Uint8Array): void {
  const others = ledgers.ids.map(bytesToHex).filter((other) => other !== bytesToHex(id));
  if (others.length > 0) notify(`This home has other ledgers, which --ledger chooses: ${others.join(", ")}.`);
}

/** The one that is named, or else all. */
export function chosenLedgers({ ledger }: LedgerOptions): Uint8Array[] {
  return ledger === undefined && ledgers.ids.length > 0 ? ledgers.ids : [ledgers.choose(ledger)];
}

export function say({ json }: LedgerOptions, fields: object, text: string): Exit {
  if (json) printJson(fields);
  else print(text);
  return EXIT.done;
}

export async function checkOut(out?: string, input?: string): Promise<void> {
  if (out !== undefined) await checkTarget(out, input === undefined ? [] : [input]);
}

/** Why no ledger here ever stood as this checkpoint says, if none did. */
export function mismatch(path: string, earlier: Checkpoint): string | undefined {
  const name = bytesToHex(earlier.ledger);
  if (!ledgers.has(earlier.ledger)) return `${path} is of ledger ${name}, which is not in this home`;
  return ledgers.read(earlier.ledger, (ledger) => {
    if (ledger.size < earlier.size)
      return `${path} has size ${earlier.size}, and ledger ${name} has only ${ledger.size} receipts`;
    return ledger.extends(earlier) ? undefined : `ledger ${name} does not begin as ${path} says`;
  });
}

export async function readOwn(path: string, id: Uint8Array): Promise<Checkpoint> {
  const earlier = (await readCheckpoint(path)).checkpoint;
  const name = bytesToHex(earlier.ledger);
  const fault =
    mismatch(path, earlier) ??
    (name === bytesToHex(id) ? undefined : `${path} is of another ledger; pass --ledger ${name}`);
  if (fault) throw new TallystickError("bad-input", fault);
  return earlier;
}
