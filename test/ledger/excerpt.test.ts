import { describe, expect, test } from "vitest";
import { merkleRoot } from "../../src/contract/merkle.ts";
import { signCheckpoint } from "../../src/evidence/checkpoint.ts";
import { decodeEnvelope, encodeEnvelope, KIND } from "../../src/evidence/envelope.ts";
import { leafOf, writeExcerpt } from "../../src/evidence/excerpt.ts";
import { decodeStatement } from "../../src/evidence/statement.ts";
import { signSuccession } from "../../src/evidence/succession.ts";
import { checkAll, refuted, undecided, VERIFIED } from "../audit/check.ts";
import { forge } from "../support/forge.ts";
import { hex, loadTiny, memoryNotary, SIGNER, signerOf, turnOn } from "../support/tiny.ts";

const SIZE = 11;
const notary = memoryNotary();
const model = await loadTiny();
for (let index = 0; index < SIZE; index++) await turnOn(model, { prompt: [index], max_tokens: 1 }, { notary });
const receipts = notary.stored;
const { ledger } = decodeStatement(receipts[0].payload);
const resigned = (receipt, options = {}) =>
  decodeEnvelope(forge(encodeEnvelope(receipt), ({ statement }) => statement.timeMs++, options));

const checkpointOf = (log, signer = SIGNER) =>
  signCheckpoint({ ledger, size: log.length, root: merkleRoot(log.map(leafOf)) }, signer);
const holding = (...logs) => ({
  held: logs.map((log) => ({ checkpoint: checkpointOf(log), path: "held", standing: "demanded" })),
});

const audited = (log) => ({ held: [{ checkpoint: checkpointOf(log), path: "held", standing: "audited" }] });

/** Its envelopes, encoded. */
function excerptOf(log, { first = 0, single = false, signer = SIGNER } = {}) {
  const leaves = log.map(leafOf);
  const source = { receipt: (index) => log[index], rootOf: (range) => merkleRoot(leaves, range) };
  return [...writeExcerpt(source, { checkpoint: checkpointOf(log, signer), first, single })];
}

const ledgerFindings = async (chunks, options = {}) =>
  (await checkAll(chunks, options)).filter(({ kind }) => kind === "ledger");
const whole = excerptOf(receipts);
const placeOf = (index) => whole.findIndex((bytes) => hex(bytes) === hex(encodeEnvelope(receipts[index])));
const badAt = (index, blame = "file") => ({ ...refuted("ledger", new RegExp(`index ${index} `), blame), index });

test("an export from any earlier checkpoint is complete, and any one receipt can be proved", async () => {
  for (let size = 0; size <= SIZE; size++) {
    const log = receipts.slice(0, size);
    for (let first = 0; first <= size; first++) {
      const found = await checkAll(excerptOf(log, { first }), audited(log.slice(0, first)));
      expect(found).toMatchObject([
        ...Array(size - first).fill(VERIFIED),
        { ...VERIFIED, isComplete: true, entries: [first, size], extended: [first] },
      ]);
      if (first === size) continue;
      expect(await checkAll(excerptOf(log, { first, single: true }), holding(log))).toMatchObject([
        VERIFIED,
        { ...VERIFIED, isComplete: false },
      ]);
    }
  }
});

describe("the first bad index is named", () => {
  const indices = [...receipts.keys()];

  test.each(indices)("when receipt %i is removed, changed, signed again or followed by nothing", async (index) => {
    const at = placeOf(index);
    const edited = Uint8Array.from(whole[at]).with(40, whole[at][40] ^ 1);
    for (const chunks of [
      whole.toSpliced(at, 1),
      whole.with(at, edited),
      whole.with(at, encodeEnvelope(resigned(receipts[index]))),
      whole.with(at, Uint8Array.from(whole[at]).with(-1, whole[at].at(-1) ^ 1)),
      whole.slice(0, at),
    ]) {
      expect((await ledgerFindings(chunks)).at(-1)).toMatchObject(badAt(index));
    }
  });

  test.each(indices.slice(0, -1))("when receipt %i is swapped with the next", async (index) => {
    const [at, next] = [placeOf(index), placeOf(index + 1)];
    expect(await ledgerFindings(whole.with(at, whole[next]).with(next, whole[at]))).toMatchObject([badAt(index)]);
  });

  test("when the operator drops one and signs the rest", async () => {
    expect(await ledgerFindings(excerptOf(receipts.toSpliced(4, 1)))).toMatchObject([badAt(4, "signer")]);
  });
});

test("no change to one byte of the head or the hashes leaves it complete, or blames the signer", async () => {
  const short = excerptOf(receipts.slice(0, 3));
  for (const [at, bytes] of short.entries()) {
    for (let byte = 8; byte < bytes.length && decodeEnvelope(bytes).kind !== KIND.receipt; byte++) {
      const found = await checkAll(short.with(at, Uint8Array.from(bytes).with(byte, bytes[byte] ^ (1 << (byte % 8)))));
      expect(
        found.filter(({ isComplete, blame }) => isComplete || blame === "signer"),
        `envelope ${at}, byte ${byte}`,
      ).toEqual([]);
      expect(found.some(({ outcome }) => outcome !== "verified")).toBe(true);
    }
  }
});

describe("beside a checkpoint that the auditor holds", () => {
  test("a rewritten history is the signer's fault, wherever the export starts", async () => {
    const rewritten = receipts.with(2, resigned(receipts[2]));
    for (const [size, first] of [
      [3, 0],
      [5, 5],
      [SIZE, 0],
      [SIZE, SIZE],
    ]) {
      expect(await ledgerFindings(excerptOf(rewritten, { first }), holding(receipts.slice(0, size)))).toMatchObject([
        refuted("ledger", /rewritten/),
      ]);
    }
  });

  test("a shorter export is undecided, with both sizes", async () => {
    expect(await ledgerFindings(excerptOf(receipts.slice(0, 6)), holding(receipts))).toMatchObject([
      undecided("ledger-gap", /size 6.*size 11/),
    ]);
  });

  test("an export that starts later leaves a gap", async () => {
    expect(await ledgerFindings(excerptOf(receipts, { first: 6 }))).toMatchObject([undecided("ledger-gap", /first 6/)]);
    expect(await ledgerFindings(excerptOf(receipts, { first: 6 }), audited(receipts.slice(0, 5)))).toMatchObject([
      undecided("ledger-gap", /size 5/),
    ]);
  });

  test("merely holding a checkpoint does not excuse the receipts under it, which anyone could have dropped", async () => {
    for (const standing of ["found", "demanded"]) {
      const held = [{ checkpoint: checkpointOf(receipts.slice(0, 6)), path: "held", standing }];
      expect(await ledgerFindings(excerptOf(receipts, { first: 6 }), { held })).toMatchObject([
        undecided("ledger-gap", /first 6.*--since/),
      ]);
    }
  });

  test("inclusion proofs are no export", async () => {
    const singles = [0, 2].flatMap((first) => excerptOf(receipts, { first, single: true }));
    const codes = async (chunks) =>
      (await ledgerFindings(chunks, { ...holding(receipts), complete: true })).map(({ code }) => code);
    expect([await codes(singles), await codes(whole)]).toEqual([["ledger-gap", undefined, undefined], [undefined]]);
  });

  test("one that another trusted key signed leaves open which of the two is at fault", async () => {
    const other = signerOf(9);
    const held = [{ checkpoint: checkpointOf(receipts.slice(1), other), path: "held", standing: "found" }];
    const found = await ledgerFindings(whole, { held, trusted: [SIGNER.publicKey, other.publicKey] });
    expect(found).toMatchObject([
      refuted("ledger", new RegExp(`${hex(other.publicKey.bytes)}.*${hex(SIGNER.publicKey.bytes)}.*one of them`)),
    ]);
  });

  test("a bare receipt shows nothing of it", async () => {
    expect(await checkAll([whole[placeOf(0)]], holding(receipts))).toMatchObject([
      VERIFIED,
      undecided("ledger-gap", /inclusion proof/),
    ]);
  });

  test("another of the same size is a split view", async () => {
    const found = await ledgerFindings([whole[placeOf(0)]], holding(receipts, receipts.with(2, resigned(receipts[2]))));
    expect(found).toMatchObject([refuted("ledger", /rewritten/)]);
  });

  test("one that a stranger signed refutes nobody", async () => {
    const held = [{ checkpoint: checkpointOf(receipts.slice(1), signerOf(9)), path: "held", standing: "demanded" }];
    expect(await ledgerFindings(whole, { held })).toMatchObject([undecided("untrusted-key", /size 10/)]);
  });
});

test("an index that is signed twice is a fork, but not if a stranger signs it", async () => {
  const [first, second, foreign] = [
    receipts[3],
    resigned(receipts[3]),
    resigned(receipts[3], { signer: signerOf(9) }),
  ].map(encodeEnvelope);
  const fork = { ...refuted("ledger-fork", new RegExp(`index 3 of ledger ${hex(ledger)}.*backup`)), index: 3 };
  expect(await checkAll([first, first, second])).toMatchObject([VERIFIED, VERIFIED, VERIFIED, fork]);
  expect(await ledgerFindings([first, foreign])).toEqual([]);
});

describe("keys", () => {
  const [NEW, THIEF] = [signerOf(2), signerOf(3)];
  const handover = signSuccession(SIGNER, NEW.publicKey.bytes);
  const log = receipts.map((receipt, index) => (index < 6 ? receipt : resigned(receipt, { signer: NEW })));
  const [oldOne, newOne] = [log[2], log[8]].map(encodeEnvelope);
  const exported = [handover, ...excerptOf(log, { signer: NEW })];
  const codes = async (chunks, options) => (await checkAll(chunks, options)).map(({ code = "ok" }) => code);
  const both = [SIGNER.publicKey, NEW.publicKey];

  test("either key verifies an export across a rotation", async () => {
    for (const { publicKey } of [SIGNER, NEW])
      expect(await codes(exported, { trusted: [publicKey] })).toEqual(Array(SIZE + 1).fill("ok"));
  });

  test("the old key vouches for the new, and never the reverse", async () => {
    expect(await codes([newOne, handover, newOne], {})).toEqual(["untrusted-key", "ok"]);
    expect(await codes([handover, oldOne], { trusted: [NEW.publicKey] })).toEqual(["untrusted-key"]);
  });

  test("a stranger, a revoked key and a key of another role vouch for nobody", async () => {
    expect(await codes([signSuccession(THIEF, NEW.publicKey.bytes), newOne], {})).toEqual(["untrusted-key"]);
    expect(
      await codes([handover, newOne], { revocations: [{ key: SIGNER.publicKey, after: checkpointOf(log) }] }),
    ).toEqual(["untrusted-key"]);
    expect(await codes([handover, newOne], { trusted: [{ ...SIGNER.publicKey, role: "verdicts" }] })).toEqual([
      "untrusted-key",
    ]);
    expect(await codes([handover.with(-1, handover.at(-1) ^ 1), newOne], {})).toEqual(["signature", "untrusted-key"]);
  });

  test("an untrusted checkpoint vouches for nothing", async () => {
    expect(new Set(await codes(exported, { trusted: [THIEF.publicKey] }))).toEqual(new Set(["untrusted-key"]));
  });

  test("a revoked key's receipts are undecided, even under a trusted checkpoint", async () => {
    const found = await codes(exported, { trusted: both, revocations: [{ key: SIGNER.publicKey }] });
    expect(found).toEqual([...Array(6).fill("revoked-key"), ...Array(6).fill("ok")]);
  });

  describe("revoked after a checkpoint", () => {
    const options = { trusted: both, revocations: [{ key: SIGNER.publicKey, after: checkpointOf(log.slice(0, 4)) }] };

    test("what that checkpoint holds stays good, with proof", async () => {
      expect(await codes(exported, options)).toEqual([
        ...Array(4).fill("ok"),
        "revoked-key",
        "revoked-key",
        ...Array(6).fill("ok"),
      ]);
      expect(await codes(excerptOf(log.slice(0, 4), { first: 2, single: true }), options)).toEqual(["ok", "ok"]);
      expect(await codes([oldOne], options)).toEqual(["revoked-key"]);
    });

    test("so do the earlier checkpoints that an auditor kept", async () => {
      expect(await ledgerFindings(exported, { ...options, ...holding(log.slice(0, 2)) })).toMatchObject([
        { ...VERIFIED, extended: [2] },
      ]);
    });

    test("a thief gains nothing by backdating, or by a checkpoint of their own", async () => {
      const backdated = log.slice(0, 4).with(2, resigned(log[2]));
      expect(new Set(await codes(excerptOf(backdated), options))).toEqual(new Set(["revoked-key"]));
      expect((await codes(excerptOf(backdated, { signer: NEW }), options)).at(-1)).toBe("ledger");
    });
  });
});
