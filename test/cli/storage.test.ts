// A disk with no room, and a home that cannot be written.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { workspace } from "../support/cli.ts";
import { TINY, user } from "../support/tiny.ts";

const { call, write, path, home } = workspace();
const RUN = ["run", "Hi", "--model", path("tiny.tlm"), "--max-tokens", "2"];
await call(["convert", TINY, "--out", "tiny.tlm"]);

const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => statSync(join(folder, name)).isFile())
    .sort();

test.each([
  ["the store", [], "store"],
  ["--out", ["--out", "out/model.tlm"], "out"],
])("convert into %s on a full disk leaves no file, and works once there is room", async (_, flags, folder) => {
  mkdirSync(path(folder));
  const [args, env] = [["convert", TINY, ...flags, "--json"], { TALLYSTICK_HOME: path("store") }];
  const whole = readFileSync(path("tiny.tlm"));
  // In the tensors, and in the manifest, which comes last.
  for (const roomKiB of [20, Math.floor((whole.length - 1) / 1024)]) {
    const stderr = expect.stringMatching(new RegExp(`cannot write .*${folder}.*: file too large`));
    expect(await call(args, { env, roomKiB })).toMatchObject({ status: 2, stdout: "", stderr });
    expect(filesIn(path(folder))).toEqual([]);
  }
  const { status, json } = await call(args, { env });
  expect([status, json.bytes]).toEqual([0, whole.length]);
});

test("--receipt on a full disk keeps the file that was there, and names the receipt in the ledger", async () => {
  // A long name and a key's successions make the saved receipt longer than any file of the ledger, so only it fails.
  const messages = write("messages.json", JSON.stringify([{ ...user("Hi"), name: "x".repeat(2 ** 20) }]));
  const run = ["run", "--messages", messages, ...RUN.slice(2), "--receipt"];
  await call([...run, "bare.receipt"], { env: { TALLYSTICK_HOME: path("trial") } });
  await call(["keys", "show"]);
  for (let count = 0; count < 8; count++) await call(["keys", "rotate"]);
  mkdirSync(path("saved"));
  const args = [...run, write("saved/a.receipt", "earlier")];
  const { status, stderr } = await call(args, {
    roomKiB: Math.ceil((statSync(path("bare.receipt")).size + 100) / 1024),
  });
  const [, id] = /cannot write saved.a.receipt: file too large; receipt (\w+) is safe in the ledger/.exec(stderr) ?? [];
  expect([status, id], stderr).toEqual([2, expect.any(String)]);
  expect([filesIn(path("saved")), readFileSync(path("saved/a.receipt"), "utf8")]).toEqual([["a.receipt"], "earlier"]);
  const verify = (name: string) => call(["verify", name, "--model", "tiny.tlm", "--json"]);
  expect(await verify("last")).toMatchObject({ status: 0, json: { receiptId: id } });
  expect((await call(args)).status).toBe(0);
  expect((await verify("saved/a.receipt")).status).toBe(0);
});

test.skipIf(!existsSync("/dev/full"))("--receipt on a device with no space", async () => {
  const stderr = expect.stringMatching(/cannot write .dev.full: no space left on device/);
  expect(await call([...RUN, "--receipt", "/dev/full"], { env: { TALLYSTICK_HOME: path("other") } })).toMatchObject({
    status: 2,
    stderr,
  });
});

test("verify with --model and --trust works with a read-only home", async ({ skip }) => {
  // Root may write anywhere, so it runs them as nobody.
  const uid = process.getuid() === 0 ? 65534 : undefined;
  await call([...RUN, "--receipt", "b.receipt"]);
  const key = (await call(["keys", "show"])).stdout.trim();
  mkdirSync(path("empty"));
  execFileSync("chmod", ["-R", "a+rX,a-w", path("")]);
  onTestFinished(() => void execFileSync("chmod", ["-R", "u+w", path("")]));
  skip((await call(["--version"], { uid }).catch(() => ({}))).status !== 0, "no other user can read this checkout");

  const verify = (model: string, TALLYSTICK_HOME: string) =>
    call(["verify", "b.receipt", "--model", model, "--trust", key, "--json"], { uid, env: { TALLYSTICK_HOME } });
  for (const folder of [home, path("empty"), path("absent")]) {
    expect(await verify("tiny.tlm", folder)).toMatchObject({ status: 0, json: { outcome: "verified" } });
  }
  // A checkpoint must be converted, and the store is in the home.
  const stderr = expect.stringMatching(/cannot write .*empty.models: permission denied/);
  expect(await verify(TINY, path("empty"))).toMatchObject({ status: 2, stderr });
});
