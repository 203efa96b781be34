// How `auto` chooses, and how tuned paths give way, with a processor's back end standing in for a GPU's.
import { expect, test, vi } from "vitest";
import { TallystickError } from "../../src/contract/errors.ts";
import { startBackend } from "../../src/host/backends.ts";
import { cudaBackend } from "../../src/host/cuda.ts";
import { withFault } from "../support/faults.ts";
import { fastBackend, tinyFile } from "../support/tiny.ts";

vi.mock("../../src/host/cuda.ts");

function gpu({ faulty = undefined, freeBytes = 2 ** 33 }, tunings = ["first", "second", "third"]) {
  const isFaulty = faulty === "plain" || tunings.includes(faulty);
  const ladder = { tunings, withTunings: (kept) => gpu({ faulty, freeBytes }, kept) };
  const kernels = isFaulty ? withFault(fastBackend, "linear") : fastBackend;
  return { ...kernels, name: "cuda", detail: tunings.join(), freeBytes, ladder };
}

async function start(choice, found) {
  vi.mocked(cudaBackend).mockImplementation(() =>
    found instanceof Error ? Promise.reject(found) : Promise.resolve(found),
  );
  const messages = [];
  const notify = (message) => message.includes("slower wasm") || messages.push(message);
  const { name, detail } = await startBackend(choice, { arithmetic: "direct" }, notify, tinyFile.program);
  return { name, detail, messages };
}

const said = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test("a sound GPU is used, and a missing one is passed over in silence", async () => {
  expect(await start("auto", gpu({}))).toEqual({ name: "cuda", detail: "first,second,third", messages: [] });
  const missing = new TallystickError("backend-unavailable", "no driver");
  expect(await start("auto", missing)).toMatchObject({ name: fastBackend.name, messages: [] });
  await expect(start("cuda", missing)).rejects.toBe(missing);
});

test("only the tuned path that fails gives way, with a message", async () => {
  const messages = said(/in place of second.*known-answer test at linear/);
  expect(await start("cuda", gpu({ faulty: "second" }))).toEqual({ name: "cuda", detail: "first,third", messages });
});

test.each([
  [{ faulty: "plain" }, "backend-fault", /known-answer test at linear/],
  [{ freeBytes: 2 ** 28 }, "out-of-memory", /needs 0.5 GiB .* 0.3 GiB are free/],
])("a GPU with %j is left by auto, and is an error if asked for", async (flaw, code, reason) => {
  expect(await start("auto", gpu(flaw))).toMatchObject({ name: fastBackend.name, messages: said(reason) });
  await expect(start("cuda", gpu(flaw))).rejects.toMatchObject({ code, message: expect.stringMatching(reason) });
});
