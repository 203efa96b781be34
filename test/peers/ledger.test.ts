// What the commands print, read by programs that nobody here wrote.
import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { decodeEnvelope, encodeHead } from "../../src/evidence/envelope.ts";
import { workspace } from "../support/cli.ts";
import { fill } from "../support/fill.js";
import { TINY } from "../support/tiny.ts";

const { call, write, path, home } = workspace();
const json = async (...args) => (await call(["ledger", ...args, "--json"])).json;
await call(["run", "Hello", "--model", TINY, "--max-tokens", "2"]);

test("Go's sumdb opens the checkpoints, gets their roots, and accepts the proofs", async () => {
  execFileSync("go", ["build", "-o", path("sumdb")], { cwd: fileURLToPath(new URL("sumdb", import.meta.url)) });
  const checkpoints = [];
  for (const size of [1, 2, 3, 4, 7, 8, 13, 16, 21]) {
    await fill(home, size);
    checkpoints.push((await json("checkpoint")).checkpoint);
  }
  const ledger = {
    verifierKey: (await json("checkpoint")).verifierKey,
    checkpoints,
    consistencies: [],
    records: [],
    inclusions: [],
  };
  for (const text of checkpoints)
    ledger.consistencies.push((await json("checkpoint", "--since", write("old", text))).consistency);
  for (let index = 0; index < 21; index++) {
    const { receipt, inclusion } = await json("show", `${index}`);
    ledger.records.push(Buffer.from(encodeHead(decodeEnvelope(Buffer.from(receipt, "base64")))).toString("base64"));
    ledger.inclusions.push(inclusion);
  }
  const go = (change) =>
    spawnSync(path("sumdb"), { input: JSON.stringify({ ...ledger, ...change }), encoding: "utf8" });
  expect(go({})).toMatchObject({ status: 0, stderr: "", stdout: "9 checkpoints and 21 records hold\n" });

  const { records, inclusions, consistencies } = ledger;
  const faults = [
    [{ checkpoints: checkpoints.with(4, checkpoints[4].replace("\n7\n", "\n6\n")) }, /invalid signature/],
    [{ records: records.with(5, records[6]) }, /another origin or root|invalid transparency proof/],
    [{ inclusions: inclusions.with(5, inclusions[6]) }, /invalid transparency proof/],
    [{ consistencies: consistencies.with(4, consistencies[6]) }, /invalid transparency proof/],
  ];
  for (const [change, message] of faults)
    expect(go(change)).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
});

test.each(["receipts", "verdicts"])("OpenSSL reads both PEM files of the key for %s", async (role) => {
  const shown = write("public.pem", (await call(["keys", "show", "--pem", "--role", role])).stdout);
  const publicKey = (...args) => execFileSync("openssl", ["pkey", "-pubout", ...args], { encoding: "utf8" });
  expect(publicKey("-pubin", "-in", path(shown))).toBe(publicKey("-in", join(home, "keys", `${role}.pem`)));
});
