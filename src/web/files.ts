// Tells apart the files that a user gives.
import { peekFile } from "../contract/decode.ts";
import { startsAsPolicy } from "../evidence/policy.ts";
import { isModelFile } from "../model/file.ts";

const HEAD_BYTES = 256;

/** A file that cannot be read is of no kind here, and fails with its cause where it is used. */
async function headOf(file: File): Promise<Uint8Array> {
  return new Uint8Array(
    await file
      .slice(0, HEAD_BYTES)
      .arrayBuffer()
      .catch(() => new ArrayBuffer(0)),
  );
}

export async function holdsModel(file: File): Promise<boolean> {
  return isModelFile(await headOf(file));
}

export async function holdsKeys(file: File): Promise<boolean> {
  return startsAsPolicy(peekFile(await headOf(file)));
}
