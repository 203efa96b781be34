import * as v from "valibot";
import { digest } from "../contract/digest.ts";
import { CONTRACT_VERSION, LIMITS } from "../contract/limits.ts";
import { bytes, countSchema, digestSchema, integer, nameSchema } from "../contract/schema.ts";
import { originSchema } from "../model/manifest.ts";
import { TEXT_VERSION } from "../text/text.ts";
import { decodeSignedMap, extensionsSchema, refuseCritical } from "./signed-map.ts";

export const LEDGER_ID_BYTES = 16;

const statementSchema = v.strictObject({
  contract: v.literal(CONTRACT_VERSION),
  text: v.literal(TEXT_VERSION),
  model: digestSchema,
  origin: originSchema,
  /** These three are salted, so that a statement leaks nothing of a guessable turn. */
  inputs: digestSchema,
  logits: digestSchema,
  output: digestSchema,
  promptTokens: integer(1, LIMITS.positions),
  outputTokens: integer(0, LIMITS.positions),
  timeMs: countSchema,
  backend: nameSchema,
  arithmetic: nameSchema,
  parent: v.nullable(digestSchema),
  ledger: bytes(LEDGER_ID_BYTES),
  index: countSchema,
  extensions: extensionsSchema,
});

/** The signed part of a receipt. */
export type Statement = v.InferOutput<typeof statementSchema>;

export function receiptIdOf(encodedStatement: Uint8Array): Uint8Array {
  return digest("receipt", encodedStatement);
}

export function decodeStatement(encoded: Uint8Array): Statement {
  const versions = { contract: CONTRACT_VERSION, text: TEXT_VERSION };
  const statement = decodeSignedMap(statementSchema, encoded, "the statement", versions);
  refuseCritical(statement.extensions, "the statement");
  return statement;
}
