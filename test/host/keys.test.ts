import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { followSigner, rotateKey } from "../../src/host/keys.ts";
import { expectRejection, scratchFolder } from "../model/support.ts";

function follow() {
  const home = scratchFolder();
  return { home, signer: followSigner(home, "receipts", () => {}) };
}

test("a signer is kept until its key is rotated", async () => {
  const { home, signer } = follow();
  await signer();
  for (let rotations = 1; rotations <= 3; rotations++) {
    const { key } = await rotateKey(home, "receipts");
    const current = await signer();
    expect([current.publicKey, current.lineage.length]).toEqual([key, rotations]);
    expect(await signer()).toBe(current);
  }
});

test("a key that is moved away signs no more", async () => {
  const { home, signer } = follow();
  const first = await signer();
  rmSync(join(home, "keys", "receipts.pem"));
  expect((await signer()).publicKey).not.toEqual(first.publicKey);
});

test("damage to the successions is found at the next turn", async () => {
  const { home, signer } = follow();
  await signer();
  await rotateKey(home, "receipts");
  await signer();
  appendFileSync(join(home, "keys", "receipts.successions"), "x");
  await expectRejection(signer(), "storage", "receipts.successions is damaged");
});
