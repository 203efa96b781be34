// Large files are Blobs, which the browser may keep on disk.
import { messageOf, TallystickError } from "../../contract/errors.ts";
import type { ByteSource } from "../../model/file.ts";

const PART_BYTES = 2 ** 24;

export function blobSource(blob: Blob, what: string): ByteSource {
  const read = (offset: number, length: number): Promise<Uint8Array> =>
    blob
      .slice(offset, offset + length)
      .arrayBuffer()
      .then(
        (buffer) => new Uint8Array(buffer),
        (cause) =>
          Promise.reject(new TallystickError("storage", `cannot read ${what}: ${messageOf(cause)}`, { cause })),
      );
  return { size: blob.size, read };
}

/** All that `write` appends. Only the last part of it is ever in this thread's memory. */
export async function collect(
  write: (append: (bytes: Uint8Array) => Promise<void>) => Promise<unknown>,
): Promise<Blob> {
  const parts: Blob[] = [];
  const run: Uint8Array<ArrayBuffer>[] = [];
  let runBytes = 0;
  await write(async (bytes) => {
    run.push(bytes.slice());
    runBytes += bytes.length;
    if (runBytes < PART_BYTES) return;
    parts.push(new Blob(run.splice(0)));
    runBytes = 0;
  });
  return new Blob([...parts, ...run]);
}
