import { once } from "node:events";
import { cpSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { decodeEnvelope, encodeEnvelope } from "../../src/evidence/envelope.ts";
import { decodeStatement } from "../../src/evidence/statement.ts";
import { Ledgers } from "../../src/host/ledger/ledgers.ts";
import { workspace } from "../support/cli.ts";
import { takeApart } from "../support/forge.ts";
import { hex, TINY, user } from "../support/tiny.ts";

const { call, start, write, path, home } = workspace();
const RUN = ["run", "--model", TINY, "--offline"];
const run = (args: string[], options = {}) => call([...RUN, "--max-tokens", "6", ...args], options);
const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le");

async function storedReceipts(folder = home) {
  const ledgers = new Ledgers(folder);
  const all = (ledger) => Array.from({ length: ledger.size }, (_, index) => encodeEnvelope(ledger.receipt(index)));
  return ledgers.ids.flatMap((id) => ledgers.read(id, all));
}

test("a turn prints its fields, stores its receipt, and keeps the key private", async () => {
  const { status, json } = await run(["Hello", "--json", "--receipt", "first.receipt", "--ignore-eos"]);
  expect(status).toBe(0);
  expect(json).toMatchObject({ stopReason: "length", outputTokens: { length: 6 }, promptTokens: { 0: 256 } });
  for (const field of ["modelId", "logitsDigest", "receiptId"]) expect(json[field]).toMatch(/^[0-9a-f]{64}$/);
  for (const field of ["loadMs", "prefillMs", "decodeMs"]) expect(json.timings[field]).toBeGreaterThan(0);

  const receipt = readFileSync(path("first.receipt"));
  expect(hex((await storedReceipts()).at(-1))).toBe(hex(receipt));
  expect(receipt.includes("fixtures")).toBe(false);
  for (const name of [".", "keys/receipts.pem", "ledger"]) expect(statSync(join(home, name)).mode & 0o077).toBe(0);
  expect((await run(["Hello", "--ignore-eos"])).stdout).toBe(json.text);
});

test("every source of a prompt, however it was saved, gives the same turn", async () => {
  const messages = JSON.stringify([user("Hé")], null, 1).replaceAll("\n", "\r\n");
  const { json } = await run(["Hé", "--json"]);
  const results = await Promise.all([
    run(["--json"], { input: "\uFEFFHé" }),
    run(["-", "--json"], { input: utf16("Hé") }),
    run(["--json", "--messages", write("bom.json", `\uFEFF${messages}\r\n`)]),
    run(["--json", "--messages", write("wide.json", utf16(messages))]),
    run(["--json", "--tokens", write("tokens.json", utf16(JSON.stringify(json.promptTokens)))]),
    run(["--json", "--raw", "<|start|>user\nHé<|end|>\n<|start|>assistant\n"]),
  ]);
  for (const result of results) expect(result.json.logitsDigest).toBe(json.logitsDigest);
});

test("template arguments reach the template, and verify shows them", async () => {
  cpSync(TINY, path("thinker"), { recursive: true });
  write("thinker/chat_template.jinja", "a{% if enable_thinking is false %}<|end|>{% endif %}");
  const tokensWith = async (...flags) => (await run(["x", "--json", "--model", "thinker", ...flags])).json.promptTokens;
  expect([await tokensWith(), await tokensWith("--template-args", '{"enable_thinking":false}')]).toEqual([
    [64],
    [64, 257],
  ]);
  expect((await call(["verify", "last"])).stdout).toMatch(/template arguments +\{"enable_thinking":false\}/);
});

test("a prompt's odd characters and a wide seed are kept exactly", async () => {
  const input = "a\r\n\0e\u0301  ";
  expect((await run(["--seed", "9007199254740993", "--temperature", ".5", "--system", "S"], { input })).status).toBe(0);
  const { json } = await call(["verify", "last", "--json"]);
  expect(JSON.parse(json.request).messages).toEqual([{ role: "system", content: "S" }, user(input)]);
  const { inputs } = takeApart((await storedReceipts()).at(-1));
  expect([Buffer.from(inputs.seed).readBigUInt64LE(), inputs.settings.temperature]).toEqual([
    9007199254740993n,
    500_000,
  ]);
  expect((await run(["   "])).status).toBe(0);
});

describe("a wrong call exits 2, names its cause, and signs nothing", () => {
  const refusing = { TALLYSTICK_HOME: path("refusing") };

  test.each([
    [[""], /prompt is empty/],
    [[], /standard input is empty/],
    [["--raw", ""], /prompt is empty/],
    [["--messages", write("none.json", "[]")], /none.json is empty/],
    [["--tokens", "none.json"], /none.json is empty/],
    [["--tokens", write("minus.json", "[1,-1]")], /minus.json\[1\] must be a whole number/],
    [["--tokens", write("past.json", "[288]")], /token 0 of the prompt is 288/],
    [["--tokens", write("comma.json", "[1,\n2,]")], /comma.json, line 2, column 3/],
    [["--tokens", write("string.json", '"text"')], /string.json must hold a JSON array/],
    [["--messages", write("twice.json", '[{"role":"user","role":"user"}]')], /duplicate key "role"/],
    [["--messages", write("half.json", '[{"role":"user","content":"\\ud800"}]')], /surrogate/],
    [["--messages", write("cp1252.json", Buffer.from('["caf\xe9"]', "latin1"))], /cp1252.json is not valid UTF-8/],
    [["--messages", "missing.json"], /missing.json: no such file/],
    [["caf\uFFFD"], /the prompt is not valid UTF-8/],
    [["a".repeat(1024)], /1043 tokens, and the context holds 1024/],
    [["a", "--temperature", "0,7"], /--temperature must be a number from 0 to 100, not 0,7/],
    [["a", "--temperature", "NaN"], /--temperature must be/],
    [["a", "--top-p", "2"], /--top-p must be a number from 0 to 1/],
    [["a", "--max-tokens", "0"], /--max-tokens must be a whole number from 1/],
    [["a", "--stop", ""], /--stop\[0\] must be text of 1 to 1024 bytes/],
    [["a", "--threads", "0"], /--threads.*from 1 to 256/],
    [["a", "--template-args", "[]"], /--template-args must be an object/],
    [["a", "--template-args", "{a:1}"], /--template-args, line 1, column 2/],
    [["a", "--raw", "--template-args", "{}"], /--raw skips the chat template, which --template-args needs/],
    [["a", "--backend", "gpu"], /--backend.*auto, cuda, cpu, wasm/],
    [["a", "--colour"], /unknown option '--colour'/],
    [["a", "--tokens", "past.json"], /one source of the prompt/],
    [["a", "--raw", "--system", "S"], /--raw skips the chat template/],
    [["a", "--receipt", "no/such.receipt"], /there is no folder no/],
    [["--tokens", "past.json", "--receipt", "past.json"], /it is the input/],
  ])("case %#", async (args, message) => {
    const { status, stdout, stderr } = await run(args, { env: refusing });
    expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(await storedReceipts(refusing.TALLYSTICK_HOME)).toEqual([]);
  });
});

test.each([
  ["Ctrl-C", (child) => child.kill("SIGINT")],
  ["a reader that leaves", (child) => child.stdout.destroy()],
])("%s gives a cancelled receipt that verifies", async (_, interrupt) => {
  cpSync(TINY, path("long"), { recursive: true });
  writeFileSync(path("long/config.json"), readFileSync(join(TINY, "config.json"), "utf8").replace("1024", "1000000"));
  const { child, ended } = start(["run", "a", "--model", "long", "--ignore-eos", "--temperature", "9"]);
  child.stdout.once("data", () => interrupt(child));
  expect((await ended).status).toBe(0);
  expect((await call(["verify", "last", "--json"])).json).toMatchObject({ outcome: "verified", complete: false });
  expect((await call(["verify", "last"])).stdout).toMatch(/cut short after \d+ tokens, cause not proved/);
});

test("a server and 20 runs that race in a new home share one key, and leave no gap in the ledger", async () => {
  const env = { TALLYSTICK_HOME: path("racing") };
  const server = start(["serve", "--model", TINY, "--port", "0", "--json"], { env });
  const served = once(server.child.stdout, "data")
    .then(([line]) => fetch(`${JSON.parse(line).url}/v1/completions`, { method: "POST", body: '{"prompt":"a"}' }))
    .finally(() => server.child.kill("SIGTERM"));
  const results = await Promise.all([server.ended, ...Array.from({ length: 20 }, () => run(["a"], { env }))]);
  expect([(await served).status, ...results.map(({ status }) => status)]).toEqual([200, ...Array(21).fill(0)]);
  const receipts = await storedReceipts(env.TALLYSTICK_HOME);
  const envelopes = receipts.map(decodeEnvelope);
  const statements = envelopes.map(({ payload }) => decodeStatement(payload));
  expect(statements.map(({ index }) => index)).toEqual([...Array(21).keys()]);
  expect(new Set([...envelopes.map(({ key }) => hex(key)), ...statements.map(({ ledger }) => hex(ledger))]).size).toBe(
    2,
  );
  expect((await call(["verify", "-"], { env, input: Buffer.concat(receipts) })).status).toBe(0);
});

test("a damaged key is reported, and never replaced or shown", async () => {
  const env = { TALLYSTICK_HOME: path("damaged") };
  await call(["keys", "show"], { env });
  const file = path("damaged/keys/receipts.pem");
  const damaged = readFileSync(file, "utf8").slice(0, 70);
  writeFileSync(file, damaged);
  const { status, stderr } = await run(["a"], { env });
  expect([status, readFileSync(file, "utf8")]).toEqual([2, damaged]);
  expect(stderr).toMatch(/receipts.pem is not an Ed25519 private key/);
  expect(stderr).not.toContain("MC4C");
});

test("without the addon, wasm serves and says so", async () => {
  const inProject = (name: string) => fileURLToPath(new URL(`../../${name}`, import.meta.url));
  for (const name of ["bin", "dist", "package.json"])
    cpSync(inProject(name), path(`bare/${name}`), { recursive: true });
  for (const name of ["node_modules", "wasm"]) symlinkSync(inProject(name), path(`bare/${name}`));
  const options = { program: path("bare/bin/tallystick.js") };
  const { json, stderr } = await run(["a", "--json"], options);
  expect(json).toMatchObject({ backend: "wasm", logitsDigest: (await run(["a", "--json"])).json.logitsDigest });
  expect(stderr).toMatch(/wasm back end.*is not built/);
  expect((await run(["a", "--backend", "cpu"], options)).status).toBe(2);
  expect((await call(["doctor", "--json"], options)).json.backends).toMatchObject([
    { name: "cuda", available: false },
    { name: "cpu", available: false },
    { name: "wasm", available: true, selfTest: "passed" },
  ]);
});
