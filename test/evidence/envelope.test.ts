import { createHash, createPublicKey, verify } from "node:crypto";
import { ED25519_TORSION_SUBGROUP, ed25519 } from "@noble/curves/ed25519.js";
import { bytesToNumberLE, numberToBytesLE } from "@noble/curves/utils.js";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { findEvidence } from "../../src/evidence/containers.ts";
import { decodeEnvelope, encodeEnvelope, KIND, signEnvelope } from "../../src/evidence/envelope.ts";
import { formatKey, isSignedBy, portableCheck } from "../../src/evidence/keys.ts";
import { parsePolicy } from "../../src/evidence/policy.ts";
import { check, checkAll, refuted, VERIFIED } from "../audit/check.ts";
import { forge } from "../support/forge.ts";
import { hex, loadTiny, SIGNER, turnOn, utf8 } from "../support/tiny.ts";

const model = await loadTiny();
const turn = await turnOn(model);
const { receipt } = turn;
const envelope = decodeEnvelope(receipt);
const signedBytes = Buffer.concat([utf8("tallystick/signature\0\x01\0\x01\0"), envelope.key, envelope.payload]);

describe("signatures", () => {
  const { Point } = ed25519;
  const withSignature = (signature) => encodeEnvelope({ ...envelope, signature });

  test("OpenSSL accepts ours, over the bytes that the contract names", () => {
    const jwk = { kty: "OKP", crv: "Ed25519", x: Buffer.from(envelope.key).toString("base64url") };
    expect(verify(null, signedBytes, createPublicKey({ key: jwk, format: "jwk" }), envelope.signature)).toBe(true);
    expect(hex(turn.receiptId)).toBe(
      createHash("sha256").update("tallystick/receipt\0").update(envelope.payload).digest("hex"),
    );
  });

  test("the identity key, even when trusted", async () => {
    const key = Point.ZERO.toBytes();
    const signature = Buffer.concat([Point.BASE.toBytes(), numberToBytesLE(1n, 32)]);
    const trusted = [{ role: "receipts", bytes: key }];
    expect(await check(encodeEnvelope({ ...envelope, key, signature }), { trusted })).toMatchObject(
      refuted("signature", /byte 0/, "file"),
    );
  });

  test("torsion in R, which a cofactored check accepts", async () => {
    const R = Point.BASE.multiply(5n).add(Point.fromHex(ED25519_TORSION_SUBGROUP[1])).toBytes();
    const k = bytesToNumberLE(createHash("sha512").update(R).update(envelope.key).update(signedBytes).digest());
    const S = (5n + k * ed25519.utils.getExtendedPublicKey(SIGNER.secret).scalar) % Point.Fn.ORDER;
    const signature = Buffer.concat([R, numberToBytesLE(S, 32)]);
    expect(ed25519.verify(signature, signedBytes, envelope.key)).toBe(true);
    expect(await check(withSignature(signature))).toMatchObject(refuted("signature", /byte 0/, "file"));
  });

  test("an S past the group's order", async () => {
    const S = numberToBytesLE(bytesToNumberLE(envelope.signature.subarray(32)) + Point.Fn.ORDER, 32);
    expect(await check(withSignature(Buffer.concat([envelope.signature.subarray(0, 32), S])))).toMatchObject(
      refuted("signature", /byte 0/, "file"),
    );
  });

  test("Node's check and the browser's agree, on points of every order", () => {
    const { scalar } = ed25519.utils.getExtendedPublicKey(SIGNER.secret);
    const torsion = ED25519_TORSION_SUBGROUP.map((point) => Point.fromHex(point));
    const accepted = [];
    for (const [r, base] of [
      [0n, Point.ZERO],
      [5n, Point.BASE.multiply(5n)],
    ]) {
      for (const [i, inKey] of torsion.entries()) {
        for (const [j, inR] of torsion.entries()) {
          const [key, R] = [Point.fromBytes(envelope.key).add(inKey), base.add(inR)].map((point) => point.toBytes());
          const k = bytesToNumberLE(createHash("sha512").update(R).update(key).update(signedBytes).digest());
          const signature = Buffer.concat([R, numberToBytesLE((r + k * scalar) % Point.Fn.ORDER, 32)]);
          const holds = isSignedBy(key, signedBytes, signature);
          expect(portableCheck(key)(signedBytes, signature)).toBe(holds);
          if (holds) accepted.push([r, torsion[i].is0(), torsion[j].is0()]);
        }
      }
    }
    expect(accepted).toEqual([[5n, true, true]]);
  });

  test("one made for another kind of evidence", async () => {
    const { signature } = signEnvelope(KIND.trace, envelope.payload, envelope.attachment, SIGNER);
    expect(await check(withSignature(signature))).toMatchObject(refuted("signature", /byte 0/, "file"));
  });
});

describe("a signed statement that is not canonical is the signer's fault", () => {
  const payload = hex(envelope.payload);
  const index = `a5${hex(utf8("index"))}`;

  test.each([
    ["a long integer", payload.replace(`${index}00`, `${index}cc00`)],
    ["a repeated key", `de0010${payload.slice(2).replace(`${index}00`, `${index}00${index}00`)}`],
    ["a byte after it", `${payload}00`],
  ])("%s", async (_, altered) => {
    const signed = signEnvelope(1, Buffer.from(altered, "hex"), envelope.attachment, SIGNER);
    expect(await check(encodeEnvelope(signed))).toMatchObject(refuted("format", /not canonical/));
  });

  test.each(["more", "constructor"])("the unknown field %s", async (name) => {
    expect(await check(forge(receipt, ({ statement }) => (statement[name] = 1)))).toMatchObject(
      refuted("format", new RegExp(name)),
    );
  });
});

describe("a stranger's change", () => {
  test("of any one byte never verifies, and never blames the signer", async () => {
    for (let index = 8; index < receipt.length; index++) {
      const [first] = await checkAll([Uint8Array.from(receipt).with(index, receipt[index] ^ (1 << (index % 8)))]);
      expect(first.outcome, `byte ${index}`).not.toBe("verified");
      expect(first.blame, `byte ${index}`).not.toBe("signer");
    }
  });

  test("to a transcript names its receipt's offset", async () => {
    const edited = Uint8Array.from(receipt).with(-1, receipt.at(-1) ^ 1);
    const offset = new RegExp(`byte ${receipt.length} `);
    expect(await checkAll([receipt, edited, receipt])).toMatchObject([
      VERIFIED,
      refuted("transcript", offset, "file"),
      VERIFIED,
    ]);
  });

  test.each([1, 19, 20, 400, receipt.length - 1])(
    "that cuts the last receipt to %i bytes leaves the first whole",
    async (length) => {
      const cut = new RegExp(`byte ${receipt.length} is cut short`);
      expect(await checkAll([receipt, receipt.subarray(0, length)])).toMatchObject([
        VERIFIED,
        refuted("format", cut, "file"),
      ]);
    },
  );

  test("that claims a huge length is refused before it is read", async () => {
    const huge = Buffer.from(receipt);
    huge.writeUInt32LE(2 ** 28, 16);
    expect(await check(huge)).toMatchObject(refuted("format", /past the limit of 268435456/, "file"));
  });
});

describe("containers", () => {
  const base64 = Buffer.from(receipt).toString("base64");
  const payloads = async (chunks) => {
    const found = [];
    for await (const item of findEvidence(chunks, "the file")) found.push(hex(encodeEnvelope(item.envelope)));
    return found;
  };

  test("a stream may be cut anywhere", async () => {
    const three = Buffer.concat([receipt, receipt, receipt]);
    await fc.assert(
      fc.asyncProperty(fc.array(fc.nat(three.length)), async (cuts) => {
        const ends = [...cuts.sort((a, b) => a - b), three.length];
        const chunks = ends.map((end, index) => three.subarray(ends[index - 1], end));
        expect(await payloads(chunks)).toEqual(new Array(3).fill(hex(receipt)));
      }),
    );
  });

  test.each([
    ["wrapped", utf8(`${base64.replace(/.{76}/g, "$&\r\n")}\r\n`), 1],
    ["quoted", utf8(` "${base64}"\n`), 1],
    ["URL-safe and unpadded, one a line", utf8(`${Buffer.from(receipt).toString("base64url")}\n`.repeat(3)), 3],
    ["UTF-16", Buffer.from(`\uFEFF${base64}\r\n`, "utf16le"), 1],
    ["in a completion", utf8(`\uFEFF${JSON.stringify({ choices: [], receipt: base64 }, null, 2)}`), 1],
  ])("base64, %s", async (_, bytes, count) => {
    expect(await payloads([bytes])).toEqual(new Array(count).fill(hex(receipt)));
  });

  test.each([
    ["an ellipsis", utf8(`${base64.slice(0, 40)}\n${base64.slice(40, 50)}…`), /line 2, column 11: "…"/],
    [
      "PowerShell's >",
      Buffer.from(`\uFEFF${Buffer.from(receipt).toString("latin1")}`, "utf16le"),
      /magic.*saved as text/,
    ],
    [
      "changed line ends",
      Buffer.from(Buffer.from(receipt).toString("latin1").replaceAll("\r\n", "\n"), "latin1"),
      /magic.*saved as text/,
    ],
    ["nothing", new Uint8Array(), /the file is empty/],
    ["other JSON", utf8('{"receipt": 1}'), /nor a saved response/],
  ])("%s is unusable input", async (_, bytes, message) => {
    await expect(payloads([bytes])).rejects.toMatchObject({
      code: "bad-input",
      message: expect.stringMatching(message),
    });
  });
});

test("a key's text reads back, and any one wrong digit is caught", () => {
  const text = formatKey(SIGNER.publicKey);
  expect(parsePolicy(` ${text}\r\n${text}\n`, "it").keys).toEqual([SIGNER.publicKey, SIGNER.publicKey]);
  for (let index = "tallystick:receipts:".length; index < text.length; index++) {
    const mistyped = text.slice(0, index) + (text[index] === "0" ? "1" : "0") + text.slice(index + 1);
    expect(() => parsePolicy(mistyped, "it")).toThrow(/mistyped/);
  }
});
