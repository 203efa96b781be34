import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { workspace } from "../support/cli.ts";
import { TINY, user } from "../support/tiny.ts";

const { call, write, path } = workspace();
const asks = Array.from({ length: 30 }, (_, index) => ({
  messages: [user(`Question ${index} é`)],
  max_tokens: 6,
  temperature: 1,
  n: 1 + (index % 2),
}));
const jsonl = (values) => `${values.map((value) => JSON.stringify(value)).join("\n")}\n`;
write("in.jsonl", jsonl(asks));
const batch = (input, out, flags = [], options = {}) =>
  call(["batch", input, "--model", TINY, "--out", out, "--json", ...flags], options);
const read = (name) => readFileSync(path(name), "utf8");
const rowsOf = (name) =>
  read(name)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const { resultsDigest } = (await batch("in.jsonl", "out.jsonl")).json;

describe("batch", () => {
  test("writes a completion for each line, in order, and the file verifies", async () => {
    expect(rowsOf("out.jsonl")).toMatchObject(
      asks.map(({ n }, index) => ({ line: index + 1, choices: { length: n } })),
    );
    expect(await call(["verify", "out.jsonl", "--json"])).toMatchObject({ status: 0, lines: { length: 45 } });
    const rows = rowsOf("out.jsonl");
    rows[7].choices[0].message.content += "!";
    expect((await call(["verify", write("edited.jsonl", jsonl(rows))])).status).toBe(1);
    expect(
      (await call(["verify", write("bare.jsonl", jsonl(rows.with(7, { ...rows[7], receipt: undefined })))])).stderr,
    ).toMatch(/response 8 has no receipt/);
  });

  test("has one digest on every machine, however the file was saved, and another for other results", async () => {
    const spaced = asks.map((body, index) =>
      JSON.stringify(
        { custom_id: `r${index}`, method: "POST", body: { user: "u", n: 0, ...body } },
        null,
        1,
      ).replaceAll("\n", ""),
    );
    write("saved.jsonl", Buffer.from(`\uFEFF${spaced.join("\r\n\r\n")}`, "utf16le"));
    const elsewhere = await batch("saved.jsonl", "other.jsonl", ["--backend", "wasm", "--threads", "1"], {
      env: { TALLYSTICK_HOME: path("other") },
    });
    expect([elsewhere.json.resultsDigest, rowsOf("other.jsonl")[3].custom_id]).toEqual([resultsDigest, "r3"]);
    write("seeded.jsonl", jsonl(asks.with(29, { ...asks[29], seed: 1 })));
    expect((await batch("seeded.jsonl", "other.jsonl")).json.resultsDigest).not.toBe(resultsDigest);
  });

  test("resumes after a cut in the middle of a line, and not on another's results", async () => {
    const kept = read("out.jsonl").split("\n").slice(0, 10).join("\n");
    write("cut.jsonl", `${kept}\n${read("out.jsonl").split("\n")[10].slice(0, 50)}`);
    expect((await batch("in.jsonl", "cut.jsonl", ["--resume"])).json).toMatchObject({ resultsDigest, resumed: 10 });
    expect([read("cut.jsonl").startsWith(kept), rowsOf("cut.jsonl").length]).toEqual([true, 30]);
    for (const [out, flags] of [
      ["cut.jsonl", ["--date", "2030-01-01"]],
      [write("notes.txt", "My notes"), []],
    ]) {
      const before = read(out);
      expect([await batch("in.jsonl", out, ["--resume", ...flags]), read(out)]).toMatchObject([
        { status: 2, stderr: expect.stringMatching(/cannot resume: line 1/) },
        before,
      ]);
    }
  });

  test.each([[["1/3", "2/3", "3/3"]], [["0/2", "1/2"]]])("shards %j join to the whole digest", async (shards) => {
    let joined = "";
    for (const shard of shards)
      joined += await batch("in.jsonl", "shard.jsonl", ["--shard", shard]).then(() => read("shard.jsonl"));
    expect((await batch("in.jsonl", write("joined.jsonl", joined), ["--resume"])).json).toMatchObject({
      resultsDigest,
      resumed: 30,
    });
    expect(rowsOf("joined.jsonl")).toHaveLength(30);
  });

  test("a text completion has 16 tokens, as on the server", async () => {
    await batch(write("text.jsonl", '{"prompt":"Hi","ignore_eos":true}'), "text-out.jsonl");
    expect(rowsOf("text-out.jsonl")[0].usage.completion_tokens).toBe(16);
  });

  test("--date is the receipts' time", async () => {
    await batch(write("one.jsonl", jsonl(asks.slice(0, 1))), "dated.jsonl", ["--date", "2030-01-02"]);
    expect((await call(["inspect", "dated.jsonl", "--json"])).json.statement.timeMs).toBe(Date.UTC(2030, 0, 2));
  });

  test("names a bad line before any work, and goes on past a prompt that does not fit", async () => {
    for (const [text, message] of [
      [`${jsonl(asks)}\n{"prompt":"x",}`, /line 32: column 15/],
      ['{"prompt":"x","tools":[1]}', /line 1: .*"tools"/],
      ["\n", /empty/],
      [JSON.stringify(asks, null, 2), /line 1: give each request whole on one line/],
      [JSON.stringify(asks[0], null, 2), /line 1: give each request whole on one line/],
    ]) {
      expect([await batch(write("bad.jsonl", text), "never"), existsSync(path("never"))]).toMatchObject([
        { status: 2, stderr: expect.stringMatching(message) },
        false,
      ]);
    }
    const mixed = await batch(write("long.jsonl", jsonl([{ prompt: "x".repeat(5000) }, asks[0]])), "mixed.jsonl");
    expect(mixed).toMatchObject({
      status: 2,
      json: { requests: 2, failed: 1 },
      stderr: expect.stringMatching(/request 1: the prompt has/),
    });
    expect(await call(["verify", "mixed.jsonl", "--json"])).toMatchObject({ status: 0, lines: { length: 1 } });
    expect((await batch("in.jsonl", "in.jsonl")).stderr).toMatch(/is the input/);
  });
});

describe("chat", () => {
  const chat = (input, flags = []) => call(["chat", "--model", TINY, "--max-tokens", "5", ...flags], { input });

  test("chains a receipt to each turn", async () => {
    const { status, lines } = await chat("\uFEFFHello\r\n\r\nAnd then?\nBye", [
      "--json",
      "--system",
      "Be kind.",
      "--receipt",
      "chat.receipt",
    ]);
    const verified = (await call(["verify", "chat.receipt", "--json"])).lines;
    expect([status, verified]).toMatchObject([
      0,
      lines.map(({ text }, at) => ({ text, chain: at === 0 ? "none" : "linked" })),
    ]);
    expect(JSON.parse(verified[2].request).messages.map(({ content }) => content)).toEqual([
      "Be kind.",
      "Hello",
      lines[0].text,
      "And then?",
      lines[1].text,
      "Bye",
    ]);
    expect((await chat("Hello\n", ["--system", "Be kind."])).stdout).toBe(`${lines[0].text}\n`);
  });

  test.each([
    ["", /empty/],
    [Buffer.from([0xe9, 10]), /UTF-8/],
    [`${"x".repeat(5000)}\nHi`, /context holds/],
  ])("refuses input %#", async (input, message) => {
    expect(await chat(input)).toMatchObject({ status: 2, stdout: "", stderr: expect.stringMatching(message) });
  });
});
