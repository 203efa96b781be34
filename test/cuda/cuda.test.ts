// What only the cuda back end has. The shared properties cover its operations.
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { pieceDigests } from "../../src/contract/digest.ts";
import { passSelfTest, selfTest } from "../../src/engine/self-test.ts";
import { check, VERIFIED } from "../audit/check.ts";
import { Random, times } from "../operations/random.ts";
import { openWithSlot } from "../operations/scenario.ts";
import { CUDA_NAME, emulator, startCuda, VARIANTS } from "../support/backends.ts";
import { hex, loadTiny, turnOn } from "../support/tiny.ts";

const cuda = await startCuda("direct");

afterEach(() => vi.unstubAllEnvs());

test("the digests of pieces are Node's, at every length of padding", async () => {
  const widths = fc.tuple(fc.nat(2), fc.oneof(fc.integer({ min: 1, max: 34 }), fc.integer({ min: 1008, max: 1024 })));
  const property = fc.asyncProperty(
    widths,
    fc.integer({ min: 1, max: 40 }),
    fc.nat(),
    async ([whole, rest], rows, seed) => {
      const [width, random] = [1024 * whole + rest, new Random(seed)];
      const machine = await openWithSlot(cuda, width);
      const digits = Int32Array.from(times(rows * width, () => random.between(1 - 2 ** 31, 2 ** 31 - 1)));
      machine.write(0, { digits, exponents: new Int32Array(rows) });
      const expected = times(rows, (row) => hex(pieceDigests(digits.subarray(row * width, (row + 1) * width))));
      expect(hex(machine.digestPieces(0, rows))).toBe(expected.join(""));
      machine.close();
    },
  );
  await fc.assert(property, { examples: times(16, (rest) => [[0, rest + 1], 2, rest]) });
});

test.each(VARIANTS)("$label signs the turn that the processor would, across pages and chunks", async ({ backend }) => {
  const request = {
    prompt: times(250, (index) => (7 * index) % 256),
    max_tokens: 12,
    temperature: 1,
    seed: 7,
    ignore_eos: true,
  };
  const turn = await turnOn(await loadTiny({ backend: await backend(1) }), request);
  const expected = await turnOn(await loadTiny(), request);
  expect([turn.outputTokens, turn.logitsDigest]).toEqual([expected.outputTokens, expected.logitsDigest]);
  expect(await check(turn.receipt)).toMatchObject({ ...VERIFIED, statement: { backend: CUDA_NAME } });
  expect(await check(expected.receipt, { backend: () => backend(1) })).toMatchObject(VERIFIED);
});

test("no tuned path has to give way", async () => {
  const messages = [];
  await passSelfTest(cuda, (message) => messages.push(message));
  expect(messages).toEqual([]);
});

test.each(cuda.ladder.tunings)("every other tuned path works without %s", async (tuning) => {
  const others = cuda.ladder.tunings.filter((other) => other !== tuning);
  await expect(selfTest(cuda.ladder.withTunings(others))).resolves.toBeUndefined();
});

test("a lack of memory names the need, and the GPU still works", async () => {
  const machine = await openWithSlot(cuda, 2 ** 17);
  const message = expect.stringMatching(/needs another 8388608 MiB of GPU memory, and \d+ MiB are free/);
  const rows = new Int32Array(2 ** 24);
  const batch = { tokens: rows, positions: rows, tables: new Int32Array(), pages: new Int32Array() };
  await expect(machine.run(0, 1, batch)).rejects.toMatchObject({ code: "out-of-memory", message });
  machine.close();
  await selfTest(cuda);
});

test.for([
  "cudaGetDeviceProperties",
  "cudaMemGetInfo",
  "cudaStreamCreateWithFlags",
  "cudaMalloc",
  "cudaFree",
  "cudaMemsetAsync",
  "cudaMemcpyAsync",
  "cudaLaunchKernelEx",
  "cudaStreamSynchronize",
  "cudaStreamBeginCapture",
  "cudaStreamEndCapture",
  "cudaGraphInstantiateWithFlags",
  "cudaGraphLaunch",
  "cudaGraphDestroy",
  "cudaGraphExecDestroy",
])("a failure of %s is reported", async (call, { skip }) => {
  if (!emulator) skip("only the emulator can be made to fail");
  vi.stubEnv("EMULATOR_FAIL", call);
  const failure = { code: "backend-fault", message: expect.stringMatching(/^CUDA failed while/) };
  // The longer prompt needs more memory, so the first turn's graphs go.
  const twoTurns = async () => {
    const model = await loadTiny({ backend: await startCuda("direct") });
    for (const prompt of [[1], [1, 2]]) await turnOn(model, { prompt, max_tokens: 1 });
  };
  await expect(twoTurns()).rejects.toMatchObject(failure);
});

test("graphs give way if they cannot be built", async ({ skip }) => {
  if (!emulator) skip("only the emulator can be made to fail");
  vi.stubEnv("EMULATOR_FAIL", "cudaStreamBeginCapture");
  const messages = [];
  const { detail } = await passSelfTest(cuda, (message) => messages.push(message));
  expect([detail, ...messages]).toEqual([
    expect.stringMatching(/without graphs$/),
    expect.stringMatching(/in place of graphs/),
  ]);
});
