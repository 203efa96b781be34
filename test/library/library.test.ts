import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { crossCheck, openModel, TallystickError, verify, verifyEach } from "../../src/library/index.ts";
import { workspace } from "../support/cli.ts";
import { TINY, user } from "../support/tiny.ts";

const { home, path, call } = workspace();
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const heard = [];
const model = await openModel(TINY, {
  home,
  onProgress: (task) => heard.push(task),
  onNotice: (message) => heard.push(message),
});
const ASK = { messages: [user("Hello")], max_tokens: 20, ignore_eos: true };
const REASON = new Error("enough");

/** Options that abort at the first report of this task. */
function abortingAt(task, options = { home }) {
  const controller = new AbortController();
  return {
    ...options,
    signal: controller.signal,
    onProgress: (name) => name.startsWith(task) && controller.abort(REASON),
  };
}

test("a turn streams its text, and verifies for whoever has the key and the model", async () => {
  let streamed = "";
  const turn = await model.run(ASK, { onText: (text) => (streamed += text) });
  expect([streamed, heard]).toEqual([
    turn.text,
    expect.arrayContaining(["converting", expect.stringMatching(/signing key/)]),
  ]);
  const auditor = { home: path("auditor"), model: TINY };
  expect(await verify(turn.receipt, auditor)).toMatchObject([{ outcome: "undecided", code: "untrusted-key" }]);
  expect(
    await verify(turn.receipt, { ...auditor, trust: [model.key], request: ASK, response: turn.text }),
  ).toMatchObject([
    { outcome: "verified", receiptId: turn.receiptId, logitsDigest: turn.logitsDigest, modelId: model.id },
  ]);
  expect(await crossCheck("auto", "wasm:ring", { home, receipt: turn.receipt })).toMatchObject({
    identical: true,
    modelId: model.id,
  });
});

test("an aborted turn is still signed; any other call rejects with the reason", async () => {
  const controller = new AbortController();
  const turn = await model.run(ASK, { signal: controller.signal, onText: () => controller.abort() });
  expect(await verify(turn.receipt, { home })).toMatchObject([{ outcome: "verified", complete: false }]);
  await expect(openModel(TINY, abortingAt("converting", { home: path("aborted") }))).rejects.toBe(REASON);
  await expect(verify(Array(600).fill(turn.receipt), abortingAt("verifying"))).rejects.toBe(REASON);
  await expect(crossCheck(undefined, undefined, abortingAt("tracing"))).rejects.toBe(REASON);
  await expect(verify(turn.receipt, { home, signal: AbortSignal.abort(REASON) })).rejects.toBe(REASON);
  for await (const { outcome } of verifyEach(Array(600).fill(turn.receipt), { home })) {
    expect(outcome).toBe("verified");
    break;
  }
});

test("bad input rejects with a code, and nothing to check is never a success", async () => {
  const calls = [
    () => model.run({ ...ASK, temperature: Number.NaN }),
    () => model.run({ ...ASK, n: 2 }),
    () => model.run({ prompt: "\uD800" }),
    () => openModel(TINY, { home, backend: "gpu" }),
    () => verify([], { home }),
    () => verify(new Uint8Array(), { home }),
    () => verify(["last", path("absent")], { home }),
    () => verify("last", { home, sample: 0 }),
  ];
  for (const attempt of calls)
    await expect(attempt()).rejects.toSatisfy(
      (error) => error instanceof TallystickError && error.code === "bad-input",
    );
});

test("a rotation takes effect at the next turn, and close waits for those that run", async () => {
  const key = (await call(["keys", "rotate"])).stdout.trim();
  const running = model.run(ASK);
  await model.close();
  expect(await verify((await running).receipt, { home })).toMatchObject([{ outcome: "verified", key }]);
  await expect(model.run(ASK)).rejects.toThrow(/closed/);
});

test("the examples in the README and the library's page run, and have the right types", () => {
  mkdirSync(path("app/node_modules"), { recursive: true });
  symlinkSync(ROOT, path("app/node_modules/tallystick"));
  for (const name of ["openai", "@types"]) symlinkSync(`${ROOT}node_modules/${name}`, path(`app/node_modules/${name}`));
  const examples = ["README.md", "docs/library.md"].flatMap((page) =>
    [...readFileSync(ROOT + page, "utf8").matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code),
  );
  expect(examples.length).toBeGreaterThanOrEqual(2);
  const options = {
    cwd: path("app"),
    env: { ...process.env, TALLYSTICK_HOME: `${ROOT}build-test-home` },
    encoding: "utf8",
  };
  for (const code of examples) {
    for (const name of ["example.mjs", "example.mts"]) writeFileSync(path(`app/${name}`), code);
    expect(execFileSync(process.execPath, ["example.mjs"], options)).toMatch(/verified/);
    execFileSync(
      `${ROOT}node_modules/.bin/tsc`,
      ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", "example.mts"],
      options,
    );
  }
});
