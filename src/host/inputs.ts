// Finds what the paths given to `verify` and `inspect` stand for.

import { createReadStream } from "node:fs";
import { join } from "node:path";
import { utf8ToBytes } from "@noble/hashes/utils.js";
import { peekFile } from "../contract/decode.ts";
import { messageOf } from "../contract/errors.ts";
import { checkLocal } from "../contract/local-limits.ts";
import { startsAsCheckpoint } from "../evidence/checkpoint.ts";
import { startsAsBase64 } from "../evidence/containers.ts";
import type { Chunks } from "../evidence/envelope.ts";
import { withLineage } from "../evidence/succession.ts";
import { isModelFile } from "../model/file.ts";
import { identityOf, listFolder, readHead, reading, statOf } from "./files.ts";

export type Input =
  /** `mayBeStray`: it only lay in a folder, so it may be of any kind. `isPipe`: it can be read only once. */
  | { kind: "data"; path: string; mayBeStray: boolean; isPipe: boolean; read(): Chunks }
  | { kind: "model" | "checkpoint"; path: string }
  | { kind: "skipped"; path: string; reason: string }
  | { kind: "unusable"; path: string; message: string };

/** `argument` is a file, a folder, `-`, `last`, base64, or the evidence itself. */
export async function findInputs(argument: string | Uint8Array, home: string): Promise<Input[]> {
  const data = (path: string, read: () => Chunks): Input[] => [
    { kind: "data", path, mayBeStray: false, isPipe: path === "-", read },
  ];
  if (typeof argument !== "string") return data("(bytes)", () => [argument]);
  if (argument === "-") return data("-", () => process.stdin);
  if (argument === "last") return data("last", () => lastReceipt(home));
  if (startsAsBase64(argument)) return data("(base64 argument)", () => [utf8ToBytes(argument)]);
  const inputs: Input[] = [];
  await walk(argument, 0, new Set(), inputs);
  return inputs;
}

async function* lastReceipt(home: string): AsyncGenerator<Uint8Array> {
  const { Ledgers } = await import("./ledger/ledgers.ts");
  const lineage = await (await import("./keys.ts")).readLineage(home, "receipts");
  yield withLineage(
    { lineage },
    new Ledgers(home).locate("last", ({ ledger, index }) => ledger.receipt(index)),
  );
}

async function* readStream(path: string): AsyncGenerator<Uint8Array> {
  try {
    yield* createReadStream(path);
  } catch (error) {
    await reading(path, () => Promise.reject(error));
  }
}

async function walk(path: string, depth: number, seen: Set<string>, inputs: Input[]): Promise<unknown> {
  const mayBeStray = depth > 0 && !path.endsWith(".receipt");
  const skip = (reason: string): number => inputs.push({ kind: "skipped", path, reason });
  const status = await statOf(path);
  try {
    if (!status?.isDirectory()) {
      // Reading a pipe or a device that merely lay in a folder could wait for ever.
      if (!status?.isFile() && (mayBeStray || (status && depth > 0))) return skip("it is not a plain file");
      const head = status?.isFile() ? await readHead(path) : undefined;
      if (head && isModelFile(head)) return inputs.push({ kind: "model", path });
      if (head && startsAsCheckpoint(peekFile(head))) return inputs.push({ kind: "checkpoint", path });
      return inputs.push({
        kind: "data",
        path,
        mayBeStray,
        isPipe: status !== undefined && !head,
        read: () => readStream(path),
      });
    }
    const identity = (await identityOf(path)) ?? path;
    if (seen.has(identity)) return skip("it leads to a folder that was already searched");
    seen.add(identity);
    checkLocal(`the folders above ${path}`, depth, "folderDepth");
    for (const name of await listFolder(path)) await walk(join(path, name), depth + 1, seen, inputs);
    return undefined;
  } catch (error) {
    return inputs.push({ kind: "unusable", path, message: messageOf(error) });
  }
}
