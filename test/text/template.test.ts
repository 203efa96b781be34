import { describe, expect, test, vi } from "vitest";
import { withLimits } from "../support/limits.ts";
import { chat, decode, expectRefusal, open, user } from "./build.ts";

async function render(template, templateArguments = {}, { timeMs = 0, limits } = {}) {
  withLimits(limits);
  const text = await open({ template });
  return decode(text, chat(text, [user("hi")], templateArguments, timeMs));
}

describe("renders as transformers does", () => {
  const value = '{"z": [1, 2.0, 1e-7, 1e16, 9007199254740993, null, true], "a": "<é😀>\\n\\u007f", "e": {}}';

  test.each([
    ["  {% if true %}\r\nx\r\n  {% endif %}\ny\n", "x\ny"],
    ["{% generation %}x{%- endgeneration %}", "x"],
    ["{% for i in range(5) %}{% if i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}", "01"],
    ["{{ tools }} {{ add_generation_prompt }} {{ missing }}{{ v.z[2] }}", "None True 1e-07"],
    ["{{ none is iterable }} {{ 'a' is sequence }} {{ 1 is sequence }}", "False True False"],
    ["{{ '\x1c a\u3000' | trim }}{{ '\x1fb '.strip() }}{{ '-c-' | trim('-') }}{{ ' d '.lstrip() }}", "abcd "],
    ["{{ v | tojson }}", '{"z": [1, 2.0, 1e-07, 1e+16, 9007199254740993, null, true], "a": "<é😀>\\n\x7f", "e": {}}'],
    ["{{ v.a | tojson(ensure_ascii=true) }}", '"<\\u00e9\\ud83d\\ude00>\\n\\u007f"'],
    ["{{ {'b': [1], 'a': []} | tojson(indent=1, sort_keys=true) }}", '{\n "a": [],\n "b": [\n  1\n ]\n}'],
    ["{{ {'b': [1, 2]} | tojson(separators=(',', ':')) }}", '{"b":[1,2]}'],
  ])("%j", async (template, expected) => {
    expect(await render(template, `{"v": ${value}}`)).toBe(expected);
  });

  test("an argument as deep as a request may be", async () => {
    const deep = `${"[".repeat(127)}${"]".repeat(127)}`;
    expect(await render("{{ v | tojson }}", `{"v": ${deep}}`)).toBe(deep);
  });
});

test("the date is the given time in UTC, whatever the host's clock and zone", async () => {
  vi.stubEnv("TZ", "Pacific/Kiritimati");
  const template = "{{ strftime_now('%A %-d %B %Y, %d %b %H:%M:%S %%') }}";
  const timeMs = Date.UTC(2028, 1, 29, 23, 59, 59, 999);
  expect(await render(template, {}, { timeMs })).toBe("Tuesday 29 February 2028, 29 Feb 23:59:59 %");
  expect(await render(template, {}, { timeMs: timeMs + 1 })).toBe("Wednesday 1 March 2028, 01 Mar 00:00:00 %");
  vi.unstubAllEnvs();
});

describe("refuses", () => {
  const recursion = "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}";
  const raiseInMacro = "{% macro m() %}{{ raise_exception('recursion limit exceeded') }}{% endmacro %}{{ m() }}";

  test.each([
    [null, {}, "bad-input", /--raw/],
    ["{{ raise_exception('no <|end|> here') }}", {}, "bad-input", /refuses this conversation: no <\|end\|> here$/],
    [raiseInMacro, {}, "bad-input", /refuses this conversation/],
    ["{{ messages[3].content.x }}", {}, "bad-input", /fails on this conversation: undefined/],
    ["x", { messages: [] }, "bad-input", /messages cannot be a template argument/],
    ["x", '{"v": 1e999}', "bad-input", /number out of range/],
    ["{% if %}", {}, "bad-model", /cannot be loaded: syntax error/],
    ["{{ 1 | sparkle }}", {}, "bad-model", /sparkle/],
    ["{% include 'other' %}", {}, "bad-model", /other/],
    ["{{ strftime_now('%f') }}", {}, "bad-model", /does not know "%f"/],
    [recursion, {}, "local-limit", /limit of 128 in depth/],
  ])("%j with %j", async (template, templateArguments, code, message) => {
    await expectRefusal(() => render(template, templateArguments), code, message);
  });

  test("a time with no date, but only when the template asks for it", async () => {
    const timeMs = 2 ** 53 - 1;
    expect(await render("x", {}, { timeMs })).toBe("x");
    await expectRefusal(() => render("{{ strftime_now('%Y') }}", {}, { timeMs }), "bad-input", /outside the years/);
  });

  test.each([
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "{% set n = namespace(v=1) %}{% for a in range(60) %}{% set n.v = [n.v, n.v] %}{% endfor %}{{ n.v | tojson }}",
  ])("endless work: %s", async (template) => {
    await expectRefusal(
      () => render(template, {}, { limits: { templateSteps: 1e5 } }),
      "local-limit",
      /limit of 100000 steps/,
    );
  });

  test("output past the limit", async () => {
    const limits = { templateOutputBytes: 10 };
    expect(await render("{{ 'x' * 9 }}y", {}, { limits })).toBe("xxxxxxxxxy");
    await expectRefusal(() => render("{{ 'x' * 10 }}y", {}, { limits }), "local-limit", /limit of 10 bytes/);
    await expectRefusal(() => render("{{ 'x' * 67108865 }}"), "local-limit", /limit of 67108864 bytes/);
  });
});
