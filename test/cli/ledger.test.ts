import { cpSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { workspace } from "../support/cli.ts";
import { takeApart } from "../support/forge.ts";
import { TINY } from "../support/tiny.ts";

const { call, write, path, home } = workspace();
await call(["convert", TINY, "--out", "tiny.tlm"]);
const at = (name) => ({ env: { TALLYSTICK_HOME: path(name) } });
const run = async (prompt, options = {}) =>
  (
    await call(
      ["run", prompt, "--model", "tiny.tlm", "--max-tokens", "3", "--receipt", `${prompt}.receipt`, "--json"],
      options,
    )
  ).json;
const ledger = (args, options = {}) => call(["ledger", ...args], options);
const fails = (message) => ({ status: 2, stdout: "", stderr: expect.stringMatching(message) });

const turns = [await run("first"), await run("secret")];
const early = write("early.checkpoint", (await ledger(["checkpoint"])).stdout);
turns.push(await run("third"));
const key = (await call(["keys", "show"])).stdout;
const audit = (...args) => call(["verify", ...args, "tiny.tlm", "--trust", key], at("auditor"));
await ledger(["export", "--out", "all.export"]);

test("list pages, and show finds a receipt by index, id or last", async () => {
  const ids = turns.map(({ receiptId }) => receiptId);
  const listed = async (...flags) =>
    (await ledger(["list", "--json", ...flags])).lines.map(({ receiptId }) => receiptId);
  expect([
    await listed(),
    await listed("--limit", "1"),
    await listed("--from", "1", "--limit", "1"),
    await listed("--from", "9"),
  ]).toEqual([ids, [ids[2]], [ids[1]], []]);
  for (const name of ["2", "last", ids[2].slice(0, 16).toUpperCase(), ids[2]]) {
    expect((await ledger(["show", name, "--json"])).json).toMatchObject({
      receiptId: ids[2],
      index: 2,
      verified: false,
    });
  }
  expect((await ledger(["show", "1"])).stdout).toMatch(/NOT VERIFIED.*secret/s);
  for (const name of ["3", "abcdef12", "abc"]) expect(await ledger(["show", name])).toMatchObject(fails(name));
});

test("an empty home lists nothing, and has nothing to check or export", async () => {
  expect(await ledger(["list"], at("empty"))).toMatchObject({ status: 0, stdout: "" });
  for (const args of [["check"], ["export", "--out", "none"], ["show", "0"]])
    expect(await ledger(args, at("empty"))).toMatchObject(fails(/no ledger yet/));
});

test("an export is replayed with a line a receipt, from a file or a pipe", async () => {
  const { status, lines, stderr } = await audit("all.export", "--checkpoint", early, "--json");
  expect([status, stderr]).toEqual([0, expect.stringMatching(/complete up to 3.*\n.*checkpoint of size 2/)]);
  expect(lines).toMatchObject(
    turns.map(({ receiptId, text }, index) => ({ receiptId, text, index, checkpointSize: 3, outcome: "verified" })),
  );
  const piped = await call(["verify", "-", "tiny.tlm"], { input: readFileSync(path("all.export")) });
  expect(piped).toMatchObject({ status: 0, stdout: expect.stringContaining("complete up to 3") });
  expect(statSync(path("all.export")).mode & 0o077).toBe(0);
  expect((await call(["inspect", "all.export", "--json"])).lines.map(({ kind }) => kind)).toEqual([
    "export",
    "receipt",
    "receipt",
    "receipt",
  ]);
});

test("an export with a receipt cut out gives 1, and its index", async () => {
  const [bytes, second] = ["all.export", "secret.receipt"].map((name) => readFileSync(path(name)));
  const start = bytes.indexOf(second);
  write("cut.export", Buffer.concat([bytes.subarray(0, start), bytes.subarray(start + second.length)]));
  const { status, lines } = await audit("cut.export", "--json");
  expect([status, lines.at(-1)]).toMatchObject([1, { kind: "ledger", code: "ledger", index: 1, blame: "file" }]);
});

test("a later audit needs only what is new", async () => {
  await ledger(["export", "--since", early, "--out", "new.export"]);
  expect(await audit("new.export", "--since", early, "--json")).toMatchObject({
    status: 0,
    lines: [{ index: 2, exported: true }],
  });
  for (const args of [[], [early], ["--checkpoint", early]])
    expect((await audit("new.export", ...args)).status).toBe(3);
  await ledger(["checkpoint", "--out", "now"]);
  await ledger(["export", "--since", "now", "--out", "nothing.export"]);
  expect(await audit("nothing.export", "--since", "now", "--json")).toMatchObject({
    status: 0,
    lines: [{ complete: true }],
  });
  expect((await audit("first.receipt", "--complete")).status).toBe(3);
});

test("inclusion and consistency proofs verify elsewhere", async () => {
  await ledger(["show", "0", "--out", "one.receipt", "--checkpoint", early]);
  expect(await audit("one.receipt", "--checkpoint", early)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("2 receipts, with this one at index 0"),
  });
  expect(await ledger(["show", "2", "--checkpoint", early])).toMatchObject(fails(/does not hold index 2/));

  const proof = (await ledger(["checkpoint", "--since", early])).stdout;
  expect(await audit(write("grown", proof), "--checkpoint", early, "--json")).toMatchObject({
    status: 0,
    lines: [{ kind: "ledger", checkpointSize: 3, extends: [2] }],
  });
  expect((await audit("grown")).status).toBe(3);
  const [, hash] = proof.split("\n");
  write("bent", proof.replace(hash, Buffer.alloc(32).toString("base64")));
  expect(await audit("bent", "--checkpoint", early, "--json")).toMatchObject({
    status: 1,
    json: { code: "ledger", blame: "file" },
  });
});

test("a checkpoint may be saved by any editor, and not changed", async () => {
  const text = readFileSync(path(early), "utf8");
  for (const saved of [
    text.trimEnd(),
    `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n`,
    Buffer.from(`\uFEFF${text}`, "utf16le"),
    `${text}— witness.example AAAAAAAA\n`,
  ]) {
    expect((await audit("all.export", "--checkpoint", write("saved", saved))).status).toBe(0);
  }
  const changed = await audit("all.export", "--checkpoint", write("saved", text.replace("\n2\n", "\n1\n")), "--json");
  expect([changed.status, changed.lines.at(-1)]).toMatchObject([1, { code: "signature", blame: "file" }]);
  expect(await audit("all.export", "--checkpoint", "first.receipt")).toMatchObject({ status: 2, stdout: "" });
  expect(await audit(early)).toMatchObject(fails(/no receipt/));
});

describe("a home that is copied or restored", () => {
  test("a clone signs an index twice, which only the two together show", async () => {
    for (const name of ["left", "right"]) {
      cpSync(home, path(`${name} home`), { recursive: true });
      await run(name, at(`${name} home`));
      expect((await audit(`${name}.receipt`)).status).toBe(0);
    }
    const { status, lines } = await audit("left.receipt", "right.receipt", "--json", "--verdict", "fork.verdicts");
    expect((await call(["inspect", "fork.verdicts", "--json"])).lines.at(-1)).toMatchObject({ code: "ledger-fork" });
    expect([status, lines.map(({ code }) => code)]).toEqual([1, ["ok", "ok", "ledger-fork"]]);

    await ledger(["checkpoint", "--out", "left.checkpoint"], at("left home"));
    const check = (name) => ledger(["check", "--checkpoint", "left.checkpoint"], at(name));
    expect((await check("left home")).status).toBe(0);
    expect(await check("right home")).toMatchObject({ status: 1, stderr: expect.stringMatching(/does not begin as/) });
    expect(await check("home")).toMatchObject({ status: 1, stderr: expect.stringMatching(/size 4.*only 3/) });
  });

  test("a restore keeps every receipt, and starts a new ledger", async () => {
    await ledger(["backup", "--out", "backup"]);
    const restored = at("restored");
    expect(await ledger(["restore", "backup"], restored)).toMatchObject(fails(/no trusted key/));
    write("cut", readFileSync(path("backup")).subarray(0, -1));
    expect(await ledger(["restore", "cut", "--trust", key], restored)).toMatchObject(fails(/cut short/));
    expect(await ledger(["check"], restored)).toMatchObject(fails(/no ledger yet/));

    cpSync(join(home, "keys"), path("restored/keys"), { recursive: true });
    for (const _ of ["once", "again"])
      expect((await ledger(["restore", "backup", "--trust", key, "--json"], restored)).json.size).toBe(3);
    expect((await ledger(["export", "--out", "empty.export"], restored)).stderr).toMatch(/other ledgers/);
    expect((await audit("empty.export")).status).toBe(2);
    await run("later", restored);
    expect((await audit("later.receipt", "left.receipt", "all.export")).status).toBe(0);
    expect((await ledger(["show", turns[1].receiptId, "--json"], restored)).json.transcript.request).toMatch(/secret/);
    await ledger(["backup", "--out", "both"], restored);
    expect(await audit("both", "--json")).toMatchObject({
      status: 0,
      lines: expect.toSatisfy((lines) => lines.filter(({ receiptId }) => receiptId).length === 4),
    });
  });

  test("a restore changes no receipt that the home has", async () => {
    await ledger(["backup", "--out", "left.backup"], at("left home"));
    expect(await ledger(["restore", "left.backup"], at("right home"))).toMatchObject(
      fails(/different receipts at index 3/),
    );
    expect(await ledger(["check", "--json"], at("right home"))).toMatchObject({ status: 0, lines: [{ size: 4 }] });
  });
});

test("no command writes over the home's own ledger or keys", async () => {
  const receipts = join(home, "ledger", (await ledger(["check", "--json"])).json.ledger, "receipts");
  symlinkSync(join(home, "keys"), path("link"));
  for (const target of [receipts, "link/receipts.pem"]) {
    for (const args of [
      ["ledger", "checkpoint", "--out"],
      ["verify", "last", "--report"],
      ["convert", TINY, "--out"],
    ]) {
      expect(await call([...args, target])).toMatchObject(fails(/lies in the home's folder/));
    }
  }
});

test("an erased text and salt are nowhere in the home, and the ledger is whole", async () => {
  const { salt } = takeApart(readFileSync(path("secret.receipt")));
  const holders = () =>
    readdirSync(home, { recursive: true }).filter((name) => {
      const bytes = statSync(join(home, name)).isFile() && readFileSync(join(home, name));
      return bytes && (bytes.includes("secret") || bytes.includes(salt));
    });
  const before = (await ledger(["checkpoint"])).stdout;
  expect(holders()).toHaveLength(1);
  for (const args of [[], ["1", "--all"], ["1", "7"], ["--before", "2027-02-30"], ["--before", "2027-01-02T10:00"]])
    expect((await ledger(["erase", ...args])).status).toBe(2);
  expect((await ledger(["erase", "--before", "2001-01-01", "--json"])).json).toEqual({ erased: 0 });
  expect((await ledger(["erase", turns[1].receiptId, "--json"])).json).toEqual({ erased: 1 });
  expect(holders()).toEqual([]);

  expect([(await ledger(["check"])).status, (await ledger(["checkpoint"])).stdout]).toEqual([0, before]);
  await ledger(["export", "--out", "erased.export"]);
  const { status, lines, stderr } = await audit("erased.export", "--json");
  expect([status, lines.map(({ code }) => code), stderr]).toEqual([
    3,
    ["ok", "transcript-withheld", "ok"],
    expect.stringContaining("complete up to 3"),
  ]);
  await ledger(["restore", "backup"]);
  expect(holders()).toEqual([]);
  expect((await ledger(["erase", "--before", "9999-01-01", "--json"])).json).toEqual({ erased: 2 });
});
