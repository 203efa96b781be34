import { TallystickError } from "../contract/errors.ts";
import { type Evidence, openAudit, type VerifyOptions } from "./audit.ts";
import { type Result, resultOf } from "./results.ts";
import { abortable, setUp } from "./setup.ts";
import { Sources } from "./sources.ts";

/** There is always at least one result: input that cannot be used, or that holds nothing to check, rejects. */
export async function verify(evidence: Evidence | Evidence[], options: VerifyOptions = {}): Promise<Result[]> {
  const results: Result[] = [];
  for await (const result of verifyEach(evidence, options)) results.push(result);
  return results;
}

/** The same, a result at a time, for more than memory holds. Unusable input rejects after the other results. */
export async function* verifyEach(
  evidence: Evidence | Evidence[],
  options: VerifyOptions = {},
): AsyncGenerator<Result> {
  const [given, setup] = [Array.isArray(evidence) ? evidence : [evidence], setUp(options)];
  const failures: string[] = [];
  const { findings } = await abortable(options, async () => {
    const sources = await Sources.find(given, setup, (message) => failures.push(message));
    return openAudit(given, sources, setup, options);
  });
  try {
    for await (const finding of findings) yield resultOf(finding);
  } finally {
    options.signal?.throwIfAborted();
  }
  if (failures.length > 0) throw new TallystickError("bad-input", failures[0]);
}
