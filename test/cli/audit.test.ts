import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { decodeEnvelope, encodeHead } from "../../src/evidence/envelope.ts";
import { formatKey } from "../../src/evidence/keys.ts";
import { workspace } from "../support/cli.ts";
import { forge } from "../support/forge.ts";
import { hex, loadTiny, memoryNotary, SIGNER, TINY, turnOn, user } from "../support/tiny.ts";

const { call, start, write, path, home } = workspace();
await call(["convert", TINY, "--out", "tiny.tlm"]);
await call(["keys", "trust", formatKey(SIGNER.publicKey)]);
const [model, notary] = [await loadTiny(), memoryNotary()];
const turns = await Promise.all(
  Array.from({ length: 1000 }, (_, index) =>
    turnOn(model, { messages: [user(`private ${index}`)], max_tokens: 2 }, { notary }),
  ),
);
const receipts = turns.map(({ receipt }) => receipt);
const ids = turns.map(({ receiptId }) => hex(receiptId));
write("many", Buffer.concat(receipts));
const wrongToken = (receipt) => forge(receipt, ({ output }) => (output.tokens[1] ^= 1));
const verify = (args, options = {}) => call(["verify", ...args, "tiny.tlm", "--json"], options);
const verifiedIds = ({ lines }) =>
  lines.filter(({ outcome }) => outcome === "verified").map(({ receiptId }) => receiptId);

test("receipts that are replayed together keep their order, and one bad one spoils no other", async () => {
  write("one bad", Buffer.concat(receipts.with(500, wrongToken(receipts[500]))));
  const result = await verify(["one bad"]);
  expect([result.status, verifiedIds(result), result.lines[500].code]).toEqual([1, ids.toSpliced(500, 1), "sampling"]);
  expect(result.lines[999].text).toBe(turns[999].text);
});

describe("--sample", () => {
  test("replays exactly its share, another each time, and vouches for no more", async () => {
    const [first, second] = [
      await verify(["many", "--sample", "10", "--verdict", "sampled"]),
      await verify(["many", "--sample", "10%"]),
    ];
    expect([first.status, first.lines.length, verifiedIds(first).length, verifiedIds(second).length]).toEqual([
      0, 1000, 100, 100,
    ]);
    expect(verifiedIds(first)).not.toEqual(verifiedIds(second));
    const passedOver = {
      outcome: "undecided",
      code: "not-sampled",
      sample: { size: 100, population: 1000, confidence: 0.95, mostFailing: 28 },
    };
    expect(first.lines.filter(({ outcome }) => outcome !== "verified")).toMatchObject(Array(900).fill(passedOver));
    expect(first.stderr).toMatch(/95% confidence, at most 28 \(2.8%\)/);
    expect((await verify(["sampled"])).lines.map(({ says }) => says.receiptId)).toEqual(verifiedIds(first));
  });

  test("still checks every signature, key and transcript", async () => {
    const edited = (receipt, at) => Uint8Array.from(receipt).with(at, receipt.at(at) ^ 1);
    write("edited", Buffer.concat(receipts.with(10, edited(receipts[10], 40)).with(20, edited(receipts[20], -1))));
    const { status, lines } = await verify(["edited", "--sample", "0.1"]);
    expect([status, lines[10].code, lines[20].code]).toEqual([1, "signature", "transcript"]);
  });

  test("is not thinned by copies, and hides no withheld transcript", async () => {
    const withheld = encodeHead(decodeEnvelope(receipts[9]));
    write("padded", Buffer.concat([...Array(90).fill(receipts[0]), ...receipts.slice(0, 4), withheld]));
    const result = await verify(["padded", "--sample", "100"]);
    expect([result.status, verifiedIds(result), result.lines.at(-1).code]).toEqual([
      3,
      ids.slice(0, 4),
      "transcript-withheld",
    ]);
    expect((await verify(["padded", "--sample", "1"])).stderr).toMatch(/sample of 1 of 4 /);
  });

  test("gives no bound if the sample does not verify", async () => {
    const { status, stderr } = await call(["verify", "many", "--sample", "1"]);
    expect([status, stderr]).toEqual([
      3,
      expect.stringContaining("0 verified, 0 refuted, 10 undecided, 990 not sampled"),
    ]);
    expect((await call(["verify", "many", "--sample", "1"])).stdout).toMatch(/gives no bound/);
  });

  test.each([
    ["many", "0"],
    ["many", "101"],
    ["many", "1,5"],
    ["-", "10"],
  ])("refuses %s at %s", async (input, percent) => {
    expect(await verify([input, "--sample", percent])).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringContaining("--sample"),
    });
  });
});

test("--resume keeps the replays and the sample of an audit that was killed, and nothing readable", async () => {
  const args = [
    "verify",
    "many",
    "tiny.tlm",
    "--json",
    "--sample",
    "90",
    "--resume",
    "--backend",
    "wasm",
    "--arithmetic",
    "ring",
  ];
  const { child, ended } = start(args);
  for (let lines = 0; lines < 40; ) lines += String((await once(child.stdout, "data"))[0]).split("\n").length - 1;
  child.kill("SIGKILL");
  const before = verifiedIds(await ended);
  const [journal] = readdirSync(join(home, "audits")).map((name) => join(home, "audits", name));
  const kept = readFileSync(journal);
  expect(kept.includes("text") || kept.includes(hex(turns[0].logitsDigest))).toBe(false);
  truncateSync(journal, kept.length - 5);

  const after = await call(args.slice(0, -4));
  expect([after.status, verifiedIds(after).length, verifiedIds(after).slice(0, before.length)]).toEqual([
    0,
    900,
    before,
  ]);
  const resumed = after.lines.filter((line) => line.resumed);
  expect(resumed.length).toBeGreaterThanOrEqual(before.length - 1);
  expect(resumed.length).toBeLessThan(900);
  expect(resumed.map(({ text }) => text)).toEqual(resumed.map(({ receiptId }) => turns[ids.indexOf(receiptId)].text));
  expect(existsSync(journal)).toBe(false);
});

describe("--verdict and --report", async () => {
  const HOSTILE = "<img src=x onerror=alert(1)>\u202E";
  mkdirSync(path("mixed"));
  const edited = Uint8Array.from(receipts[2]).with(-1, receipts[2].at(-1) ^ 1);
  const files = [receipts[0], wrongToken(receipts[1]), edited];
  for (const [index, bytes] of files.entries()) write(`mixed/${index} ${HOSTILE}`, bytes);
  const audited = await verify(["mixed", "--verdict", "verdicts", "--report", "report.html"]);
  const auditorKey = (await call(["keys", "show", "--role", "verdicts"])).stdout.trim();
  const reader = { env: { TALLYSTICK_HOME: path("reader") } };

  test("a verdict is on the exact bytes, says what was found, and quotes nothing", async () => {
    const { status, lines } = await verify(["verdicts", "--trust", auditorKey], reader);
    expect([audited.status, status]).toEqual([1, 0]);
    expect(lines.map(({ says }) => says)).toMatchObject([
      { outcome: "verified" },
      { outcome: "refuted", code: "sampling", blame: "signer" },
      { code: "transcript", blame: "file" },
    ]);
    expect(lines.map(({ says }) => says.sha256)).toEqual(
      files.map((bytes) => createHash("sha256").update(bytes).digest("hex")),
    );
    expect(readFileSync(path("verdicts")).includes("sampler picks")).toBe(false);
  });

  test("it counts only unchanged, and under a key that is trusted for verdicts", async () => {
    const bytes = readFileSync(path("verdicts"));
    write("turned", Buffer.from(bytes.toString("latin1").replace("sampling", "settings"), "latin1"));
    expect((await verify(["turned"])).lines.map(({ code }) => code)).toEqual(["ok", "signature", "ok"]);
    expect(await verify(["verdicts"], reader)).toMatchObject({ status: 3, json: { code: "untrusted-key" } });
    const asReceiptKey = formatKey({
      role: "receipts",
      bytes: Buffer.from(auditorKey.split(":")[2].slice(0, 64), "hex"),
    });
    expect(await verify(["verdicts", "--trust", asReceiptKey], reader)).toMatchObject({
      status: 3,
      json: { code: "wrong-role" },
    });
  });

  test("the report stands alone, keeps text as text, and shows no conversation", () => {
    const page = readFileSync(path("report.html"), "utf8");
    expect(page).toMatch(
      /<title>Tallystick audit: Refuted.*1 verified, 2 refuted.*sampler picks.*Verified receipts \(1\)/s,
    );
    expect(page).toContain("&#60;img src=x onerror=alert(1)&#62;\\u202e");
    expect(page).not.toMatch(/<(img|script|link|a) |\u202E|private 0|https?:/);
  });

  test.each(["--verdict", "--report"])("%s refuses a bad target before any work", async (flag) => {
    for (const target of ["many", "absent/out"])
      expect(await verify(["many", flag, target])).toMatchObject({
        status: 2,
        stdout: "",
        stderr: expect.stringContaining(target),
      });
  });
});
