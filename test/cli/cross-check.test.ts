import { existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { workOf } from "../../src/audit/trace/tracer.ts";
import { decodeEnvelope } from "../../src/evidence/envelope.ts";
import { formatKey } from "../../src/evidence/keys.ts";
import { decodeStatement } from "../../src/evidence/statement.ts";
import { openTranscript } from "../../src/evidence/transcript.ts";
import { workspace } from "../support/cli.ts";
import { withFaultAt } from "../support/faults.ts";
import { fastBackend, SIGNER, TINY, tinyFile } from "../support/tiny.ts";
import { bytesOf, layout, resign, suite, traceOn } from "../trace/support.ts";

const { call, write, path } = workspace();
const at = (name) => ({ env: { TALLYSTICK_HOME: path(name) } });
const crossCheck = (args, options = {}) => call(["cross-check", ...args, "--json", "--offline"], options);
const fails = (status, message) => ({ status, stdout: "", stderr: expect.stringMatching(message) });
const strangerKey = formatKey(SIGNER.publicKey);

const traced = (await call(["trace", "--out", "here.trace", "--json"])).json;
await call(["keys", "trust", strangerKey]);
await call([
  "run",
  "Hello",
  "--model",
  TINY,
  "--max-tokens",
  "9",
  "--temperature",
  "1",
  "--ignore-eos",
  "--receipt",
  "a.receipt",
]);
await call(["trace", "--receipt", "a.receipt", "--out", "turn.trace", "--backend", "wasm", "--threads", "1"]);
write(
  "faulty.trace",
  await bytesOf(await traceOn(withFaultAt(fastBackend, 140, layout.stepNamed("layer.1.query.rope")))),
);

test("the default needs no download, no key and no home", async () => {
  const { status, json } = await crossCheck([], at("none"));
  expect([status, json, existsSync(path("none"))]).toMatchObject([
    0,
    { identical: true, root: traced.root, sides: { 1: "wasm:ring" } },
    false,
  ]);
});

test("another machine compares a trace with its own work, once it trusts the key", async () => {
  expect(await crossCheck(["here.trace"], at("other"))).toMatchObject(fails(3, /not trusted/));
  await call(["keys", "rotate"]);
  await call(["trace", "--out", "rotated.trace", "--backend", "wasm"]);
  for (const sides of [["here.trace"], ["wasm", "rotated.trace"], ["here.trace", "rotated.trace"]]) {
    expect(await crossCheck([...sides, "--trust", traced.key], at("other"))).toMatchObject({
      status: 0,
      json: { identical: true },
    });
  }
  expect(await crossCheck(["turn.trace", "auto:ring", "--receipt", "last"])).toMatchObject({
    status: 0,
    json: { identical: true },
  });
});

test("a fault is located and proved, and the proof needs no model, and cannot pass for a receipt", async () => {
  const place = { position: 140, layer: 1, operation: "rope" };
  expect(await crossCheck(["here.trace", "faulty.trace"])).toMatchObject({
    status: 1,
    json: { identical: false, ...place, wrongSide: "B" },
  });
  const { status, stdout } = await call(["cross-check", "faulty.trace", "--proof", "fault.proof"]);
  expect([status, stdout]).toEqual([
    1,
    expect.stringMatching(/position 140, layer 1, operation rope.*\n.*wrong +A, faulty.trace/),
  ]);
  expect(await call(["verify", "fault.proof", "--json", "--offline"], at("none"))).toMatchObject({
    status: 0,
    json: { kind: "proof", outcome: "verified", key: strangerKey, trusted: false, ...place },
  });
  expect(await call(["verify", "fault.proof", "--json"])).toMatchObject({ status: 0, json: { trusted: true } });
  expect(await call(["verify", "fault.proof", "--trust", traced.key, "--json"])).toMatchObject({
    status: 3,
    json: { code: "untrusted-key" },
  });
  for (const demand of [
    ["--response", write("answer", "Yes")],
    ["--model", TINY],
  ]) {
    expect(await call(["verify", "fault.proof", ...demand])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/no receipt/),
    });
  }
  for (const name of ["fault.proof", "here.trace"]) expect(statSync(path(name)).mode & 0o077).toBe(0);
  const bytes = readFileSync(path("fault.proof"));
  expect(await call(["verify", write("bent.proof", bytes.with(-9, bytes.at(-9) ^ 1)), "--json"])).toMatchObject({
    status: 1,
    json: { code: "bad-proof" },
  });
  expect((await call(["inspect", "fault.proof", "--json"])).json).toMatchObject({
    kind: "proof",
    position: 140,
    trace: { key: strangerKey },
  });
});

test("without the model, a difference still has its position", async () => {
  const { payload, attachment } = decodeEnvelope(readFileSync(path("a.receipt")));
  const work = workOf(openTranscript(attachment, decodeStatement(payload), 0));
  write("wrong-turn.trace", await bytesOf(await traceOn(withFaultAt(fastBackend, 5, 2), { file: tinyFile, work })));
  const args = ["turn.trace", "wrong-turn.trace", "--trust", strangerKey, "--trust", traced.key];
  expect(await crossCheck(args, at("other"))).toMatchObject({
    status: 1,
    json: { position: 5, operation: null, wrongSide: null },
  });
  expect(await crossCheck([...args, "--model", TINY], at("other"))).toMatchObject({
    status: 1,
    json: { position: 5, operation: "linear", wrongSide: "B" },
  });
});

test("different work, a damaged trace or a wrong call gives 2, and no proof", async () => {
  const shorter = await traceOn(fastBackend, {
    ...suite,
    work: { ...suite.work, tokens: suite.work.tokens.slice(0, 240) },
  });
  write("shorter.trace", await bytesOf(shorter));
  write("later.trace", await bytesOf(await resign(shorter, { contract: 2 })));
  const bytes = readFileSync(path("here.trace"));
  write("damaged.trace", bytes.with(-1, bytes.at(-1) ^ 1));
  const calls = [
    [["here.trace", "turn.trace"], /differ in model/],
    [["here.trace", "shorter.trace"], /differ in tokens, from position 240/],
    [["here.trace", "later.trace"], /differ in contract/],
    [["here.trace", "--receipt", "a.receipt"], /differ in model/],
    [["damaged.trace"], /damaged.trace: its leaves/],
    [["a.receipt"], /another kind/],
    [["cpu:fast"], /no back end/],
  ];
  for (const [args, message] of calls)
    expect(await crossCheck([...args, "--proof", "never"])).toMatchObject(fails(2, message));
  expect(existsSync(path("never"))).toBe(false);
  expect(await crossCheck(["later.trace"])).toMatchObject(fails(3, /contract version 2/));
  expect(await crossCheck(["here.trace", "--proof", "here.trace"])).toMatchObject(fails(2, /is the input/));
  expect(await call(["trace", "--receipt", "a.receipt", "--out", "a.receipt"])).toMatchObject(fails(2, /is the input/));
});

test("verify sends a trace to cross-check, and passes over one in a folder", async () => {
  expect(await call(["verify", "here.trace"])).toMatchObject(fails(2, /cross-check/));
  mkdirSync(path("folder"));
  write("folder/both", Buffer.concat(["here.trace", "a.receipt"].map((name) => readFileSync(path(name)))));
  expect(await call(["verify", "folder", "--json"])).toMatchObject({ status: 0, lines: [{ kind: "receipt" }] });
});
