import { execFile } from "node:child_process";
import { mkdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { servers } from "../server/support.ts";

const { serve, check, path } = await servers();

test("OpenAI's client for Python works, streamed and not, and all that it saves verifies", async () => {
  const { url } = await serve();
  mkdirSync(path("saved"));
  const script = fileURLToPath(new URL("client.py", import.meta.url));
  const { stdout } = await promisify(execFile)(process.env.PYTHON ?? "python3", [script, `${url}/v1`, path("saved")]);
  const results = await check(path("saved"));
  expect([stdout, results.map(({ outcome, message }) => message ?? outcome)]).toEqual([
    "response_format\n",
    Array(7).fill("verified"),
  ]);
  expect(results.find((result) => result.path.endsWith("second.json")).chain).toBe("linked");
});
