// Alters a receipt and signs it properly, as a dishonest operator would.
import { digest } from "../../src/contract/digest.ts";
import { pack, unpack } from "../../src/contract/pack.ts";
import { decodeEnvelope, encodeEnvelope, KIND, signEnvelope } from "../../src/evidence/envelope.ts";
import { SIGNER } from "./tiny.ts";

export function takeApart(receipt: Uint8Array) {
  const { payload, attachment } = decodeEnvelope(Uint8Array.from(receipt));
  const end = 36 + Buffer.from(attachment).readUInt32LE(32);
  const [statement, inputs, output] = [payload, attachment.subarray(36, end), attachment.subarray(end)].map((bytes) =>
    unpack(bytes, "a part", "bad-input"),
  );
  return { statement, inputs, output, salt: attachment.subarray(0, 32) };
}

/** `edit` changes the parts in place. Digests and counts then follow, unless `last` changes them again. */
export function forge(receipt: Uint8Array, edit, { signer = SIGNER, last = (_statement) => {} } = {}): Uint8Array {
  const parts = takeApart(receipt);
  edit(parts);
  parts.statement.promptTokens = parts.inputs.prompt.length;
  parts.statement.outputTokens = parts.output.tokens.length;
  return signParts(parts, { signer, last });
}

/** The transcript's parts may be of any shape. */
export function signParts(parts, { signer = SIGNER, last = (_statement) => {}, keepsDigests = false } = {}) {
  const { salt } = parts;
  const [inputs, output] = [pack(parts.inputs), pack(parts.output)];
  const digests = { inputs: digest("inputs", salt, inputs), output: digest("output", salt, output) };
  const statement = { ...parts.statement, ...(keepsDigests ? {} : digests) };
  last(statement);
  const transcript = Buffer.concat([salt, new Uint8Array(Uint32Array.of(inputs.length).buffer), inputs, output]);
  return encodeEnvelope(signEnvelope(KIND.receipt, pack(statement), transcript, signer));
}
