// Through the command line, with a small heap: what is too large is refused before it is read or built.

import { appendFileSync, cpSync, truncateSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { bytesOf } from "../../src/contract/digest.ts";
import { LIMITS } from "../../src/contract/limits.ts";
import { LOCAL_LIMITS } from "../../src/contract/local-limits.ts";
import { encodeEnvelope, encodeHead, KIND, unsignedEnvelope } from "../../src/evidence/envelope.ts";
import { modelFileOf } from "../model/support.ts";
import { workspace } from "../support/cli.ts";
import { TINY } from "../support/tiny.ts";
import { repeated } from "./support.ts";

const { call, write, path } = workspace();
const PEAK = JSON.stringify(fileURLToPath(new URL("../support/peak.cjs", import.meta.url)));
const env = { NODE_OPTIONS: `--max-old-space-size=96 --require=${PEAK}` };
const NOTHING = new Uint8Array();

async function measured(args: string[], options = {}) {
  const { status, stdout, stderr } = await call(args, { env, ...options });
  return { status, said: stdout + stderr, peakMiB: Number(/VmHWM:\s*(\d+)/.exec(stderr)?.[1]) / 1024 };
}

/** It really has the length that it declares, so reading it would show. The zeros take no room on the disk. */
function sparse(name: string, head: Uint8Array, zeros: number, tail: Uint8Array = NOTHING): string {
  write(name, head);
  truncateSync(path(name), head.length + zeros);
  appendFileSync(path(name), tail);
  return name;
}

function checkpointWith(name: string, head: Uint8Array, zeros: number): string {
  const folder = `with ${name}`;
  cpSync(TINY, path(folder), { recursive: true });
  sparse(`${folder}/${name}`, head, zeros);
  return path(folder);
}

const envelopeOf = (kind: number, bytes: number) =>
  sparse(`${kind}.receipt`, encodeHead(unsignedEnvelope(kind, NOTHING), bytes), bytes);
const proofOf = (name: string, bytes: Uint8Array) => write(name, encodeEnvelope(unsignedEnvelope(KIND.proof, bytes)));
const run = (...args: string[]) => ["run", "--model", TINY, ...args];

function modelWithManifest(bytes: number): string {
  const empty = modelFileOf(NOTHING, NOTHING, NOTHING);
  empty.writeUInt32LE(bytes, 12);
  return path(sparse("large.tlm", empty.subarray(0, 12), bytes, empty.subarray(12)));
}

/** msgpackr's references: each level holds the one below nine times. */
function multiplying(level: number): number[] {
  const marked = (type: number, id: number) => [0xd6, type, 0, 0, 0, id];
  const items =
    level === 1
      ? [0x90]
      : [
          0x99,
          ...multiplying(level - 1),
          ...Array(8)
            .fill(marked(0x70, level - 1))
            .flat(),
        ];
  return [...marked(0x69, level), ...items];
}

describe.skipIf(process.platform !== "linux")("in little more memory than the program starts with", () => {
  const GiB = 2 ** 30;
  const header = bytesOf(BigUint64Array.of(BigInt(GiB)));

  test.each<[string, () => string[], number, string]>([
    [
      "an export's head of 1 GiB",
      () => ["verify", envelopeOf(KIND.excerpt, GiB)],
      1,
      `limit of ${LIMITS.receiptBytes}`,
    ],
    ["a proof past 1 GiB", () => ["verify", envelopeOf(KIND.proof, GiB)], 3, `limit of ${LOCAL_LIMITS.proofBytes}`],
    [
      "a manifest of 1 GiB",
      () => ["run", "Hi", "--model", modelWithManifest(GiB)],
      2,
      `limit of ${LIMITS.manifestBytes}`,
    ],
    [
      "a safetensors header of 1 GiB",
      () => ["convert", checkpointWith("model.safetensors", header, GiB)],
      2,
      "limit of 100000000",
    ],
    [
      "a tokenizer of 1 GiB",
      () => ["convert", checkpointWith("tokenizer.json", NOTHING, GiB)],
      2,
      `limit of ${LIMITS.tokenizerBytes}`,
    ],
    [
      "messages of 1 GiB",
      () => run("--messages", sparse("messages", NOTHING, GiB)),
      2,
      `limit of ${LOCAL_LIMITS.smallFileBytes}`,
    ],
    [
      "trusted keys of 1 GiB",
      () => ["verify", proofOf("any", NOTHING), "--trust", sparse("trusted", NOTHING, GiB)],
      2,
      `limit of ${LOCAL_LIMITS.smallFileBytes}`,
    ],
    [
      "a batch of 1 GiB",
      () => ["batch", sparse("batch", NOTHING, GiB), "--out", "out"],
      2,
      `limit of ${LOCAL_LIMITS.textBytes}`,
    ],
    [
      "a proof of ten million empty maps",
      () => ["verify", proofOf("maps", repeated(0x80, 1e7))],
      3,
      "10000001 is past the limit",
    ],
    [
      "a proof that multiplies itself",
      () => ["verify", proofOf("nines", Uint8Array.from(multiplying(14)))],
      1,
      "not canonical",
    ],
    [
      "base64 with ten million line ends",
      () => ["verify", write("lines", `iVRMWQ0K${"\n".repeat(1e7)}`)],
      1,
      "cut short",
    ],
  ])("%s is refused", async (_, args, status, cause) => {
    const result = await measured(args());
    expect(result).toMatchObject({ status, said: expect.stringContaining(cause) });
    expect(result.peakMiB).toBeLessThan(200);
  });

  test("a file with no end is read only up to its limit", async () => {
    const result = await measured(run("--tokens", "/dev/zero"));
    expect(result).toMatchObject({
      status: 2,
      said: expect.stringContaining(`limit of ${LOCAL_LIMITS.smallFileBytes}`),
    });
    expect(result.peakMiB).toBeLessThan(200 + 128);
  });
});
