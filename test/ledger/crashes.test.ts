import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { receiptIdOf } from "../../src/evidence/statement.ts";
import { Ledgers } from "../../src/host/ledger/ledgers.ts";
import { PROGRAM, workspace } from "../support/cli.ts";
import { copier, fill } from "../support/fill.js";
import { withLimits } from "../support/limits.ts";
import { hex, TINY } from "../support/tiny.ts";

const { call, path, home } = workspace();
const WRITER = fileURLToPath(new URL("writer.js", import.meta.url));
const RUN = ["run", "Hello", "--model", TINY, "--max-tokens", "3"];
await call(RUN);
await fill(home, 7);
const id = new Ledgers(home).choose();

let copies = 0;
function copyOfHome() {
  const copy = path(`copy ${copies++}`);
  cpSync(home, copy, { recursive: true });
  const file = (name) => join(copy, "ledger", hex(id), name);
  const contents = () => ["receipts", "entries", "ids"].map((name) => readFileSync(file(name)).toString("base64"));
  return { copy, file, contents, ledgers: new Ledgers(copy), env: { TALLYSTICK_HOME: copy } };
}

async function checkedSize(ledgers) {
  const { size } = await ledgers.head(id);
  return ledgers.read(id, (ledger) => [...ledger.check(size)].length);
}

test("200 rounds of kill -9 against concurrent writers lose nothing that was handed out, and leave no gap", async () => {
  const { copy, ledgers } = copyOfHome();
  const lines = [];
  const lane = async (first) => {
    for (let round = first; round < 200; round += 4) {
      const child = spawn(process.execPath, [WRITER, copy], { stdio: ["ignore", "pipe", "inherit"] });
      let printed = "";
      child.stdout.on("data", (chunk) => (printed += chunk));
      const closed = once(child, "close");
      await Promise.race([once(child.stdout, "data"), closed]);
      await setTimeout((round * 37) % 200);
      child.kill("SIGKILL");
      expect((await closed)[1]).toBe("SIGKILL");
      lines.push(
        ...printed
          .split("\n")
          .slice(0, -1)
          .map((line) => line.split(" ")),
      );
    }
  };
  await Promise.all([0, 1, 2, 3].map(lane));

  const receipts = lines.filter(([kind]) => kind === "receipt").map(([, digits]) => digits);
  expect(new Set(receipts).size).toBe(receipts.length);
  expect(await checkedSize(ledgers)).toBeGreaterThanOrEqual(7 + receipts.length);
  ledgers.read(id, (ledger) => {
    expect(receipts.filter((digits) => ledger.find(digits).length !== 1)).toEqual([]);
    const heads = lines.filter(([kind]) => kind === "checkpoint");
    expect(heads.filter(([, root, size]) => hex(ledger.head(Number(size)).root) !== root)).toEqual([]);
  });
});

test("an append that stops at any byte of any file is completed or dropped", async () => {
  const { copy, file, ledgers } = copyOfHome();
  const read = () => ["receipts", "entries", "ids"].map((name) => readFileSync(file(name)));
  const sign = await copier(copy);
  const before = read();
  await ledgers.append(sign);
  const after = read();
  const upTo = (which) =>
    Array.from({ length: after[which].length - before[which].length + 1 }, (_, more) =>
      after[which].subarray(0, before[which].length + more),
    );
  const states = [
    ...upTo(0)
      .filter((_, at) => at < 40 || at % 29 === 0)
      .map((cut) => [cut, before[1]]),
    ...upTo(1).map((cut) => [after[0], cut]),
  ];
  for (const [receipts, entries] of states) {
    for (const [name, bytes] of Object.entries({ receipts, entries, ids: before[2] })) writeFileSync(file(name), bytes);
    const isWhole = receipts.length === after[0].length;
    expect(await checkedSize(ledgers)).toBe(isWhole ? 8 : 7);
    expect(read().every((bytes, which) => bytes.equals((isWhole ? after : before)[which]))).toBe(true);
  }
});

test("kill -9 at each step of making a key and a ledger leaves a home that works", async () => {
  const killer = fileURLToPath(new URL("killer.js", import.meta.url));
  await call(["convert", TINY, "--out", "tiny.tlm"]);
  const run = ["run", "Hi", "--model", path("tiny.tlm"), "--max-tokens", "1"];
  let step = 0;
  for (; ; step++) {
    const env = { TALLYSTICK_HOME: path(`killed ${step}`) };
    const { signal } = spawnSync(process.execPath, ["--import", killer, PROGRAM, ...run], {
      env: { ...process.env, ...env, KILL_AT: step },
    });
    if (signal === null) break;
    expect((await call(run, { env })).status, `step ${step}`).toBe(0);
    expect((await call(["verify", "last", path("tiny.tlm")], { env })).status, `step ${step}`).toBe(0);
  }
  expect(step).toBeGreaterThan(10);
});

describe("damage", () => {
  const flip = (name, at) => {
    const bytes = readFileSync(name);
    writeFileSync(name, bytes.with(at, bytes.at(at) ^ 4));
  };
  const receiptBytes = () => statSync(join(home, "ledger", hex(id), "receipts")).size / 7;

  test.each([
    ["a statement", (file) => flip(file("receipts"), 3 * receiptBytes() + 60), 3],
    ["a transcript", (file) => flip(file("receipts"), 5 * receiptBytes() - 1), 4],
    ["a record", (file) => flip(file("entries"), -10), 6],
    ["a cut", (file) => truncateSync(file("receipts"), 5 * receiptBytes() + 9), 5],
  ])("to %s gives 2, names the index and is never overwritten", async (_, damage, index) => {
    const { file, contents, env } = copyOfHome();
    damage(file);
    const before = contents();
    for (const args of [["check"], ["export", "--out", "never"]]) {
      expect(await call(["ledger", ...args], { env })).toMatchObject({
        status: 2,
        stderr: expect.stringContaining(`damaged at index ${index}:`),
      });
    }
    expect([contents(), existsSync(path("never"))]).toEqual([before, false]);
    const receipts = readFileSync(file("receipts"));
    await call(RUN, { env });
    expect(readFileSync(file("receipts")).subarray(0, receipts.length).equals(receipts)).toBe(true);
  });

  test("to any one byte is found", async () => {
    const { file, ledgers } = copyOfHome();
    const placesIn = (name, isChosen) =>
      [...readFileSync(file(name)).entries()].filter(([at, byte]) => isChosen(at, byte)).map(([at]) => [name, at]);
    // A crash can leave the last receipt out of its list of ids, so that one is mended instead.
    const lastList = ledgers.read(id, (ledger) => Buffer.from(receiptIdOf(ledger.receipt(6).payload)).readUInt16BE());
    const places = [
      ...placesIn("receipts", (at) => at % 23 === 0),
      ...placesIn("entries", (at) => at % 3 === 0),
      ...placesIn("ids", (at, byte) => byte > 0 && at >> 4 !== lastList),
    ];
    for (const [name, at] of places) {
      flip(file(name), at);
      await expect(checkedSize(ledgers), `${name} at ${at}`).rejects.toThrow(/damaged at index \d+:/);
      flip(file(name), at);
    }
  });

  test.each([
    ["its records are gone", (file) => rmSync(file("entries"))],
    ["its last records are cut off", (file) => truncateSync(file("entries"), 300)],
    ["its ids are gone", (file) => rmSync(file("ids"))],
  ])("is mended from the receipts if %s", async (_, damage) => {
    const { file, contents, ledgers } = copyOfHome();
    const before = contents();
    damage(file);
    expect([await checkedSize(ledgers), contents()]).toEqual([7, before]);
  });

  test.each([
    ["a statement", (name) => flip(name, 3 * receiptBytes() + 60), 3],
    ["the last transcript", (name) => flip(name, -1), 6],
    ["a length", (name) => flip(name, 2 * receiptBytes() + 18), 2],
    ["all after some point", (name) => writeFileSync(name, readFileSync(name).fill(0, 2 * receiptBytes())), 2],
  ])("to %s drops no receipt when the records are rebuilt", async (_, damage, index) => {
    const { file, ledgers } = copyOfHome();
    rmSync(file("entries"));
    damage(file("receipts"));
    for (const _ of ["once", "again"]) await expect(checkedSize(ledgers)).rejects.toThrow(`damaged at index ${index}:`);
    expect(statSync(file("receipts")).size).toBe(7 * receiptBytes());
  });
});

test("a live holder keeps the lock while waiters time out, and a dead one loses it", async () => {
  const { copy, env } = copyOfHome();
  const [ledgers, sign] = [new Ledgers(copy), await copier(copy)];
  const holder = spawn(process.execPath, [WRITER, copy, "hold"]);
  await once(holder.stdout, "data");
  holder.kill("SIGSTOP");
  withLimits({ lockWaitMs: 300 });
  await expect(ledgers.append(sign)).rejects.toMatchObject({
    code: "storage",
    message: expect.stringMatching(/held .*lock/),
  });
  expect((await call(["ledger", "list", "--json"], { env })).lines).toHaveLength(7);
  withLimits();
  const waiting = new Ledgers(copy).append(sign);
  holder.kill("SIGKILL");
  await waiting;
  expect(await checkedSize(ledgers)).toBe(8);
});

test("a full disk signs nothing, says so, and is no obstacle once there is room", async () => {
  const { copy, contents, file, env, ledgers } = copyOfHome();
  const before = contents();
  const limited = (roomKiB, args) => call(args, { env, roomKiB });
  const full = await limited(Math.ceil(statSync(file("receipts")).size / 1024), [
    "run",
    "x".repeat(900),
    ...RUN.slice(2),
  ]);
  expect(full).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/cannot write .*receipts: .*unchecked and unsigned/),
  });
  expect(contents()).toEqual(before);
  expect(await limited(2, ["ledger", "export", "--out", join(copy, "export")])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/cannot write .*export/),
  });
  expect(readdirSync(copy).sort()).toEqual(["keys", "ledger", "models", "trusted"]);
  expect((await call(RUN, { env })).status).toBe(0);
  expect(await checkedSize(ledgers)).toBe(8);
});
