// An old key's word for the key that replaces it.
import * as v from "valibot";
import { joinBytes } from "../contract/digest.ts";
import { pack } from "../contract/pack.ts";
import { bytes, countSchema } from "../contract/schema.ts";
import { type Envelope, encodeEnvelope, KIND, signEnvelope } from "./envelope.ts";
import { ROLES, type Signer } from "./keys.ts";
import { decodeSignedMap } from "./signed-map.ts";

const successionSchema = v.strictObject({ role: v.picklist(ROLES), successor: bytes(32), timeMs: countSchema });

export type Succession = v.InferOutput<typeof successionSchema>;

export function signSuccession(old: Signer, successor: Uint8Array): Uint8Array {
  const succession: Succession = { role: old.publicKey.role, successor, timeMs: Math.max(0, Date.now()) };
  return encodeEnvelope(signEnvelope(KIND.succession, pack(succession), new Uint8Array(), old));
}

export function decodeSuccession({ payload }: Envelope): Succession {
  return decodeSignedMap(successionSchema, payload, "the succession");
}

const CARRIED = 16;

/** An envelope as it is handed out: after its key's latest successions, for those who know only an earlier key. */
export function withLineage({ lineage }: Pick<Signer, "lineage">, envelope: Envelope): Uint8Array {
  return joinBytes([...lineage.slice(-CARRIED), encodeEnvelope(envelope)]);
}
