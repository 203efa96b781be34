// A real model, from the hub: identical garbage would still be garbage.
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { cpuMissing } from "../support/backends.ts";
import { workspace } from "../support/cli.ts";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac";
const { call, path } = workspace();
// Kept between runs, to save the download.
const operator = { env: { TALLYSTICK_HOME: fileURLToPath(new URL("../../build-test-home", import.meta.url)) } };

async function run(args: string[]) {
  const { status, stderr, json } = await call(["run", "--model", MODEL, "--json", ...args], operator);
  expect(status, stderr).toBe(0);
  return json;
}

test("it answers a plain question, and an auditor with an empty home rebuilds it and verifies", async () => {
  const { text } = await run(["What is the capital of France?", "--max-tokens", "12", "--receipt", "paris.receipt"]);
  expect(text).toMatch(/^The capital of France is Paris/);

  const key = (await call(["keys", "show"], operator)).stdout;
  const verify = (...args: string[]) => call(["verify", path("paris.receipt"), "--json", ...args]);
  expect(await verify()).toMatchObject({ status: 3, json: { code: "untrusted-key" } });
  expect(await verify("--trust", key, "--offline")).toMatchObject({ status: 3, json: { code: "model-unavailable" } });
  expect(await verify("--trust", key, "--max-download", "0")).toMatchObject({
    status: 3,
    json: { code: "local-limit" },
  });
  expect(await verify("--trust", key, "--backend", "wasm")).toMatchObject({
    status: 0,
    json: { origin: "confirmed", text },
  });
});

test("a sampled turn has one digest on every back end, arithmetic and thread count", async () => {
  const digests = new Set();
  let threads = 0;
  for (const backend of cpuMissing ? ["wasm"] : ["cpu", "wasm"]) {
    for (const arithmetic of ["direct", "ring"]) {
      const flags = ["--backend", backend, "--arithmetic", arithmetic, "--threads", `${++threads}`];
      const turn = await run([
        "--raw",
        "Once upon",
        "--temperature",
        "0.9",
        "--seed",
        "5",
        "--max-tokens",
        "4",
        ...flags,
      ]);
      expect(turn).toMatchObject({ backend, arithmetic });
      digests.add(turn.logitsDigest);
    }
  }
  expect(digests.size).toBe(1);
});
