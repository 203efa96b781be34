// The parsers that need no model: JSON, MessagePack, requests, checkpoints and policies.
import { expect, test } from "vitest";
import { decodeFile, decodeText } from "../../src/contract/decode.ts";
import { parseJson, stringifyJson } from "../../src/contract/json.ts";
import { pack, unpack } from "../../src/contract/pack.ts";
import { formatSaved, isCheckpointSignedBy, parseSaved, signCheckpoint } from "../../src/evidence/checkpoint.ts";
import { formatKey } from "../../src/evidence/keys.ts";
import { formatPem, formatRevocation, parsePolicy } from "../../src/evidence/policy.ts";
import { FILES } from "../model/support.ts";
import { hex, SIGNER, signerOf, tinyFile } from "../support/tiny.ts";
import { mutateBytes, mutateJson } from "./mutate.ts";
import { attempt, fuzz, REFUSED } from "./property.ts";

const textOf = (bytes) => attempt(["bad-input"], () => decodeFile(bytes, "the file"));

test("JSON is read as JSON.parse reads it, or refused for a reason that the contract gives", () =>
  fuzz(
    200,
    [FILES["config.json"], '[-0.5e+1,"\\u00e9\\n\\ud83d\\ude00",{"a":[true,null],"b":{}}]'],
    async (sample, list) => {
      const text = await attempt(["bad-input"], () => decodeText(mutateJson(sample, list), "it"));
      if (text === REFUSED) return;
      const json = await attempt(["bad-input"], () => parseJson(text, "it"));
      if (json !== REFUSED)
        return expect(JSON.stringify(JSON.parse(stringifyJson(json)))).toBe(JSON.stringify(JSON.parse(text)));
      expect(() => {
        JSON.parse(text);
        parseJson(text, "it");
      }).toThrow(/in JSON|valid JSON$|of JSON input|after JSON|duplicate key|half of a surrogate/);
    },
  ));

test("MessagePack that is read has no other encoding", () =>
  fuzz(
    50,
    [pack(tinyFile.manifest.plan.slice(0, 4)), pack([2 ** 40, -200, new Uint8Array(3), { a: [] }])],
    async (sample, list) => {
      const bytes = mutateBytes(sample, list);
      const value = await attempt(["bad-input"], () => unpack(bytes, "it", "bad-input"));
      if (value !== REFUSED) expect(hex(pack(value))).toBe(hex(bytes));
    },
  ));

const head = { ledger: new Uint8Array(16).fill(3), size: 1234, root: new Uint8Array(32).fill(4) };
const checkpoint = signCheckpoint(head, SIGNER);
const since = { size: 7, path: [new Uint8Array(32), new Uint8Array(32).fill(9)] };

test("a checkpoint whose signature holds is the one that was signed, and can be saved again", () =>
  fuzz(50, [{ checkpoint }, { checkpoint, since }].map(formatSaved), async (sample, list) => {
    const text = await textOf(mutateBytes(sample, list));
    const saved = text === REFUSED ? text : await attempt(["bad-input"], () => parseSaved(text, "the file"));
    if (saved === REFUSED) return;
    expect(parseSaved(formatSaved(saved), "the copy")).toEqual(saved);
    if (isCheckpointSignedBy(saved.checkpoint, SIGNER.publicKey.bytes)) expect(saved.checkpoint).toMatchObject(head);
  }));

const [key, other] = [SIGNER.publicKey, signerOf(2, "verdicts").publicKey];
const linesOf = ({ keys, revocations }) => [...keys.map(formatKey), ...revocations.map(formatRevocation)].join("\n");
const POLICIES = [
  linesOf({ keys: [key, other], revocations: [{ key }] }),
  formatRevocation({ key, after: { ...head, size: 2 ** 53 - 1 } }),
  `${formatPem(key)}\n${formatPem(other)}`,
];

test("a policy that is read can be stored and read again, and a mistyped key is never a stranger's", () =>
  fuzz(50, POLICIES, async (sample, list) => {
    const text = await textOf(mutateBytes(sample, list));
    const policy = text === REFUSED ? text : await attempt(["bad-input"], () => parsePolicy(text, "the file"));
    if (policy === REFUSED) return;
    expect(parsePolicy(linesOf(policy), "the copy")).toEqual(policy);
    for (const { after } of policy.revocations) expect(after?.size ?? 0).toBeLessThan(2 ** 53);
    // PEM has no checksum.
    if (!sample.includes("BEGIN")) expect([key, other]).toEqual(expect.arrayContaining(policy.keys));
  }));
