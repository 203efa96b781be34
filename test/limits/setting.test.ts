import { mkdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { LOCAL_LIMITS, setLimits } from "../../src/contract/local-limits.ts";
import { workspace } from "../support/cli.ts";
import { TINY } from "../support/tiny.ts";

const { call, path, write } = workspace();

test("the manual gives each local limit and its usual value", () => {
  const rows = readFileSync("docs/commands.md", "utf8").matchAll(/^\| `(\w+)` +\| ([\d,]+) +\|/gm);
  const documented = [...rows].map(([, name, value]) => [name, Number(value.replaceAll(",", ""))]);
  expect(Object.fromEntries(documented)).toEqual(LOCAL_LIMITS);
});

test("evidence past a limit is undecided, and the flag that the message names gets it verified", async () => {
  await call(["run", "Hi", "--model", TINY, "--max-tokens", "2", "--receipt", "one"]);
  expect(await call(["verify", "one", "--json", "--local-limit", "templateSteps=2"])).toMatchObject({
    status: 3,
    lines: [{ code: "local-limit", message: expect.stringContaining("--local-limit templateSteps=N") }],
  });
  const folder = "d/".repeat(70);
  mkdirSync(path(folder), { recursive: true });
  write(`${folder}one`, readFileSync(path("one")));
  expect(await call(["verify", "d"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("--local-limit folderDepth=N"),
  });
  expect((await call(["verify", "d", "--local-limit", "folderDepth=70", "--local-limit", "shards=1"])).status).toBe(0);
});

test.each([
  ["shards", "a name and a whole number"],
  ["shards=1.5", "a name and a whole number"],
  ["shards=0", "from 1 to"],
  ["templateDepth=501", "from 1 to 500"],
  ["constructor=1", "there is no limit"],
])("--local-limit %s is refused", async (text, cause) => {
  expect(await call(["doctor", "--local-limit", text])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(cause),
  });
});

test("if one limit is refused, none is set", () => {
  expect(() => setLimits({ shards: 1, bodyMs: 2 ** 31 })).toThrow("bodyMs");
  expect(LOCAL_LIMITS.shards).toBe(4096);
});
