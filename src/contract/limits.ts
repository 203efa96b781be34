export const CONTRACT_VERSION = 1;

const KiB = 1024;
const MiB = 1024 * KiB;

/** Limits of the format. A signer obeys them, so it never signs what a verifier must refuse. */
export const LIMITS = {
  positions: 2 ** 20,
  vocabulary: 2 ** 20,
  rowWidth: 2 ** 17,
  headWidth: 1024,
  layers: 1024,
  planSteps: 65_536,
  manifestBytes: 64 * MiB,
  tokenizerBytes: 256 * MiB,
  templateBytes: MiB,
  requestBytes: 32 * MiB,
  messages: 65_536,
  jsonDepth: 128,
  packDepth: 16,
  stopStrings: 64,
  stopStringBytes: KiB,
  nonceBytes: 256,
  statementBytes: 16 * KiB,
  nameBytes: KiB,
  receiptBytes: 256 * MiB,
} as const;
