import * as v from "valibot";
import { decodeText } from "../contract/decode.ts";
import { LIMITS } from "../contract/limits.ts";
import { knobsSchema, mapKnobs, ONE } from "../contract/sampling.ts";
import { bytes, integer } from "../contract/schema.ts";
import type { Manifest } from "../model/manifest.ts";
import { type Message, plainMessage, type Request } from "./request.ts";

const positions = integer(1, LIMITS.positions);

/** What the operator adds to every request, in the open. */
export const declaredSchema = v.strictObject({
  ...mapKnobs((knob) => v.nullable(knobsSchema.entries[knob])),
  system: v.nullable(bytes()),
  maxTokens: v.nullable(positions),
  context: v.nullable(positions),
});

export type Declared = v.InferOutput<typeof declaredSchema>;

export const NOTHING_DECLARED: Declared = { ...mapKnobs(() => null), system: null, maxTokens: null, context: null };

export function declaredSystem({ system }: Declared): Message[] {
  return system === null ? [] : [plainMessage("system", decodeText(system, "the declared system prompt"))];
}

export const settingsSchema = v.strictObject({
  ...knobsSchema.entries,
  logitBias: v.array(v.strictTuple([integer(0, LIMITS.vocabulary - 1), integer(-100 * ONE, 100 * ONE)])),
  stop: v.array(bytes()),
  ignoreEos: v.boolean(),
  maxTokens: positions,
  context: positions,
});

/** Everything but the seed that decides how a prompt is continued. */
export type Settings = v.InferOutput<typeof settingsSchema>;

/** The request comes first, then the operator's defaults, then the model's. */
export function resolveSettings(request: Request, declared: Declared, manifest: Manifest): Settings {
  return {
    ...mapKnobs((knob) => request.knobs[knob] ?? declared[knob] ?? manifest.defaults[knob]),
    logitBias: request.logitBias,
    stop: request.stop.map((text) => new TextEncoder().encode(text)),
    ignoreEos: request.ignoreEos,
    maxTokens: request.maxTokens ?? declared.maxTokens ?? LIMITS.positions,
    context: Math.min(declared.context ?? LIMITS.positions, manifest.context),
  };
}
