// A real model, from the hub: identical garbage would still be garbage.
import { expect, test } from "vitest";
import { Layout } from "../../src/audit/trace/layout.ts";
import { encodeProof } from "../../src/evidence/proof.ts";
import { openModelFile } from "../../src/host/shelf.ts";
import { cpuMissing } from "../support/backends.ts";
import { KEPT_HOME, SMOLLM, workspace } from "../support/cli.ts";
import { fastBackend } from "../support/tiny.ts";
import { crossCheck, resign, suite, traceOn } from "../trace/support.ts";

const { call, path, write } = workspace();
const operator = { env: { TALLYSTICK_HOME: KEPT_HOME } };

async function run(args: string[]) {
  const { status, stderr, json } = await call(["run", "--model", SMOLLM, "--json", ...args], operator);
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

test("at 512 positions, a proof about any of its large steps is under 2 MB", async () => {
  const prompt = Array.from({ length: 512 }, (_, index) => (index * 7919) % 49_152);
  const file = await openModelFile((await call(["convert", SMOLLM, "--json"], operator)).json.path);
  const task = { file, work: { ...suite.work, tokens: prompt, prompt: 512 } };
  const layout = new Layout(file, task.work);
  const honest = await traceOn(fastBackend, task);
  for (const name of ["layer.29.attention", "layer.29.mlp.output", "output"]) {
    const faulty = await resign(
      honest,
      {},
      (leaves) => (leaves[layout.indexOf({ position: 511, step: layout.stepNamed(name), piece: 0 })][0] ^= 1),
    );
    const proof = encodeProof(await (await crossCheck(honest, faulty, { file })).prove());
    expect(proof.length).toBeLessThan(2e6);
    expect(await call(["verify", write("proof", proof), "--json", "--offline"])).toMatchObject({
      status: 0,
      json: { position: 511, step: name },
    });
  }
});
