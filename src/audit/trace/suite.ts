// The built-in work: a small model of seeded noise, converted on the spot. It has every operation and every sampler
// setting, and the q4 recipe gives it matrices of both 4 and 8 bits. Stored traces name it, so it must never change.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import { joinBytes } from "../../contract/digest.ts";
import { TallystickError } from "../../contract/errors.ts";
import { ONE } from "../../contract/sampling.ts";
import { xorshift } from "../../engine/known-work.ts";
import type { Work } from "../../evidence/trace.ts";
import { encodeSeed } from "../../evidence/transcript.ts";
import type { Part } from "../../model/balance.ts";
import type { Source } from "../../model/blueprint.ts";
import { convert } from "../../model/convert.ts";
import { decoderBlueprint } from "../../model/families/decoder.ts";
import { chooseImporter } from "../../model/families/index.ts";
import { ModelFile, memorySource } from "../../model/file.ts";

export const SUITE_ID = hexToBytes("3267aa20e8ca2d4ffbf4e7c30f2015bd2c8a759b6fac47e128d8e906b1e84229");

const WHAT = "the built-in suite";

/** Widths that fill no tile, outputs of more than one piece, and a window that ends inside a page. */
const CONFIG = {
  model_type: "gemma3_text",
  vocab_size: 1100,
  hidden_size: 128,
  intermediate_size: 600,
  num_hidden_layers: 2,
  num_attention_heads: 4,
  num_key_value_heads: 2,
  head_dim: 40,
  query_pre_attn_scalar: 40,
  max_position_embeddings: 512,
  sliding_window: 100,
  sliding_window_pattern: 2,
  attention_bias: true,
  final_logit_softcapping: 10,
};

const KNOBS = {
  temperature: 1.25 * ONE,
  topK: 200,
  topP: 950_000,
  minP: 20_000,
  repetitionPenalty: 1_100_000,
  frequencyPenalty: 300_000,
  presencePenalty: -200_000,
};

/** It reaches into attention's second chunk. */
export function suiteWork(): Work {
  const random = xorshift(0x5eed);
  const tokens = Array.from({ length: 300 }, () => (random(16) + 2 ** 15) % CONFIG.vocab_size);
  const logitBias: [number, number][] = [
    [7, 2 * ONE],
    [1099, -ONE / 2],
  ];
  return { tokens, prompt: 230, sampler: { ...KNOBS, logitBias }, seed: encodeSeed(2n ** 63n + 1n), choice: 1 };
}

/** Refuses a machine whose converter gives other bytes. */
export async function suiteModel(): Promise<ModelFile> {
  const importer = chooseImporter(CONFIG, WHAT, "gemma3/1");
  const blueprint = decoderBlueprint(importer.describe(CONFIG, WHAT), WHAT);
  const random = xorshift(0x7ace);
  const parts = new Map(
    blueprint.drafts.flatMap((draft) =>
      draft.kind === "table" ? [] : [[draft.name, draft.sources.map((source) => noise(source, random))] as const],
    ),
  );
  const conversation = {
    tokenizer: new Uint8Array(),
    template: null,
    specialTokens: {},
    stopTokens: [],
    defaults: KNOBS,
  };
  const written: Uint8Array[] = [];
  const { id } = await convert(
    { importer: importer.name, blueprint, conversation, parts },
    { repository: null, commit: null, recipe: "q4/1" },
    async (bytes) => void written.push(bytes.slice()),
  );
  if (equalBytes(id, SUITE_ID)) return ModelFile.open(memorySource(joinBytes(written)), WHAT);
  throw new TallystickError(
    "backend-fault",
    `this machine converts ${WHAT} to ${bytesToHex(id)}, not to ${bytesToHex(SUITE_ID)}`,
  );
}

/** Products of two numbers, so that a few weights are far larger than most. Each is exact as a float. */
function noise({ name, shape, offset = 0, factor = 1 }: Source, random: (bits: number) => number): Part {
  const [rows, width] = shape.length === 2 ? shape : [1, shape[0]];
  const numbers = Float32Array.from({ length: rows * width }, () => (random(10) * random(10)) / 2 ** 19);
  const read = async (first: number, count: number): Promise<Float32Array> =>
    numbers.slice(first * width, (first + count) * width);
  return { name, rows, width, rowBytes: 4 * width, read, offset, factor };
}
