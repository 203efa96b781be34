// The checkpoints that a verifier holds, and how they compare with each other.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { isConsistent } from "../../contract/merkle.ts";
import type { Checkpoint, LedgerHead, SavedCheckpoint } from "../../evidence/checkpoint.ts";
import { formatKey, type PublicKey } from "../../evidence/keys.ts";
import { isRefusal, Refuted, toRefusal, Undecided } from "../../evidence/refusal.ts";
import type { Trust } from "../../evidence/trust.ts";
import type { Finding, LedgerFacts } from "./findings.ts";

export interface Held extends SavedCheckpoint {
  path: string;
  /**
   * One that was only `found` among the paths is compared where it can be. One that is `demanded` must be. One that is
   * `audited` also stands for the receipts under it, which an export may then leave out.
   */
  standing: "found" | "demanded" | "audited";
}

export function ledgerFinding(path: string, checkpoint: Checkpoint | undefined, check: () => LedgerFacts): Finding {
  const subject = checkpoint && (() => utf8ToBytes(checkpoint.text));
  try {
    return { kind: "ledger", path, receiptId: null, subject, proved: check() };
  } catch (error) {
    return { kind: "ledger", path, receiptId: null, subject, refusal: toRefusal(error) };
  }
}

/** Nothing ties a ledger's id to one key, so if there are two, either may be the one at fault. */
export function signedBy(keys: PublicKey[]): string {
  const names = [...new Set(keys.map(formatKey))];
  const whose = names.length > 1 ? `${names.join(" and ")}, so one of them is at fault` : names[0];
  return `signed by ${whose}; a home restored from a backup, or cloned, is a possible cause`;
}

export function rewritten({ ledger, size }: LedgerHead, later: number, keys: PublicKey[]): Refuted {
  const fault = `ledger ${bytesToHex(ledger)} at size ${later} does not begin as the checkpoint of size ${size} says`;
  return new Refuted("ledger", "signer", `its history was rewritten: ${fault}. They are ${signedBy(keys)}`);
}

/** A held checkpoint needs a good signature only to speak against other evidence. */
export function signerOf({ checkpoint, path }: Held, trust: Trust): PublicKey {
  try {
    return trust.checkCheckpoint(checkpoint);
  } catch (error) {
    if (isRefusal(error)) error.message = `in ${path}: ${error.message}`;
    throw error;
  }
}

/** Once all successions are known. `unused` are those that no excerpt was compared with. */
export function* checkHeld(held: Held[], unused: Set<Held>, trust: Trust): Generator<Finding> {
  for (const [at, later] of held.entries()) {
    const { checkpoint, since } = later;
    const isOfSize = (size?: number) => (other: Held) =>
      other !== later && other.checkpoint.size === size && equalBytes(other.checkpoint.ledger, checkpoint.ledger);
    const twin = held
      .slice(0, at)
      .filter(isOfSize(checkpoint.size))
      .find((other) => !equalBytes(other.checkpoint.root, checkpoint.root));
    const earlier = twin ?? held.find(isOfSize(since?.size));
    if (!earlier) continue;
    unused.delete(later);
    unused.delete(earlier);
    yield ledgerFinding(later.path, checkpoint, () => {
      const [key, { size }] = [signerOf(later, trust), earlier.checkpoint];
      if (!twin && isConsistent(earlier.checkpoint, checkpoint, since?.path ?? [])) {
        return { key, checkpoint, entries: [size, size], isComplete: false, extended: [size] };
      }
      const keys = [signerOf(earlier, trust), key];
      if (twin) throw rewritten(twin.checkpoint, size, keys);
      throw new Refuted(
        "ledger",
        "file",
        `the proof does not show that size ${checkpoint.size} extends the checkpoint in ${earlier.path}`,
      );
    });
  }
  for (const alone of unused) {
    const { path, checkpoint, since, standing } = alone;
    if (standing === "found" && !since) continue;
    yield ledgerFinding(path, checkpoint, () => {
      signerOf(alone, trust);
      const lacking =
        standing === "found"
          ? `its checkpoint of size ${since?.size}`
          : "an export of it, or a receipt with its inclusion proof";
      throw new Undecided(
        "ledger-gap",
        `nothing here can be compared with ledger ${bytesToHex(checkpoint.ledger)}; give ${lacking}`,
      );
    });
  }
}
