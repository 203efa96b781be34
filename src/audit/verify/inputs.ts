// The checks `settings` and `prompt`: the signed inputs must follow from the request.
import { equalBytes } from "@noble/curves/utils.js";
import { pack } from "../../contract/pack.ts";
import { KNOBS, type Knob, ONE } from "../../contract/sampling.ts";
import { Refuted } from "../../evidence/refusal.ts";
import type { Request } from "../../evidence/request.ts";
import { resolveSettings, type Settings } from "../../evidence/settings.ts";
import { readSigned } from "../../evidence/signed-map.ts";
import type { Statement } from "../../evidence/statement.ts";
import { decodeSeed, type Inputs } from "../../evidence/transcript.ts";
import type { Model } from "../model.ts";
import { checkLogitBias, encodePrompt } from "../prompt.ts";

export function checkSettings(model: Model, request: Request, inputs: Inputs): void {
  const refute = (field: string, asked: unknown, used: unknown): never => {
    throw new Refuted("settings", "signer", `${field} should be ${asked}, and the turn used ${used}`);
  };
  const expected = resolveSettings(request, inputs.declared, model.manifest);
  for (const field of Object.keys(expected) as (keyof Settings)[]) {
    if (equalBytes(pack(expected[field]), pack(inputs.settings[field]))) continue;
    refute(field, showSetting(expected, field), showSetting(inputs.settings, field));
  }
  const seed = decodeSeed(inputs.seed);
  if (request.seed !== undefined && request.seed !== seed) refute("seed", request.seed, seed);
  if (inputs.choice >= request.choices) refute("the choice index", `below ${request.choices}`, inputs.choice);
  readSigned("settings", () => checkLogitBias(expected, model));
}

/** The settings in the units that a request uses. */
export function plainSettings(settings: Settings): Record<keyof Settings, unknown> {
  const knobs = (Object.keys(KNOBS) as Knob[]).map((knob) => [knob, settings[knob] / KNOBS[knob].unit]);
  return {
    ...settings,
    ...Object.fromEntries(knobs),
    logitBias: Object.fromEntries(settings.logitBias.map(([token, bias]) => [token, bias / ONE])),
    stop: settings.stop.map((bytes) => new TextDecoder().decode(bytes)),
  };
}

function showSetting(settings: Settings, field: keyof Settings): string {
  const text = JSON.stringify(plainSettings(settings)[field]);
  return text.length > 200 ? `${text.slice(0, 200)}...` : text;
}

export function checkPrompt(model: Model, request: Request, inputs: Inputs, { timeMs }: Statement): void {
  const { declared, settings, prompt } = inputs;
  const expected = readSigned("prompt", () => encodePrompt(model, request.prompt, declared, settings, timeMs));
  const index = firstDifference(expected, prompt);
  if (index < 0) return;
  const fault = `token ${index} of the prompt should be ${expected[index] ?? "absent"}`;
  throw new Refuted("prompt", "signer", `${fault}, and the turn used ${prompt[index] ?? "none"}`);
}

/** -1 if there is none. */
export function firstDifference<Item>(first: ArrayLike<Item>, second: ArrayLike<Item>): number {
  let index = 0;
  while (index < first.length && index < second.length && first[index] === second[index]) index++;
  return index === first.length && index === second.length ? -1 : index;
}
