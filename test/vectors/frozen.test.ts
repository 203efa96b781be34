// What release 1 signed and stored. If this fails, mend the code: the files must never change.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { KEPT_HOME, workspace } from "../support/cli.ts";
import { inProject } from "./support.ts";

const { call, path } = workspace();
const trust = ["--trust", inProject("keys"), "--json"];

const MODEL_IDS = {
  "gemma3-q4": "168870d772ededf163f4bd91640fe925c209a8ab3bfbc2b911b0f654358452c9",
  "gemma3-q8": "19fce149901493a51a19e39eb3bd2e4d85f9b498c796c78153504c91c7c60a57",
  "gemma4-12b-q4": "0e21b7f4456d0696c8132faba7306267fc31278f3a11cd4277af5e7cdb3d2211",
  "gemma4-12b-q8": "2b2beb0e79391429582072bc6039e86eb8e9473ec5dbd3838586ebe2a8103fe5",
  "gemma4-e2b-q4": "1181fc215b301789678c5701938c70013bcbb00f8f0706a77b04ed7eea4bb20d",
  "gemma4-e2b-q8": "161e5ae234aa083cdcb5d702a3e3270fb3a1687124f6d77017607952fa4bffcd",
  "llama3-q4": "c9aa3db1a993203f36207b728910c08fa67d155ba22b02811ba92a36c16a337b",
  "llama3-q8": "761ea2b05d43044d90cf5d38db2e73f32960689aa1c0fe8a4920925bca9a4d94",
  "mistral-q4": "a1364d5433e17b655d642d915a7e223445715fb81b4001ef3dcbc08a3539821b",
  "mistral-q8": "a6f14384ec6cfcea726f982be08e6d5e7a6f06b7edbbd5edd2cdd7a786a3ab1e",
  "qwen2-q4": "ec1a379d43b92f8ebe053f51dacce2c24e8bd8f4e1a64f353047ed2a2663fd01",
  "qwen2-q8": "ef4898998ae0e21969c01a69bda44ced6ac0e3a2a4c9ee1018a574c1e5d589fb",
  "qwen3-q4": "6d1cb5c22cbfd08b730318d5462d5c7f8a2a526277170aa7b5f4cf143cd5bd21",
  "qwen3-q8": "c6bd46b8e4717e1f5d71c094e34cf86418f8878219d5c7cb2ba21684946e8b27",
  "smollm2-q8": "e020e130a36eeaa1c11813479942a9a2dcfeef9c7606c9e5243d8b248e187bee",
  "smollm2-q4": "aee128a8a3884537dc12dce72c202cbb3ee6c6cec61c5b212a9fbae935906d5c",
};

test.each(Object.keys(MODEL_IDS).filter((name) => !name.startsWith("smollm2")))(
  "%s still converts to the same bytes",
  async (name) => {
    const { json } = await call([
      "convert",
      inProject(`test/fixtures/${name.slice(0, -3)}`),
      "--recipe",
      name.slice(-2),
      "--out",
      name,
      "--json",
    ]);
    expect(json.modelId).toBe(MODEL_IDS[name]);
    expect(readFileSync(path(name)).equals(readFileSync(inProject(`receipts/models/${name}.tlm`)))).toBe(true);
  },
);

test("every receipt verifies, with SmolLM2 rebuilt from the hub", async () => {
  const { status, stderr, lines } = await call(["verify", inProject("receipts"), ...trust], {
    env: { TALLYSTICK_HOME: KEPT_HOME },
  });
  expect(status, stderr).toBe(0);
  expect(lines).toHaveLength(
    readdirSync(inProject("receipts"), { recursive: true }).filter((name) => name.endsWith(".receipt")).length,
  );
  expect(new Set(lines.map(({ modelId }) => modelId))).toEqual(new Set(Object.values(MODEL_IDS)));
  for (const { path: file, origin } of lines) expect(origin).toBe(file.includes("smollm2") ? "confirmed" : "claimed");
});

test("the tiny models' receipts verify on the reference too", async () => {
  const paths = ["receipts/tiny", "receipts/models"].map(inProject);
  expect(await call(["verify", ...paths, "--backend", "wasm", "--offline", ...trust])).toMatchObject({ status: 0 });
});

test("the verdicts, the fault proof, the ledger and the trace check", async () => {
  const { status, stderr, lines } = await call(["verify", inProject("proofs"), "--offline", ...trust]);
  expect(status, stderr).toBe(0);
  expect(new Set(lines.map(({ kind }) => kind))).toEqual(new Set(["receipt", "verdict", "proof"]));
  expect(stderr).toContain("complete up to 4 receipts");
  expect(await call(["cross-check", inProject("proofs/suite.trace"), "auto", ...trust])).toMatchObject({
    status: 0,
    json: { identical: true },
  });
});

test("a home of release 1 opens whole, and its ledger goes on", async () => {
  cpSync(inProject("test/fixtures/home-1"), path("old"), { recursive: true });
  const old = (...args) => call([...args, "--json"], { env: { TALLYSTICK_HOME: path("old") } });
  const model = inProject("receipts/models/llama3-q8.tlm");
  expect(await old("verify", "last")).toMatchObject({ status: 0, json: { index: 2 } });
  expect(await old("run", "Again", "--model", model, "--max-tokens", "2")).toMatchObject({ status: 0 });
  expect(await old("ledger", "check")).toMatchObject({ status: 0 });
  await old("ledger", "export", "--out", "old.export");
  const codes = (await old("verify", "old.export")).lines.map(({ code }) => code);
  expect(codes).toEqual(["transcript-withheld", "ok", "ok", "ok"]);
});
