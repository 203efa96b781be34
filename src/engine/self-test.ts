import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex, concatBytes } from "@noble/hashes/utils.js";
import { bytesOf, pieceDigests, sha256 } from "../contract/digest.ts";
import { TallystickError } from "../contract/errors.ts";
import { compile, NONE } from "../contract/program.ts";
import type { Backend, Machine, Values } from "./backend.ts";
import { knownWork } from "./known-work.ts";
import { batchOf, PagePool, PageTable } from "./pages.ts";
import { bestToken } from "./weights.ts";

/** The fingerprint of each step's outputs. The tests derive these from the BigInt oracle, never from a back end. */
export const KNOWN_ANSWERS: Record<string, string> = {
  embedded: "e4261e8c57c7ddda",
  normed: "fc9ce89e60f77edc",
  projected: "21dc004d78fcc21c",
  query: "e8f28a55f82acd9c",
  key: "3fb713bbe06c1491",
  value: "c9f1c9a0a8656989",
  "normed-key": "10bfc50ad10679b1",
  "turned-key": "b1995589f3fd39ca",
  "scaled-query": "d8c41b6e4633e46c",
  attended: "ad9c96a596bdd462",
  bias: "e2bb632e98004eb5",
  mixed: "cd7426a47f965ff8",
  sum: "74907e0493fce481",
  gated: "baafb00a2750d6c1",
  capped: "0feb182e28ff8073",
  unembedded: "77ad323cd86817d2",
  logits: "95bc365278b73fe9",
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
  const fault = await findFault(backend);
  if (fault === undefined) return;
  const which = `the ${backend.name} back end (${backend.arithmetic}, ${backend.detail})`;
  throw new TallystickError("backend-fault", `${which} failed its known-answer test at ${fault}`);
}

/** The back end, less any tuned path that fails the test. If its plain kernels fail, it is refused. */
export async function passSelfTest(backend: Backend, notify: (message: string) => void): Promise<Backend> {
  if (!backend.ladder) return selfTest(backend).then(() => backend);
  const faultOf = (tried: Backend): Promise<TallystickError | undefined> =>
    selfTest(tried).then(
      () => undefined,
      (error) => (error.code === "backend-fault" ? error : Promise.reject(error)),
    );
  if (!(await faultOf(backend))) return backend;
  const { tunings, withTunings } = backend.ladder;
  await selfTest(withTunings([]));
  const kept: string[] = [];
  for (const tuning of tunings) {
    const fault = await faultOf(withTunings([...kept, tuning]));
    if (fault) notify(`Using plain kernels in place of ${tuning}, with the same results: ${fault.message}`);
    else kept.push(tuning);
  }
  // A fault can leave a GPU unusable, so the last word is a pass of what will really run.
  const sound = withTunings(kept);
  await selfTest(sound);
  return sound;
}

/** Each batch goes whole, which a back end may fuse, and then a step at a time, to name the operation at fault. */
async function findFault(backend: Backend): Promise<string | undefined> {
  const { plan, tensors, tokens } = knownWork();
  const program = compile(
    plan,
    tensors.map(({ tensor }) => tensor),
  );
  const tables = program.poolWindows.map((window) => new PageTable(new PagePool(window)));
  for (const table of tables) table.cover(0, tokens.length);
  const rows = tokens.map((token, position) => ({ token, position, tables }));
  const batches = BATCH_ENDS.map((end, index) => batchOf(rows.slice(BATCH_ENDS[index - 1], end)));

  const machine = await backend.open(program);
  const outputs = plan.map((): Values[] => []);
  const last = program.instructions[plan.length - 1].output;
  const wholes: Values[] = [];
  let logitsFault: string | undefined;
  try {
    for (const [index, { bytes }] of tensors.entries()) machine.upload(index, 0, bytes);
    for (const batch of batches) {
      const count = batch.tokens.length;
      await machine.run(0, plan.length, batch);
      wholes.push(machine.read(last, count));
      logitsFault ??= checkLogits(machine, last, wholes[wholes.length - 1]);
      for (const [step, { output }] of program.instructions.entries()) {
        await machine.run(step, step + 1, batch);
        if (output !== NONE) outputs[step].push(machine.read(output, count));
      }
    }
  } finally {
    machine.close();
  }

  const wrong = plan.find(({ op, name }, step) => op !== "store" && fingerprint(outputs[step]) !== KNOWN_ANSWERS[name]);
  if (wrong) return wrong.op;
  if (fingerprint(wholes) !== KNOWN_ANSWERS.logits) return "a whole plan";
  return logitsFault;
}

/** Holds each other way of reading logits to `read`. */
function checkLogits(machine: Machine, slot: number, { digits, exponents }: Values): string | undefined {
  const [count, width] = [exponents.length, digits.length / exponents.length];
  const rows = Array.from({ length: count }, (_, row) => digits.subarray(row * width, (row + 1) * width));
  const last = new Int32Array(width);
  machine.readRow(slot, count - 1, last);
  if (!equalBytes(bytesOf(last), bytesOf(rows[count - 1]))) return "reading a row of logits";
  if (machine.bestTokens?.(slot, count).some((token, row) => token !== bestToken(rows[row]))) return "the best tokens";
  const digests = machine.digestPieces?.(slot, count);
  return digests && !equalBytes(digests, concatBytes(...rows.map(pieceDigests))) ? "the digests of logits" : undefined;
}
