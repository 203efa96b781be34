import { bytesToHex } from "@noble/hashes/utils.js";
import { bytesOf, sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { compile, NONE } from "../contract/program.ts";
import type { Backend, Values } from "./backend.ts";
import { knownWork } from "./known-work.ts";
import { batchOf, PagePool, PageTable } from "./pages.ts";

/** The fingerprint of each step's outputs. The tests derive these from the BigInt oracle, never from a back end. */
export const KNOWN_ANSWERS: Record<string, string> = {
  embedded: "db902b1d66c51bbd",
  normed: "ef9cb17f19b9c8cf",
  projected: "16adbf960c61a746",
  query: "ffde7ff6d679a4f7",
  key: "696e2c3c7f3c8a90",
  value: "d1cc9caaf25d4583",
  "normed-key": "50ccb8c476a25100",
  "turned-key": "0129a6ea0310fc17",
  "scaled-query": "1d07b0090a06fc10",
  attended: "955fec8689808567",
  bias: "f80c4b6af17821d1",
  sum: "b4188868487152ae",
  gated: "2c4cc40e8efbf393",
  capped: "cdfc4b8c18cca89d",
  unembedded: "34c3f9ca7ce5061e",
  logits: "35cc77d333eec7fe",
};

/** Where the batches end: many rows, one, and a few, since kernels treat these differently. */
const BATCH_ENDS = [262, 263, 270];

/** Of one step's outputs at every position, given in runs of rows. */
export function fingerprint(outputs: Values[]): string {
  const parts = [...outputs.map(({ digits }) => digits), ...outputs.map(({ exponents }) => exponents)];
  return bytesToHex(sha256(...parts.map(bytesOf)).subarray(0, 8));
}

/** Runs every operation on known work, and refuses a back end that gets one wrong. */
export async function selfTest(backend: Backend): Promise<void> {
  const { plan, tensors, tokens } = knownWork();
  const program = compile(
    plan,
    tensors.map(({ tensor }) => tensor),
  );
  const tables = program.poolWindows.map((window) => new PageTable(new PagePool(window)));
  for (const table of tables) table.cover(0, tokens.length);
  const rows = tokens.map((token, position) => ({ token, position, tables }));
  const outputs = plan.map((): Values[] => []);

  const machine = await backend.open(program);
  try {
    for (const [index, { bytes }] of tensors.entries()) machine.upload(index, 0, bytes);
    for (const [index, end] of BATCH_ENDS.entries()) {
      const batch = batchOf(rows.slice(BATCH_ENDS[index - 1], end));
      for (const [step, { output }] of program.instructions.entries()) {
        await machine.run(step, step + 1, batch);
        if (output !== NONE) outputs[step].push(machine.read(output, batch.tokens.length));
      }
    }
  } finally {
    machine.close();
  }

  const wrong = plan.find(({ op, name }, step) => op !== "store" && fingerprint(outputs[step]) !== KNOWN_ANSWERS[name]);
  if (wrong) {
    const which = `the ${backend.name} back end (${backend.arithmetic}, ${backend.detail})`;
    throw new TallystickError("backend-fault", `${which} failed its known-answer test at ${wrong.op}`);
  }
}
