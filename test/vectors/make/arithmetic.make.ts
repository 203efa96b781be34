// Writes the vectors of the operations and the sampler. Their answers come from the oracle, never from a back end.
import { createHash } from "node:crypto";
import { test } from "vitest";
import { NEUTRAL_KNOBS } from "../../../src/contract/sampling.ts";
import { Random, times } from "../../operations/random.ts";
import { step } from "../../operations/scenario.ts";
import { anyCurve, anyFrequencies, anyMatrix, GROUPS, ordinaryMatrix, vector } from "../../operations/tensors.ts";
import { anyConstant, anyValue, positiveDigit } from "../../operations/values.ts";
import { Oracle } from "../../oracle/plan.ts";
import { logProbability, sample } from "../../oracle/sampler.ts";
import { writeCases } from "../support.ts";

const random = new Random(2027);

/** A plan of one operation on constants. */
function onValues(op, values, fields = {}, tensors = [], positions = 1) {
  const names = values.map((_, index) => "xz"[index]);
  return {
    plan: [
      ...names.map((name) => step("constant", name, [], { vector: `${name}.vector` })),
      step(op, "y", names, fields),
    ],
    tensors: [...values.map((value, index) => vector(`${names[index]}.vector`, value)), ...tensors],
    tokens: times(positions, () => 0),
  };
}

const shape = (name, rows, width) => ({ name, rows, width, group: random.pick(GROUPS) });

/** Queries, keys and values are rows of three embeddings. */
function attending(positions, window, makeMatrix) {
  const [headWidth, heads] = [random.between(1, 12), random.between(1, 2)];
  const widths = { q: headWidth * heads * random.between(1, 3), k: headWidth * heads, v: headWidth * heads };
  return {
    plan: [
      ...Object.keys(widths).map((name) => step("embed", name, [], { matrix: `${name}.matrix` })),
      step("scale", "scaled", ["q"], { factor: { digits: 1, exponent: random.between(-4, 2) } }),
      step("store", "cache", ["k", "v"], { headWidth }),
      step("attention", "y", ["scaled"], { cache: "cache", window }),
    ],
    tensors: Object.entries(widths).map(([name, width]) => makeMatrix(random, shape(`${name}.matrix`, 12, width))),
    tokens: times(positions, () => random.between(0, 11)),
  };
}

/** For each name: how many cases, and how to make one of some width. */
const MAKERS = {
  embed: [
    16,
    (width) => ({
      ...onValues("embed", [], { matrix: "w" }, [anyMatrix(random, shape("w", 3, 5 * width))]),
      tokens: [2],
    }),
  ],
  constant: [2, (width) => onValues("constant", [], { vector: "w" }, [vector("w", anyValue(random, width))])],
  linear: [
    32,
    (width) =>
      onValues("linear", [anyValue(random, 6 * width)], { matrix: "w" }, [anyMatrix(random, shape("w", 8, 6 * width))]),
  ],
  slice: [2, (width) => onValues("slice", [anyValue(random, width + 5)], { start: 3, width })],
  add: [32, (width) => onValues("add", [anyValue(random, width), anyValue(random, width)])],
  scale: [16, (width) => onValues("scale", [anyValue(random, width)], { factor: anyConstant(random) })],
  norm: [
    32,
    (part) => {
      const gains = random.chance(0.6) ? [vector("w", anyValue(random, part))] : [];
      const fields = { part, epsilon: anyConstant(random, -30, 4), gain: gains.length > 0 ? "w" : null };
      return onValues("norm", [anyValue(random, part * random.between(1, 3))], fields, gains);
    },
  ],
  rope: [
    16,
    (count) =>
      onValues(
        "rope",
        [anyValue(random, 4 * count)],
        { frequencies: "w" },
        [anyFrequencies(random, "w", count)],
        random.between(1, 60),
      ),
  ],
  gate: [
    8,
    (width) =>
      onValues("gate", [anyValue(random, 4 * width, -2, 6), anyValue(random, 4 * width)], { curve: "w" }, [
        anyCurve(random, "w"),
      ]),
  ],
  attention: [16, () => attending(random.between(1, 70), 2 ** 20, random.pick([ordinaryMatrix, anyMatrix]))],
  "attention-window": [6, () => attending(random.between(200, 330), random.between(1, 130), ordinaryMatrix)],
  "attention-chunks": [
    6,
    () => attending(random.between(257, 800), 2 ** 20, random.pick([ordinaryMatrix, ordinaryMatrix, anyMatrix])),
  ],
  logits: [12, (width) => onValues("logits", [anyValue(random, width, -20, 20)], { cap: null })],
  "logits-cap": [
    4,
    (width) =>
      onValues("logits", [anyValue(random, 4 * width, -2, 6)], { cap: { curve: "w", factor: positiveDigit(random) } }, [
        anyCurve(random, "w"),
      ]),
  ],
};

test("operations", () => {
  const cases = Object.entries(MAKERS).flatMap(([name, [count, make]]) =>
    times(count, (index) => {
      const { plan, tensors, tokens } = make(random.between(1, 24));
      const [oracle, rows] = [new Oracle(tensors), tokens.map((token, position) => ({ sequence: 0, position, token }))];
      oracle.run(plan.slice(0, -1), rows);
      const [{ digits, exponent }] = oracle.run(plan, rows.slice(-1)).get("y");
      const encoded = tensors.map(({ tensor, bytes }) => ({ tensor, bytes: Buffer.from(bytes).toString("base64") }));
      return {
        name: `${name}-${index}`,
        plan,
        tensors: encoded,
        tokens,
        output: { digits: digits.map(Number), exponent },
      };
    }),
  );
  writeCases("operations", cases);
});

const SAMPLERS = {
  greedy: () => ({ temperature: 0 }),
  temperature: () => ({ temperature: random.pick([1, 300_000, 1e6, 2_500_000, 100e6]) }),
  "top-k": () => ({ topK: random.between(1, 9) }),
  "top-p": () => ({ topP: random.pick([0, 1, 500_000, 900_000, 999_999]) }),
  "min-p": () => ({ minP: random.pick([1, 50_000, 500_000, 1e6]) }),
  bias: () => ({
    logitBias: [
      [0, random.between(-100e6, 100e6)],
      [3, 2_500_001],
    ],
  }),
  repetition: () => ({ temperature: 0, repetitionPenalty: random.pick([1, 700_000, 1_300_000, 10e6]) }),
  penalties: () => ({
    temperature: 0,
    frequencyPenalty: random.between(-2e6, 2e6),
    presencePenalty: random.between(-2e6, 2e6),
  }),
  all: () =>
    Object.assign(
      {},
      ...["top-k", "top-p", "min-p", "bias", "repetition", "penalties", "temperature"].map((name) => SAMPLERS[name]()),
    ),
};

function digestOf(logits: Int32Array) {
  const sha256 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
  const pieces = times(Math.ceil(logits.length / 1024), (piece) =>
    sha256(logits.slice(1024 * piece, 1024 * (piece + 1))),
  );
  return sha256("tallystick/position\0", ...pieces).toString("hex");
}

test("sampler", () => {
  const cases = Object.entries(SAMPLERS).flatMap(([name, knobs]) =>
    times(12, (index) => {
      const tied = () => 65_536 * random.between(-1, 1);
      const draw = random.pick([
        tied,
        () => random.between(-200_000, 200_000),
        () => random.between(-600_000, 600_000),
      ]);
      const extreme = () => random.pick([2 ** 31 - 1, 1 - 2 ** 31, draw()]);
      const logits = Int32Array.from(times(name === "all" && index === 0 ? 1100 : 24, index === 11 ? extreme : draw));
      const settings = { ...NEUTRAL_KNOBS, logitBias: [], ...knobs() };
      const [prompt, output] = times(2, () => times(random.between(1, 12), () => random.between(0, 15)));
      const draws = {
        seed: BigInt.asUintN(64, BigInt(random.between(-(2 ** 30), 2 ** 30))),
        choice: random.between(0, 2),
      };
      const token = sample(logits, settings, draws, prompt, output);
      const answers = { token, logProbability: Number(logProbability(logits, token)), digest: digestOf(logits) };
      return {
        name: `${name}-${index}`,
        logits: [...logits],
        settings,
        seed: `${draws.seed}`,
        choice: draws.choice,
        prompt,
        output,
        ...answers,
      };
    }),
  );
  writeCases("sampler", cases);
});
