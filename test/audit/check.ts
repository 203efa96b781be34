import { expect } from "vitest";
import { audit } from "../../src/audit/verify/audit.ts";
import { outcomeOf } from "../../src/audit/verify/findings.ts";
import { LocalReplayer } from "../../src/audit/verify/local.ts";
import { memoryTable } from "../../src/audit/verify/table.ts";
import { TallystickError } from "../../src/contract/errors.ts";
import { findEvidence } from "../../src/evidence/containers.ts";
import { Trust } from "../../src/evidence/trust.ts";
import { MODULES, startReference } from "../../src/host/backends.ts";
import { wasm } from "../../src/host/wasm.ts";
import { fastBackend, hex, SIGNER, tinyFile } from "../support/tiny.ts";

export function shelfOf(files, overrides = {}) {
  return {
    find: async (id) => files.find(({ label }) => hex(label.id) === hex(id)),
    converted: async () => undefined,
    rebuild: () => Promise.reject(new TallystickError("model-unavailable", "there is no hub")),
    ...overrides,
  };
}

export function replayerOf(options = {}) {
  return new LocalReplayer({
    shelf: shelfOf([tinyFile]),
    modules: MODULES,
    backend: async () => fastBackend,
    reference: (first) => startReference(first, 1),
    ...options,
  });
}

/** Each finding in one file of these chunks, flattened. */
export async function checkAll(
  chunks: Uint8Array[],
  { trusted = [SIGNER.publicKey], revocations = [], ...options } = {},
) {
  const replayer = replayerOf(options);
  const trust = new Trust({ keys: trusted, revocations });
  const sources = [{ path: "the file", items: findEvidence(chunks, "the file") }];
  const tables = { histories: memoryTable(), places: memoryTable() };
  const results = [];
  for await (const finding of audit(sources, {
    trust,
    replayer,
    judge: () => wasm.startJudge(),
    ...tables,
    ...options,
  })) {
    const { kind, receiptId, proved, refusal } = finding;
    results.push({
      kind,
      outcome: outcomeOf(finding),
      receiptId,
      ...proved,
      ...refusal,
      message: refusal?.message,
      finding,
    });
  }
  await replayer.close();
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
