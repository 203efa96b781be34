import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { workspace } from "../support/cli.ts";
import { TINY } from "../support/tiny.ts";

const { call, write, path } = workspace();
const score = (args: string[]) => call(["score", "--model", TINY, "--json", ...args]);
const numbersIn = (file: string, Type) => new Type(Uint8Array.from(readFileSync(file)).buffer);

test("logits and perplexity are those of transformers", async () => {
  const tokens = JSON.parse(readFileSync(join(TINY, "tokens.json"), "utf8"));
  const { json } = await score(["--tokens", join(TINY, "tokens.json"), "--logits", "logits.i32"]);
  const [ours, theirs] = [numbersIn(path("logits.i32"), Int32Array), numbersIn(join(TINY, "logits.f32"), Float32Array)];
  expect(ours.length).toBe(theirs.length);
  expect(
    theirs.reduce((worst, logit, index) => Math.max(worst, Math.abs(logit - ours[index] / 65536)), 0),
  ).toBeLessThan(0.05);

  const surprise = (token: number, position: number) => {
    const row = theirs.subarray(288 * position, 288 * (position + 1));
    return Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0)) - row[token];
  };
  const mean =
    tokens
      .slice(1)
      .map(surprise)
      .reduce((a, b) => a + b) /
    (tokens.length - 1);
  expect(Math.log(json.perplexity)).toBeCloseTo(mean, 3);
});

test("text is scored as it is, less its byte order mark", async () => {
  const text = "one\r\ntwo\0 é <|end|>";
  const [plain, marked] = [await score([write("a.txt", text)]), await score([write("b.txt", `\uFEFF${text}`)])];
  expect(plain.json.scoredTokens).toBe(Buffer.byteLength(text) - 1);
  expect(marked.json).toEqual(plain.json);
});

test.each([
  [[write("empty.txt", "")], /empty.txt is empty/],
  [[write("one.txt", "a")], /one.txt has only one token/],
  [["--tokens", write("one.json", "[1]")], /one.json has only one token/],
  [[write("cp1252.txt", Buffer.from("caf\xe9", "latin1"))], /cp1252.txt is not valid UTF-8/],
  [["--tokens", write("two.json", "[1,2]"), "--context", "1025"], /1025 is past this model's, which is 1024/],
  [["--tokens", "two.json", "--logits", "two.json"], /it is the input/],
  [[], /either a text file or --tokens/],
])("refused, case %#", async (args, message) => {
  expect(await score(args)).toMatchObject({ status: 2, stdout: "", stderr: expect.stringMatching(message) });
});
