import { createPrivateKey, createPublicKey, generateKeyPairSync } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openSigner } from "../../src/host/keys.ts";
import { Ledgers } from "../../src/host/ledger/ledgers.ts";
import { workspace } from "../support/cli.ts";
import { forge } from "../support/forge.ts";
import { hex, loadTiny, runTurn, TINY, user, utf8 } from "../support/tiny.ts";

const { call, write, path, home } = workspace();
await call(["convert", TINY, "--out", "tiny.tlm"]);
const model = await loadTiny();
const at = (name) => ({ env: { TALLYSTICK_HOME: path(name) } });
const keys = async (args, options = {}) => (await call(["keys", ...args], options)).stdout.trim();
const codes = async (args, options = {}) =>
  (await call(["verify", ...args, "tiny.tlm", "--json"], options)).lines.map(({ code }) => code);

async function turn(name, request) {
  const notary = { signer: await openSigner(home, "receipts", () => {}), ledger: new Ledgers(home) };
  const done = await runTurn(model, notary, utf8(JSON.stringify({ ...request, max_tokens: 3 })));
  write(name, done.receipt);
  return { ...done, signer: notary.signer };
}

const first = await turn("first", { messages: [user("Hi")] });
const oldKey = await keys(["show"]);
write("checkpoint", (await call(["ledger", "checkpoint"])).stdout);
await turn("late", { messages: [user("Late")] });
const newKey = await keys(["rotate"]);
await turn("second", {
  messages: [user("Hi"), { role: "assistant", content: first.text }, user("More")],
  parent: hex(first.receiptId),
});
await call(["ledger", "export", "--out", "export"]);

test("a rotation in the middle of a ledger and a chat breaks neither", async () => {
  expect([newKey === oldKey, await keys(["show"])]).toEqual([false, newKey]);
  const auditors = [
    [["second", "first"], {}],
    [["second", "first", "--trust", oldKey], at("auditor")],
    ...[oldKey, newKey].map((key) => [["export", "--trust", key], at("auditor")]),
  ];
  for (const [args, options] of auditors) {
    const { status, lines } = await call(["verify", ...args, "tiny.tlm", "--json"], options);
    expect([status, lines.find(({ key }) => key === newKey).chain]).toEqual([0, "linked"]);
  }
});

test("the old private key is gone, and the ledger hands out receipts with their successions", async () => {
  expect(readdirSync(join(home, "keys")).sort()).toEqual(["lock", "receipts.pem", "receipts.successions"]);
  const { receipt } = (await call(["ledger", "show", "last", "--json"])).json;
  for (const given of ["last", receipt]) expect(await codes([given, "--trust", oldKey])).toEqual(["ok"]);
});

test("keys are standard PEM files, and a role survives that form", async () => {
  const file = join(home, "keys", "receipts.pem");
  const pem = createPublicKey(createPrivateKey(readFileSync(file))).export({ format: "pem", type: "spki" });
  expect([await keys(["show", "--pem"]), statSync(file).mode & 0o077]).toEqual([pem.trim(), 0]);
  expect(await codes(["second", "--trust", write("key.pem", pem.replaceAll("\n", "\r\n"))], at("auditor"))).toEqual([
    "ok",
  ]);

  const verdicts = write("verdicts.pem", await keys(["show", "--pem", "--role", "verdicts"]));
  expect(createPublicKey(readFileSync(path(verdicts))).asymmetricKeyType).toBe("ed25519");
  expect(await keys(["trust", verdicts], at("other"))).toBe(`${await keys(["show", "--role", "verdicts"])}  trusted`);
  const foreign = generateKeyPairSync("x25519").publicKey.export({ format: "pem", type: "spki" });
  expect(await call(["keys", "trust", write("x.pem", foreign)])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/not Ed25519/),
  });
});

test("trust and revoke take no private key, and repeat none", async () => {
  const file = join(home, "keys", "receipts.pem");
  const secret = readFileSync(file, "utf8").split("\n")[1];
  for (const args of [
    ["trust", file],
    ["revoke", file],
    ["trust", secret],
    ["revoke", `${oldKey.slice(0, -1)}x`],
  ]) {
    const { status, stderr } = await call(["keys", ...args]);
    expect([status, stderr.includes(secret)]).toEqual([2, false]);
  }
});

test("a key that is revoked after a checkpoint keeps only what that holds", async () => {
  write(
    "backdated",
    forge(first.receipt, ({ statement }) => statement.timeMs--, { signer: first.signer }),
  );
  const line = await keys(["revoke", oldKey, "--after", "checkpoint"]);
  expect(await codes(["first", "late", "backdated", "second"])).toEqual(["ok", "revoked-key", "revoked-key", "ok"]);

  await keys(["trust", oldKey, write("news", `${newKey}\r\n${line}\r\n`)], at("informed"));
  await call(["ledger", "show", "0", "--out", "proved"]);
  expect(await codes(["first", "proved", "export"], at("informed"))).toEqual([
    "revoked-key",
    "ok",
    "ok",
    "revoked-key",
    "ok",
  ]);
});

test("a revocation holds even beside --trust, and a home stops signing with such a key", async () => {
  await keys(["revoke", newKey]);
  expect(await codes(["second", "--trust", newKey])).toEqual(["revoked-key"]);
  await turn("third", { prompt: [1] });
  expect(await codes(["third"])).toEqual(["ok"]);
  const { lines } = await call(["keys", "list", "--json"]);
  const standings = Object.fromEntries(lines.map(({ key, status, signing }) => [key, [status, signing]]));
  expect(standings).toMatchObject({
    [oldKey]: ["revoked-after", false],
    [newKey]: ["revoked", false],
    [await keys(["show"])]: ["trusted", true],
  });
});
