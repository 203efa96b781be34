// Takes the ledgers of a backup into a home.
import { bytesToHex } from "@noble/hashes/utils.js";
import { messageOf, TallystickError } from "../../contract/errors.ts";
import type { LedgerHead } from "../../evidence/checkpoint.ts";
import { type Chunks, type Envelope, KIND, readEnvelopes } from "../../evidence/envelope.ts";
import { decodeExcerpt, ExcerptReader } from "../../evidence/excerpt.ts";
import { isRefusal, Refuted } from "../../evidence/refusal.ts";
import { decodeStatement } from "../../evidence/statement.ts";
import type { Trust } from "../../evidence/trust.ts";
import type { Ledger } from "./ledger.ts";
import type { Ledgers } from "./ledgers.ts";

const BATCH = { receipts: 1024, bytes: 2 ** 24 };

/**
 * Adds the receipts that the home lacks, and changes none that it has. Turns after the backup may have taken later
 * indices, so new turns go to a new ledger. The file is checked whole before anything is written.
 */
export async function restore(ledgers: Ledgers, read: () => Chunks, what: string, trust: Trust): Promise<LedgerHead[]> {
  try {
    const heads: LedgerHead[] = [];
    for await (const batch of batchesOf(read(), trust)) {
      const { head, receipts } = batch;
      if (receipts.length === 0) heads.push(head);
      if (ledgers.has(head.ledger)) await ledgers.write((ledger) => lacking(ledger, batch), head.ledger);
    }
    if (heads.length === 0) throw new TallystickError("bad-input", `${what} is not a backup: it holds no ledger`);
    await ledgers.startAfresh();
    for await (const batch of batchesOf(read(), trust)) {
      await ledgers.write((ledger) => ledger.append(lacking(ledger, batch)), batch.head.ledger);
    }
    return heads;
  } catch (error) {
    throw isRefusal(error) ? new TallystickError("bad-input", `cannot restore ${what}: ${messageOf(error)}`) : error;
  }
}

interface Batch {
  head: LedgerHead;
  first: number;
  receipts: Envelope[];
}

function lacking(ledger: Ledger, { head, first, receipts }: Batch): Envelope[] {
  const held = receipts.slice(0, Math.max(0, ledger.size - first));
  const fork = held.findIndex((receipt, at) => !ledger.holds(receipt, first + at));
  if (fork < 0) return receipts.slice(held.length);
  const place = `index ${first + fork} of ledger ${bytesToHex(head.ledger)}`;
  throw new Refuted("ledger-fork", "signer", `it and this home hold different receipts at ${place}`);
}

/** Each ledger's receipts, checked, and then an empty batch. */
async function* batchesOf(chunks: Chunks, trust: Trust): AsyncGenerator<Batch> {
  let reader: ExcerptReader | undefined;
  let [receipts, bytes]: [Envelope[], number] = [[], 0];
  for await (const envelope of readEnvelopes(chunks)) {
    const { kind, offset, attachment } = envelope;
    if (kind === KIND.succession) {
      trust.learn(envelope, offset);
      continue;
    }
    if (kind === KIND.excerpt) {
      reader?.checkWhole();
      reader = new ExcerptReader(decodeExcerpt(envelope));
      trust.checkCheckpoint(reader.excerpt.checkpoint);
    }
    if (!reader || reader.excerpt.first > 0 || reader.excerpt.single)
      throw new Refuted("format", "file", "it is no backup, nor a whole export");
    if (kind === KIND.path) reader.takePath(envelope);
    if (kind === KIND.receipt) {
      reader.takeReceipt(envelope);
      reader.checkTaken(envelope, decodeStatement(envelope.payload));
      receipts.push(envelope);
      bytes += attachment.length;
    }
    const {
      next,
      isWhole,
      excerpt: { checkpoint: head },
    } = reader;
    if (receipts.length > 0 && (isWhole || receipts.length === BATCH.receipts || bytes >= BATCH.bytes)) {
      yield { head, first: next - receipts.length, receipts };
      [receipts, bytes] = [[], 0];
    }
    if (!isWhole) continue;
    yield { head, first: next, receipts: [] };
    reader = undefined;
  }
  reader?.checkWhole();
}
