import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { type Checkpoint, isCheckpointSignedBy, type LedgerHead } from "./checkpoint.ts";
import { checkSignature, type Envelope, encodeHead } from "./envelope.ts";
import { formatKey, type PublicKey } from "./keys.ts";
import type { Policy, Revocation } from "./policy.ts";
import { Refuted, Undecided } from "./refusal.ts";
import type { Statement } from "./statement.ts";
import { decodeSuccession } from "./succession.ts";

/** What shows that a receipt is in a ledger. */
export interface Logged {
  /** It has been proved to be under a checkpoint that passed `checkCheckpoint`. */
  isVouchedFor: boolean;
  isIn?(head: LedgerHead): boolean;
}

/** The keys that a verifier chose, and those that they have handed over to. */
export class Trust {
  /** The successions that added a key, encoded. */
  readonly lineage: Uint8Array[] = [];
  readonly chosen: PublicKey[];
  readonly revocations: Revocation[];
  readonly #keys: PublicKey[];

  constructor({ keys, revocations }: Policy) {
    this.chosen = keys;
    this.#keys = [...keys];
    this.revocations = revocations;
  }

  /** A revoked key vouches for nobody, since a thief could have signed that too. */
  learn(envelope: Envelope, offset: number): void {
    checkSignature(envelope, offset);
    const { role, successor } = decodeSuccession(envelope);
    const next = { role, bytes: successor };
    if (!this.accepts({ role, bytes: envelope.key }) || this.#has(next)) return;
    this.#keys.push({ role, bytes: Uint8Array.from(successor) });
    this.lineage.push(encodeHead(envelope));
  }

  accepts(key: PublicKey): boolean {
    return this.#has(key) && this.#revocationsOf(key).length === 0;
  }

  check(key: PublicKey): PublicKey {
    if (this.accepts(key)) return key;
    if (this.#revocationsOf(key).length > 0) throw revoked(key, "");
    const other = this.#keys.find(({ bytes }) => equalBytes(bytes, key.bytes));
    if (other) throw new Undecided("wrong-role", `${formatKey(key)} is trusted only for ${other.role}`);
    const remedy = "get the signer's key from the signer, not from the evidence, and pass it with --trust";
    throw new Undecided("untrusted-key", `it is signed by ${formatKey(key)}, which is not trusted`, remedy);
  }

  /** A statement's own time and index prove nothing, since a thief chooses them. */
  checkReceipt({ key: bytes }: Envelope, { ledger, index }: Statement, logged: Logged): PublicKey {
    const key: PublicKey = { role: "receipts", bytes };
    const revocations = this.#revocationsOf(key);
    if (revocations.length === 0) return logged.isVouchedFor ? key : this.check(key);
    if (revocations.some(({ after }) => !after)) throw revoked(key, "");
    const heads = revocations.flatMap(({ after }) => (after && equalBytes(after.ledger, ledger) ? [after] : []));
    if (heads.length === 0 || heads.some(({ size }) => index >= size)) {
      throw revoked(key, " after a checkpoint, and this receipt is not in it");
    }
    if (logged.isVouchedFor || (this.#has(key) && heads.every((head) => logged.isIn?.(head)))) return key;
    const remedy = `ask for an export, or for "tallystick ledger show ${index} --out FILE"`;
    throw revoked(key, ` after a checkpoint, and nothing shows that this receipt is in it; ${remedy}`);
  }

  /** Gives its signer. A key that is revoked after a checkpoint still stands for that one. */
  checkCheckpoint(checkpoint: Checkpoint): PublicKey {
    const signers = this.#keys.filter((key) => isCheckpointSignedBy(checkpoint, key.bytes) !== undefined);
    const key = signers.find((signer) => signer.role === "receipts") ?? signers[0];
    const what = `the checkpoint of size ${checkpoint.size} of ledger ${bytesToHex(checkpoint.ledger)}`;
    if (!key)
      throw new Undecided("untrusted-key", `${what} is signed by no trusted key`, "pass its signer's with --trust");
    if (!isCheckpointSignedBy(checkpoint, key.bytes)) {
      throw new Refuted("signature", "file", `the signature of ${what} does not hold`);
    }
    const bounds = this.#revocationsOf(key).map(({ after }) => after);
    const own = bounds.filter((after) => !after || equalBytes(after.ledger, checkpoint.ledger));
    const isBound =
      own.length > 0 &&
      own.every((after) => after?.size === checkpoint.size && equalBytes(after.root, checkpoint.root));
    return isBound && key.role === "receipts" ? key : this.check({ role: "receipts", bytes: key.bytes });
  }

  #has({ role, bytes }: PublicKey): boolean {
    return this.#keys.some((key) => key.role === role && equalBytes(key.bytes, bytes));
  }

  #revocationsOf({ bytes }: PublicKey): Revocation[] {
    return this.revocations.filter(({ key }) => equalBytes(key.bytes, bytes));
  }
}

function revoked(key: PublicKey, when: string): Undecided {
  return new Undecided("revoked-key", `it is signed by ${formatKey(key)}, which is revoked${when}`);
}
