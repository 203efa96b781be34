import { expect } from "vitest";
import { linkChains } from "../../src/audit/verify/chain.ts";
import { Verifier } from "../../src/audit/verify/verifier.ts";
import { TallystickError } from "../../src/contract/errors.ts";
import { findReceipts } from "../../src/evidence/containers.ts";
import { Refuted } from "../../src/evidence/refusal.ts";
import { MODULES, startReference } from "../../src/host/backends.ts";
import { fastBackend, hex, SIGNER, tinyFile } from "../support/tiny.ts";

export function shelfOf(files, overrides = {}) {
  return {
    find: async (id) => files.find(({ label }) => hex(label.id) === hex(id)),
    converted: async () => undefined,
    rebuild: () => Promise.reject(new TallystickError("model-unavailable", "there is no hub")),
    ...overrides,
  };
}

/** Each receipt's outcome, flattened. */
export async function checkAll(receipts: Uint8Array[], options = {}) {
  const verifier = new Verifier({
    trusted: [SIGNER.publicKey],
    shelf: shelfOf([tinyFile]),
    modules: MODULES,
    backend: async () => fastBackend,
    reference: (first) => startReference(first, 1),
    ...options,
  });
  async function* findings() {
    for await (const item of findReceipts(receipts, "the file")) {
      yield item instanceof Error ? { receiptId: null, refusal: item } : await verifier.verify(item);
    }
  }
  const results = [];
  for await (const { receiptId, certified, refusal } of linkChains(findings())) {
    const outcome = certified ? "verified" : refusal instanceof Refuted ? "refuted" : "undecided";
    results.push({ outcome, receiptId, ...certified, ...refusal, message: refusal?.message });
  }
  verifier.close();
  return results;
}

export async function check(receipt: Uint8Array, options = {}) {
  const results = await checkAll([receipt], options);
  expect(results).toHaveLength(1);
  return results[0];
}

export const refuted = (code: string, message: RegExp, blame = "signer") => ({
  outcome: "refuted",
  code,
  blame,
  message: expect.stringMatching(message),
});

export const undecided = (code: string, message: RegExp) => ({
  outcome: "undecided",
  code,
  message: expect.stringMatching(message),
});

export const VERIFIED = { outcome: "verified", message: undefined };
