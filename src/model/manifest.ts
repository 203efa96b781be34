import { equalBytes } from "@noble/curves/utils.js";
import * as v from "valibot";
import { decodeText } from "../contract/decode.ts";
import { checkLimit, TallystickError } from "../contract/errors.ts";
import { CONTRACT_VERSION, LIMITS } from "../contract/limits.ts";
import { type Packable, pack, unpack } from "../contract/pack.ts";
import { OPERATIONS, stepSchema } from "../contract/plan.ts";
import { compile, type Program } from "../contract/program.ts";
import { knobsSchema } from "../contract/sampling.ts";
import { bytes, conform, digestSchema, integer, nameSchema } from "../contract/schema.ts";
import { type Matrix, tensorSchema } from "../contract/tensor.ts";
import { blameModel } from "./checkpoint.ts";

const TENSOR_TYPES = tensorSchema.options.map((option) => option.entries.type.literal);

/** Where a model came from, and so how to make it again. A folder has no repository and no commit. */
export const originSchema = v.strictObject({
  repository: v.nullable(nameSchema),
  commit: v.nullable(nameSchema),
  recipe: nameSchema,
  importer: nameSchema,
});

export type Origin = v.InferOutput<typeof originSchema>;

const labelSchema = v.strictObject({ id: digestSchema, origin: originSchema });

/** What a model file claims about itself. The id does not cover it. */
export type Label = v.InferOutput<typeof labelSchema>;

function textSchema(maxBytes: number): v.GenericSchema<Uint8Array> {
  return v.pipe(bytes(), v.maxLength(maxBytes));
}

const manifestSchema = v.strictObject({
  contract: v.literal(CONTRACT_VERSION),
  plan: v.array(stepSchema),
  tensors: v.array(tensorSchema),
  /** The most positions in a turn. */
  context: integer(1, LIMITS.positions),
  /** The name of the `bytes` tensor that holds tokenizer.json. */
  tokenizer: nameSchema,
  template: v.nullable(textSchema(LIMITS.templateBytes)),
  /** Variables of the template, such as `bos_token`. */
  specialTokens: v.record(v.pipe(nameSchema, v.regex(/^[a-z_]+_token$/)), textSchema(LIMITS.nameBytes)),
  stopTokens: v.array(integer(0, LIMITS.vocabulary - 1)),
  defaults: knobsSchema,
});

export type Manifest = v.InferOutput<typeof manifestSchema>;

/** A manifest that has passed every check, with what follows from it. */
export interface CheckedManifest {
  manifest: Manifest;
  program: Program;
  vocabulary: number;
  text: ManifestText;
}

/** The manifest's free text, as strings. */
export interface ManifestText {
  template: string | null;
  specialTokens: Record<string, string>;
}

export function decodeLabel(encoded: Uint8Array, what: string): Label {
  return conformExactly(labelSchema, unpack(encoded, what, "bad-model"), encoded, what);
}

export function decodeManifest(encoded: Uint8Array, what: string): CheckedManifest {
  checkLimit(`the bytes in ${what}`, encoded.length, LIMITS.manifestBytes, "bad-model");
  const data = unpack(encoded, what, "bad-model");
  refuseNewer(data, what);
  const manifest = conformExactly(manifestSchema, data, encoded, what);
  checkLimit(`the steps in ${what}`, manifest.plan.length, LIMITS.planSteps, "bad-model");
  const program = compile(manifest.plan, manifest.tensors);
  return {
    manifest,
    program,
    vocabulary: checkVocabulary(manifest, program, what),
    text: decodeManifestText(manifest, what),
  };
}

function decodeManifestText({ template, specialTokens }: Manifest, what: string): ManifestText {
  const decode = (text: Uint8Array, name: string): string => blameModel(() => decodeText(text, `${name} in ${what}`));
  const tokens = Object.entries(specialTokens).map(([name, token]) => [name, decode(token, name)]);
  return { template: template && decode(template, "the template"), specialTokens: Object.fromEntries(tokens) };
}

/** Valibot passes over keys such as `__proto__`, which another reader would refuse. Encoding again shows them. */
function conformExactly<Output extends Packable>(
  schema: v.GenericSchema<unknown, Output>,
  data: Packable,
  encoded: Uint8Array,
  what: string,
): Output {
  const output = conform(schema, data, what, "bad-model");
  if (!equalBytes(pack(output), encoded)) throw new TallystickError("bad-model", `${what} has an unknown field`);
  return output;
}

/** Comes before the schema, since a later release may have fields that this one does not know. */
function refuseNewer(data: Packable, what: string): void {
  const contract = field(data, "contract");
  if (typeof contract !== "number" || contract < 1) return;
  const refuse = (feature: string): never => {
    const versions = `it is for contract ${contract}, and this release knows contract ${CONTRACT_VERSION}`;
    throw new TallystickError("newer-format", `${what} needs a newer release${feature}: ${versions}`);
  };
  const refuseUnknown = (list: unknown, key: string, known: string[], kind: string): void => {
    for (const item of Array.isArray(list) ? list : []) {
      const name = field(item, key);
      if (typeof name === "string" && !known.includes(name)) refuse(`, with the ${kind} "${name.slice(0, 64)}"`);
    }
  };
  if (contract > CONTRACT_VERSION) refuse("");
  refuseUnknown(field(data, "plan"), "op", OPERATIONS, "operation");
  refuseUnknown(field(data, "tensors"), "type", TENSOR_TYPES, "tensor type");
}

function field(map: unknown, key: string): unknown {
  return (map as Record<string, unknown> | null)?.[key];
}

/** Checks what ties the plan to tokens, and returns the size of the vocabulary. */
function checkVocabulary({ plan, tensors, tokenizer, stopTokens }: Manifest, program: Program, what: string): number {
  const demand = (holds: boolean, fault: string): void => {
    if (!holds) throw new TallystickError("bad-model", `${what} is invalid: ${fault}`);
  };
  const last = plan.findIndex((step) => step.op === "logits");
  demand(last >= 0 && last === plan.length - 1, "the plan's last step, and no other, must be logits");
  const vocabulary = program.slotWidths[program.instructions[last].output];
  for (const instruction of program.instructions.filter(({ op }) => op === "embed")) {
    const { name, rows } = tensors[instruction.tensor] as Matrix;
    demand(rows >= vocabulary, `${name} embeds ${rows} tokens of a vocabulary of ${vocabulary}`);
  }
  for (const [index, token] of stopTokens.entries()) {
    demand(token < vocabulary, `stop token ${token} is outside the vocabulary of ${vocabulary}`);
    demand(index === 0 || token > stopTokens[index - 1], "its stop tokens are not in rising order");
  }
  const holder = tensors.find(({ name }) => name === tokenizer);
  demand(holder?.type === "bytes", `there is no bytes tensor named ${tokenizer} to hold the tokenizer`);
  return vocabulary;
}
