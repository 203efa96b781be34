// Part of a ledger, with proof. Each receipt comes with the hashes that the checker still lacks, so it is checked
// against the checkpoint as it arrives: one pass, no memory to speak of, and the first bad index is known.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import * as v from "valibot";
import { decodeText } from "../contract/decode.ts";
import { joinBytes } from "../contract/digest.ts";
import {
  Frontier,
  HASH_BYTES,
  isIncluded,
  leafHash,
  pathRanges,
  type Range,
  splitHashes,
  type TreeHead,
} from "../contract/merkle.ts";
import { pack } from "../contract/pack.ts";
import { bytes, countSchema } from "../contract/schema.ts";
import { type Checkpoint, parseCheckpoint } from "./checkpoint.ts";
import { type Envelope, encodeEnvelope, encodeHead, KIND, unsignedEnvelope } from "./envelope.ts";
import { type Blame, Refuted } from "./refusal.ts";
import { decodeMap, readUnsigned } from "./signed-map.ts";
import type { Statement } from "./statement.ts";
import { matchTranscript } from "./transcript.ts";

const headSchema = v.strictObject({ checkpoint: bytes(), first: countSchema, single: v.boolean() });

/** An export runs from `first` to the checkpoint's size, so nobody can drop its last receipts. An inclusion proof is `single`. */
export interface Excerpt {
  checkpoint: Checkpoint;
  first: number;
  single: boolean;
}

export function endOf({ checkpoint, first, single }: Excerpt): number {
  return single ? first + 1 : checkpoint.size;
}

/** A receipt's leaf leaves out its transcript, so that erasing one changes no hash. */
export function leafOf(receipt: Envelope): Uint8Array {
  return leafHash(encodeHead(receipt));
}

/** Why a statement does not belong at this place, if it does not. */
export function placeFault(statement: Statement, ledger: Uint8Array, index: number): string | undefined {
  if (statement.index === index && equalBytes(statement.ledger, ledger)) return undefined;
  return `was signed for index ${statement.index} of ledger ${bytesToHex(statement.ledger)}`;
}

export interface Log {
  receipt(index: number): Envelope;
  rootOf(range: Range): Uint8Array;
}

export function* writeExcerpt(log: Log, excerpt: Excerpt): Generator<Uint8Array> {
  const { checkpoint, first, single } = excerpt;
  yield encodeEnvelope(
    unsignedEnvelope(KIND.excerpt, pack({ checkpoint: utf8ToBytes(checkpoint.text), first, single })),
  );
  const ahead: Range[] = [[0, checkpoint.size]];
  for (let index = first; index < endOf(excerpt); index++) {
    const ranges = pathRanges(ahead.pop() as Range, [index]);
    ahead.push(...ranges.filter(([start]) => start > index).reverse());
    if (ranges.length > 0)
      yield encodeEnvelope(unsignedEnvelope(KIND.path, joinBytes(ranges.map((range) => log.rootOf(range)))));
    yield encodeEnvelope(log.receipt(index));
  }
}

export function decodeExcerpt({ attachment }: Envelope): Excerpt {
  return readUnsigned("format", () => {
    const { checkpoint: note, first, single } = decodeMap(headSchema, attachment, "the head of the export");
    const what = "the export's checkpoint";
    const excerpt = { checkpoint: parseCheckpoint(decodeText(note, what), what), first, single };
    if (first + Number(single) <= excerpt.checkpoint.size) return excerpt;
    throw new Refuted("format", "file", `the export starts at index ${first}, past its checkpoint`);
  });
}

/** Follows the envelopes after an excerpt's head. */
export class ExcerptReader {
  readonly excerpt: Excerpt;
  /** The index of the receipt that must come next. */
  next: number;
  /** The subtrees still to come, the nearest last, with roots that are known to be under the checkpoint. */
  readonly #ahead: { range: Range; root: Uint8Array }[];
  readonly #behind = new Frontier();
  #path?: Uint8Array;
  readonly #onSize: (behind: TreeHead) => unknown;

  /** `onSize` sees the ledger as it stood at each size that the excerpt passes. */
  constructor(excerpt: Excerpt, onSize: (behind: TreeHead) => unknown = () => {}) {
    const { size, root } = excerpt.checkpoint;
    this.excerpt = excerpt;
    this.next = excerpt.first;
    this.#ahead = [{ range: [0, size], root }];
    this.#onSize = onSize;
  }

  get isWhole(): boolean {
    return this.next === endOf(this.excerpt);
  }

  takePath({ attachment }: Envelope): void {
    if (this.#path) throw refutedAt(this.next, "file", "has two paths before it");
    this.#path = attachment;
  }

  takeReceipt(receipt: Envelope): void {
    const index = this.next;
    const { range, root } = this.#ahead.pop() as { range: Range; root: Uint8Array };
    // A copy, so that no chunk of the file is held for long.
    const hashes = Uint8Array.from(this.#path ?? []);
    const [leaf, path] = [leafOf(receipt), splitHashes(hashes)];
    if (hashes.length % HASH_BYTES !== 0 || !isIncluded(range, root, [index], [leaf], path)) {
      throw refutedAt(this.next, "file", "is not the one that the checkpoint holds: one was removed, moved or changed");
    }
    const subtrees = pathRanges(range, [index])
      .map((beside, at) => ({ range: beside, root: path[at] }))
      .reverse();
    for (const subtree of subtrees) {
      if (subtree.range[0] > index) this.#ahead.push(subtree);
      else this.#behind.push(subtree.root, subtree.range[1] - subtree.range[0]);
    }
    if (index === this.excerpt.first) this.#onSize(this.#behind);
    this.#behind.push(leaf);
    this.#onSize(this.#behind);
    this.#path = undefined;
    this.next++;
  }

  /** The receipt just taken must claim the place where it stands, and have its own transcript or none. */
  checkTaken({ attachment }: Envelope, statement: Statement): void {
    const index = this.next - 1;
    const fault = placeFault(statement, this.excerpt.checkpoint.ledger, index);
    if (fault) throw refutedAt(index, "signer", fault);
    try {
      if (attachment.length > 0) matchTranscript(attachment, statement, 0);
    } catch {
      throw refutedAt(index, "file", "has a transcript that was changed");
    }
  }

  checkWhole(): void {
    const { size, root } = this.excerpt.checkpoint;
    if (size === 0 && !equalBytes(root, this.#behind.root))
      throw new Refuted("ledger", "signer", "its checkpoint has size 0, and not the root of an empty tree");
    if (!this.isWhole) throw refutedAt(this.next, "file", `is missing: the checkpoint has size ${size}`);
  }
}

function refutedAt(index: number, blame: Blame, fault: string): Refuted {
  return new Refuted("ledger", blame, `the receipt at index ${index} ${fault}`, { index });
}
