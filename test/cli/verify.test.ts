import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { formatKey } from "../../src/evidence/keys.ts";
import { workspace } from "../support/cli.ts";
import { forge } from "../support/forge.ts";
import { SIGNER, TINY } from "../support/tiny.ts";

const { call, write, path, home } = workspace();
const HOSTILE = "\x1b[2J\u202Eevil\u009b\r\nVerified: forged";
const turn = (await call(["run", HOSTILE, "--model", TINY, "--max-tokens", "5", "--receipt", "a.receipt", "--json"]))
  .json;
const key = (await call(["keys", "show"])).stdout;
await call(["convert", TINY, "--out", "tiny.tlm"]);
const receipt = readFileSync(path("a.receipt"));
const base64 = receipt.toString("base64");
const auditor = { env: { TALLYSTICK_HOME: path("auditor") } };

write(
  "untrusted.receipt",
  forge(receipt, () => {}),
);
write("edited.receipt", Uint8Array.from(receipt).with(-1, receipt.at(-1) ^ 1));

test("a model file's false label does not blame the signer", async () => {
  const bytes = readFileSync(path("tiny.tlm"));
  const [end, id] = [bytes.length - 40, bytes.lastIndexOf(Buffer.from(turn.modelId, "hex"))];
  bytes[id] ^= 1;
  bytes.set(
    createHash("sha256")
      .update(bytes.subarray(end - bytes.readUInt32LE(end + 4), end))
      .digest(),
    end + 8,
  );
  const found = await call(["verify", "a.receipt", "--model", write("mislabelled.tlm", bytes), "--json"]);
  expect(found).toMatchObject({
    status: 3,
    json: { code: "verifier-fault", message: expect.stringContaining("its label") },
  });
});

test("an auditor needs the model and --trust, and writes nothing", async () => {
  write("beside.pub", key);
  const untrusted = await call(["verify", "a.receipt", "tiny.tlm", "--json"], auditor);
  expect(untrusted).toMatchObject({ status: 3, json: { outcome: "undecided", code: "untrusted-key" } });
  const modelless = await call(["verify", "a.receipt", "--trust", key, "--json"], auditor);
  expect(modelless).toMatchObject({ status: 3, json: { code: "model-unavailable" } });
  const { status, json } = await call(
    ["verify", "a.receipt", "--model", "tiny.tlm", "--trust", key, "--json"],
    auditor,
  );
  expect(status).toBe(0);
  expect(json).toMatchObject({
    path: "a.receipt",
    receiptId: turn.receiptId,
    outcome: "verified",
    origin: "claimed",
    text: turn.text,
  });
  expect(json.timings.replayMs).toBeGreaterThan(0);
  expect(existsSync(auditor.env.TALLYSTICK_HOME)).toBe(false);
});

test("a folder is a whole offline audit, strays and link loops aside", async () => {
  for (const name of ["audit/deep", "keys"]) mkdirSync(path(name), { recursive: true });
  write("audit/deep/one", receipt);
  write("audit/two.txt", base64);
  write("audit/model", readFileSync(path("tiny.tlm")));
  write("audit/.DS_Store", "\0\0\0\x01Bud1");
  symlinkSync("..", path("audit/deep/loop"));
  write("keys/README.md", "Our keys");
  write("keys/operator.txt", Buffer.from(`\uFEFF${key.trim()}\r\n`, "utf16le"));
  const { status, lines, stderr } = await call(["verify", "audit", "--trust", "keys", "--offline", "--json"], auditor);
  expect([status, lines.map((line) => line.path)]).toEqual([0, ["audit/deep/one", "audit/two.txt"]]);
  expect(stderr).toMatch(/Skipped: audit\/.DS_Store.*\nSkipped: audit\/deep\/loop/);
});

test.each([
  [["last"], ""],
  [["-"], receipt],
  [["-"], `${base64}\n`],
  [[base64], ""],
])("a receipt may come as in case %#", async (args, input) => {
  expect(await call(["verify", ...args, "--json"], { input })).toMatchObject({
    status: 0,
    json: { receiptId: turn.receiptId },
  });
});

test("a saved completion is checked as the response", async () => {
  const saved = (content: string) => {
    const choice = { message: { role: "assistant", content }, finish_reason: "length" };
    return write("completion.json", JSON.stringify({ choices: [choice], receipt: base64 }));
  };
  expect((await call(["verify", saved(turn.text)])).status).toBe(0);
  expect(await call(["verify", saved("Yes"), "--json"])).toMatchObject({
    status: 1,
    json: { code: "not-this-response" },
  });
});

test.each([
  [["--model-id", "0".repeat(64)], 1, "wrong-model"],
  [["--model-id", turn.modelId], 0, "ok"],
  [["--request", write("request.json", '{"prompt":"a"}')], 1, "not-this-request"],
  [["--response", write("run.json", JSON.stringify(turn))], 0, "ok"],
  [["--response", "request.json"], 1, "not-this-response"],
  [["--trust", formatKey(SIGNER.publicKey)], 3, "untrusted-key"],
])("with a demand, case %#", async (args, status, code) => {
  expect(await call(["verify", "a.receipt", "--json", ...args])).toMatchObject({ status, json: { code } });
});

test("a divergence gives its position and the blame", async () => {
  write(
    "forged.receipt",
    forge(receipt, ({ output }) => (output.tokens[2] ^= 1)),
  );
  const args = ["verify", "forged.receipt", "--trust", formatKey(SIGNER.publicKey), "--json", "--backend"];
  const json = { outcome: "refuted", code: "sampling", blame: "signer", position: turn.promptTokens.length + 2 };
  for (const backend of ["auto", "wasm"]) expect(await call([...args, backend])).toMatchObject({ status: 1, json });
});

test.each([
  [["a.receipt", "untrusted.receipt"], 3],
  [["untrusted.receipt", "missing", "a.receipt"], 2],
  [["missing", "edited.receipt", "untrusted.receipt"], 1],
])("over %j the exit code is %i", async (paths, status) => {
  const result = await call(["verify", ...paths, "--json"]);
  expect([result.status, result.lines.length]).toEqual([status, 2]);
});

describe("checking nothing exits 2, and names the cause", () => {
  mkdirSync(path("empty"));
  const secret = readFileSync(join(home, "keys/receipts.pem"), "utf8");

  test.each([
    [["missing"], /missing: no such file/],
    [[write("nothing", "")], /nothing is empty/],
    [["empty"], /no receipt in empty/],
    [["tiny.tlm"], /no receipt in tiny.tlm/],
    [[write("photo.jpg", Buffer.from("ffd8ffe000104a464946", "hex"))], /photo.jpg is not a receipt/],
    [["last"], /no last receipt/],
    [["a.receipt", "--trust", "missing.pub"], /missing.pub: no such file/],
    [["a.receipt", "--trust", "empty"], /empty holds no public key/],
    [["a.receipt", "--trust", key.replace(/:(.)(?=\w{71})/, (_, digit) => (digit === "0" ? ":1" : ":0"))], /mistyped/],
    [["a.receipt", "--trust", write("secret.pem", secret)], /secret.pem holds a private key/],
    [["a.receipt", `--trust=${secret}`], /--trust holds a private key/],
    [["a.receipt", "--trust", secret.split("\n")[1]], /--trust is not a public key/],
    [["a.receipt", "--model-id", "abc"], /--model-id must be 64 hex digits/],
  ])("case %#", async (args, message) => {
    const { status, stdout, stderr } = await call(["verify", ...args], auditor);
    expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
    expect(stderr).toMatch(message);
    expect(stderr).not.toContain(secret.split("\n")[1]);
  });
});

test("a receipt's text cannot drive the terminal or pose as a result, and JSON keeps it exact", async () => {
  for (const command of ["verify", "inspect"]) {
    const { stdout } = await call([command, "a.receipt"]);
    expect(stdout).toContain("\\u001b[2J\\u202eevil\\u009b");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202E]/u);
    expect(stdout).not.toMatch(/^\s*Verified: forged/m);
  }
  const { json } = await call(["verify", "a.receipt", "--json"]);
  expect(JSON.parse(json.request).messages[0].content).toBe(HOSTILE);
});

test("inspect shows receipts and models, as not verified", async () => {
  expect((await call(["inspect", "untrusted.receipt"])).stdout).toMatch(/^A receipt, NOT VERIFIED/);
  expect((await call(["inspect", "a.receipt", "--json"])).json).toMatchObject({
    verified: false,
    receiptId: turn.receiptId,
    statement: { model: turn.modelId, index: 0 },
    transcript: { prompt: turn.promptTokens, output: { tokens: turn.outputTokens } },
  });
  expect((await call(["inspect", "tiny.tlm", "--json"])).json).toMatchObject({
    modelId: turn.modelId,
    vocabulary: 288,
  });
  expect(await call(["inspect", "edited.receipt"])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/does not match/),
  });
});
