import { test } from "vitest";
import { LOCAL_LIMITS } from "../../src/contract/local-limits.ts";
import { ChatTemplate } from "../../src/text/template.ts";
import { loadTiny } from "../support/tiny.ts";
import { expectLimit } from "./support.ts";

// It starts the module that renders.
await loadTiny();
const render = (source: string) => new ChatTemplate(source, {}, new Map()).render([], new Map(), 0);
const { templateDepth: depth, templateOutputBytes: outputBytes } = LOCAL_LIMITS;

test("a template's output", () =>
  expectLimit(outputBytes, (size) => render(`{{ 'x' * ${size} }}`), "local-limit", `limit of ${outputBytes}`));

test("a template's depth, in which it counts as one itself", () => {
  const loops = (frames: number) => "{% for a in [1] %}".repeat(frames - 1) + "{% endfor %}".repeat(frames - 1);
  return expectLimit(depth, (frames) => render(loops(frames)), "local-limit", `limit of ${depth}`);
});
