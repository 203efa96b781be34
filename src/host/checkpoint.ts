import { checkLimit } from "../contract/errors.ts";
import { CHECKPOINT_BYTES, parseSaved, type SavedCheckpoint } from "../evidence/checkpoint.ts";
import { readText, statOf } from "./files.ts";

/** The file may be in UTF-16. */
export async function readCheckpoint(path: string): Promise<SavedCheckpoint> {
  checkLimit(`the bytes in the checkpoint ${path}`, (await statOf(path))?.size ?? 0, 2 * CHECKPOINT_BYTES);
  return parseSaved(await readText(path), path);
}
