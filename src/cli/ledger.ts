import { createReadStream } from "node:fs";
import { toBase64 } from "@exodus/bytes/base64.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { TallystickError } from "../contract/errors.ts";
import { consistencyRanges, pathRanges } from "../contract/merkle.ts";
import { type Checkpoint, formatSaved, signCheckpoint, verifierKeyOf } from "../evidence/checkpoint.ts";
import { encodeEnvelope } from "../evidence/envelope.ts";
import { type Excerpt, endOf, leafOf, writeExcerpt } from "../evidence/excerpt.ts";
import type { Signer } from "../evidence/keys.ts";
import { decodeStatement, receiptIdOf } from "../evidence/statement.ts";
import { Trust } from "../evidence/trust.ts";
import { checkTarget, fileSource, writePieces } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { readCheckpoint } from "../host/inputs.ts";
import { openSigner } from "../host/keys.ts";
import type { Ledger } from "../host/ledger/ledger.ts";
import { Ledgers } from "../host/ledger/ledgers.ts";
import { restore as restoreLedgers } from "../host/ledger/restore.ts";
import { choosePolicy } from "../host/trust.ts";
import type { CommonOptions } from "./common.ts";
import { describeReceipt, showContent } from "./contents.ts";
import { EXIT, type Exit, notify, print, printJson, showProgress } from "./terminal.ts";

interface LedgerOptions extends Pick<CommonOptions, "json"> {
  ledger?: string;
}

const home = defaultHome();
const ledgers = new Ledgers(home);
/** The lock is let go after this many, so that turns go on during a long erase. */
const ERASE_BATCH = 2048;

function say({ json }: LedgerOptions, fields: object, text: string): Exit {
  if (json) printJson(fields);
  else print(text);
  return EXIT.done;
}

export async function list(options: LedgerOptions & { from?: number; limit: number }): Promise<Exit> {
  if (options.ledger === undefined && !ledgers.currentId) {
    notify("The ledger is empty.");
    return EXIT.done;
  }
  const id = ledgers.choose(options.ledger);
  ledgers.read(id, (ledger) => {
    const { size } = ledger;
    const first = Math.min(size, options.from ?? Math.max(0, size - options.limit));
    const end = Math.min(size, first + options.limit);
    for (let index = first; index < end; index++) listOne(ledger, index, options);
    const more = end - first < size ? "; --from and --limit show others" : "";
    notify(`${end - first} of ${size} receipts in ledger ${bytesToHex(id)}${more}.`);
  });
  const others = ledgers.ids.map(bytesToHex).filter((other) => other !== bytesToHex(id));
  if (others.length > 0) notify(`--ledger chooses another: ${others.join(", ")}.`);
  return EXIT.done;
}

function listOne(ledger: Ledger, index: number, options: LedgerOptions): void {
  const { payload, attachment } = ledger.receipt(index);
  const { timeMs, model, promptTokens, outputTokens } = decodeStatement(payload);
  const [receiptId, modelId, erased] = [bytesToHex(receiptIdOf(payload)), bytesToHex(model), attachment.length === 0];
  const tokens = `${promptTokens} + ${outputTokens} tokens${erased ? ", erased" : ""}`;
  const line = [
    String(index).padStart(6),
    receiptId.slice(0, 16),
    new Date(timeMs).toJSON(),
    modelId.slice(0, 8),
    tokens,
  ];
  say(
    options,
    { ledger: bytesToHex(ledger.id), index, receiptId, timeMs, modelId, promptTokens, outputTokens, erased },
    line.join("  "),
  );
}

export async function show(
  name: string,
  options: LedgerOptions & { out?: string; checkpoint?: string },
): Promise<Exit> {
  await checkOut(options.out, options.checkpoint);
  const [id, index, receipt] = ledgers.locate(
    name,
    ({ ledger, index }) => [ledger.id, index, ledger.receipt(index)] as const,
    options.ledger,
  );
  const content = describeReceipt({ envelope: receipt, offset: 0 });
  if (options.out === undefined && options.checkpoint === undefined && !options.json)
    return showContent("receipt", content, options);

  const signer = await openSigner(home, "receipts", notify);
  const checkpoint = options.checkpoint === undefined ? await sign(id, signer) : await readOwn(options.checkpoint, id);
  if (index >= checkpoint.size) {
    throw new TallystickError(
      "bad-input",
      `${options.checkpoint} has size ${checkpoint.size}, so it does not hold index ${index}`,
    );
  }
  if (options.out !== undefined) await writeExcerpts(options.out, signer, [{ checkpoint, first: index, single: true }]);
  const path = ledgers.read(id, (ledger) =>
    pathRanges([0, checkpoint.size], [index]).map((range) => toBase64(ledger.rootOf(range))),
  );
  const proof = {
    receipt: toBase64(encodeEnvelope(receipt)),
    checkpoint: checkpoint.text,
    leaf: toBase64(leafOf(receipt)),
    inclusion: path,
  };
  return showContent("receipt", { ...content, ...(options.json && { index, ...proof }) }, options);
}

export async function checkpoint(options: LedgerOptions & { since?: string; out?: string }): Promise<Exit> {
  await checkOut(options.out, options.since);
  const id = await chooseOrStart(options);
  const signer = await openSigner(home, "receipts", notify);
  const earlier = options.since === undefined ? undefined : await readOwn(options.since, id);
  const signed = await sign(id, signer);
  const pathFrom = (size: number): Uint8Array[] =>
    ledgers.read(id, (ledger) => consistencyRanges(size, signed.size).map((range) => ledger.rootOf(range)));
  const since = earlier && { size: earlier.size, path: pathFrom(earlier.size) };
  const text = formatSaved({ checkpoint: signed, since });
  if (options.out !== undefined) await writePieces(options.out, [Buffer.from(text)]);
  const fields = {
    ledger: bytesToHex(id),
    size: signed.size,
    root: toBase64(signed.root),
    checkpoint: signed.text,
    verifierKey: verifierKeyOf(id, signer.publicKey.bytes),
    consistency: since?.path.map((hash) => toBase64(hash)),
  };
  return say(options, fields, text.trimEnd());
}

export async function exportLedger(options: LedgerOptions & { out: string; since?: string }): Promise<Exit> {
  await checkOut(options.out, options.since);
  const id = ledgers.choose(options.ledger);
  const signer = await openSigner(home, "receipts", notify);
  const first = options.since === undefined ? 0 : (await readOwn(options.since, id)).size;
  return writeAndSay({ ...options, signer }, [{ checkpoint: await sign(id, signer), first, single: false }]);
}

export async function backup(options: LedgerOptions & { out: string }): Promise<Exit> {
  await checkOut(options.out);
  const ids = options.ledger === undefined && ledgers.ids.length > 0 ? ledgers.ids : [ledgers.choose(options.ledger)];
  const signer = await openSigner(home, "receipts", notify);
  const excerpts: Excerpt[] = [];
  for (const id of ids) excerpts.push({ checkpoint: await sign(id, signer), first: 0, single: false });
  return writeAndSay({ ...options, signer }, excerpts);
}

export async function restore(path: string, options: LedgerOptions & { trust?: string[] }): Promise<Exit> {
  await fileSource(path);
  const trust = new Trust(await choosePolicy(home, options.trust));
  for (const { ledger, size } of await restoreLedgers(ledgers, () => createReadStream(path), path, trust)) {
    say(options, { ledger: bytesToHex(ledger), size }, `Restored ledger ${bytesToHex(ledger)}, with ${size} receipts.`);
  }
  notify(`New turns go to a new ledger, ${bytesToHex(ledgers.choose())}, so that no index is signed twice.`);
  return EXIT.done;
}

export async function check(options: LedgerOptions & { checkpoint?: string[] }): Promise<Exit> {
  const held = await Promise.all(
    (options.checkpoint ?? []).map(async (path) => [path, (await readCheckpoint(path)).checkpoint] as const),
  );
  const chosen = ledgers.choose(options.ledger);
  for (const id of options.ledger === undefined ? ledgers.ids : [chosen]) {
    const { size, root } = await ledgers.head(id);
    ledgers.read(id, (ledger) => {
      for (const index of ledger.check(size)) showProgress("checking", index + 1, size);
    });
    say(
      options,
      { ledger: bytesToHex(id), size, root: toBase64(root) },
      `Ledger ${bytesToHex(id)} is sound, and complete up to ${size} receipts.`,
    );
  }
  const faults = held.flatMap(([path, earlier]) => mismatch(path, earlier) ?? []);
  for (const fault of faults) notify(fault);
  return faults.length > 0 ? EXIT.refuted : EXIT.done;
}

export async function erase(
  names: string[],
  options: LedgerOptions & { before?: number; all?: boolean },
): Promise<Exit> {
  const { before, all } = options;
  if (Number(names.length > 0) + Number(before !== undefined) + Number(all ?? false) !== 1) {
    throw new TallystickError(
      "bad-input",
      "name the receipts to erase, or give --before DATE, or --all; only one of these",
    );
  }
  const named = names.map((name) =>
    ledgers.locate(name, ({ ledger, index }) => [ledger.id, index] as const, options.ledger),
  );
  let erased = 0;
  const eraseRun = (id: Uint8Array, first: number, end: number): Promise<void> =>
    ledgers.write((ledger) => {
      for (let index = first; index < end; index++) erased += Number(ledger.erase(index, before));
      ledger.sync();
    }, id);
  for (const [id, index] of named) await eraseRun(id, index, index + 1);
  for (const id of named.length > 0
    ? []
    : options.ledger === undefined
      ? ledgers.ids
      : [ledgers.choose(options.ledger)]) {
    const { size } = await ledgers.head(id);
    for (let first = 0; first < size; first += ERASE_BATCH) {
      const end = Math.min(size, first + ERASE_BATCH);
      await eraseRun(id, first, end);
      showProgress("erasing", end, size);
    }
  }
  return say(
    options,
    { erased },
    `Erased ${erased} ${erased === 1 ? "transcript" : "transcripts"}. The statements stay, so the ledger is whole.`,
  );
}

async function checkOut(out?: string, input?: string): Promise<void> {
  if (out !== undefined) await checkTarget(out, input === undefined ? [] : [input]);
}

async function chooseOrStart({ ledger }: LedgerOptions): Promise<Uint8Array> {
  return ledger === undefined ? (ledgers.currentId ?? ledgers.write(({ id }) => id)) : ledgers.choose(ledger);
}

async function sign(id: Uint8Array, signer: Signer): Promise<Checkpoint> {
  return signCheckpoint(await ledgers.head(id), signer);
}

/** Why no ledger here ever stood as this checkpoint says, if none did. */
function mismatch(path: string, earlier: Checkpoint): string | undefined {
  const name = bytesToHex(earlier.ledger);
  if (!ledgers.ids.some((id) => bytesToHex(id) === name))
    return `${path} is of ledger ${name}, which is not in this home`;
  return ledgers.read(earlier.ledger, (ledger) => {
    if (ledger.size < earlier.size)
      return `${path} has size ${earlier.size}, and ledger ${name} has only ${ledger.size} receipts`;
    return ledger.extends(earlier) ? undefined : `ledger ${name} does not begin as ${path} says`;
  });
}

async function readOwn(path: string, id: Uint8Array): Promise<Checkpoint> {
  const earlier = (await readCheckpoint(path)).checkpoint;
  const name = bytesToHex(earlier.ledger);
  const fault =
    mismatch(path, earlier) ??
    (name === bytesToHex(id) ? undefined : `${path} is of another ledger; pass --ledger ${name}`);
  if (fault) throw new TallystickError("bad-input", fault);
  return earlier;
}

async function writeAndSay(
  options: LedgerOptions & { out: string; signer: Signer },
  excerpts: Excerpt[],
): Promise<Exit> {
  await writeExcerpts(options.out, options.signer, excerpts);
  for (const {
    checkpoint: { ledger, size, text },
    first,
  } of excerpts) {
    const fields = { ledger: bytesToHex(ledger), first, size, checkpoint: text, path: options.out };
    say(
      options,
      fields,
      `Wrote ${size - first} receipts of ledger ${fields.ledger} to ${options.out}, up to size ${size}.`,
    );
  }
  return EXIT.done;
}

/** The file holds conversations, so only its owner may read it. */
function writeExcerpts(path: string, { lineage }: Signer, excerpts: Excerpt[]): Promise<void> {
  function* pieces(): Generator<Uint8Array> {
    yield* lineage;
    for (const excerpt of excerpts) {
      const ledger = ledgers.open(excerpt.checkpoint.ledger);
      const receipt = (index: number): ReturnType<Ledger["receipt"]> => {
        showProgress("exporting", index + 1 - excerpt.first, endOf(excerpt) - excerpt.first);
        return ledger.receipt(index);
      };
      try {
        yield* writeExcerpt({ receipt, rootOf: (range) => ledger.rootOf(range) }, excerpt);
      } finally {
        ledger.close();
      }
    }
  }
  return writePieces(path, pieces(), 0o600);
}
