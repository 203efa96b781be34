import { TallystickError } from "../contract/errors.ts";
import { findEvidence } from "../evidence/containers.ts";
import { isRefusal } from "../evidence/refusal.ts";
import { readCheckpoint } from "../host/checkpoint.ts";
import { statOf } from "../host/files.ts";
import { defaultHome } from "../host/home.ts";
import { findInputs } from "../host/inputs.ts";
import { openModelFile } from "../host/shelf.ts";
import type { CommonOptions } from "./common.ts";
import { describeEvidence, showContent, text } from "./contents.ts";
import { EXIT, type Exit } from "./terminal.ts";

export async function inspect(path: string, options: CommonOptions): Promise<Exit> {
  if ((await statOf(path))?.isDirectory()) throw new TallystickError("bad-input", `${path} is a folder, not a file`);
  const [input] = await findInputs(path, defaultHome());
  if (input.kind === "unusable") throw new TallystickError("bad-input", input.message);
  if (input.kind === "model") showContent("model", await describeModel(path, options), options);
  if (input.kind === "checkpoint") {
    const {
      checkpoint: { ledger, size, root },
      since,
    } = await readCheckpoint(path);
    showContent("checkpoint", { ledger, size, root, since: since?.size }, options);
  }
  if (input.kind !== "data") return EXIT.done;
  try {
    for await (const item of findEvidence(input.read(), input.path)) {
      if (isRefusal(item)) throw item;
      const described = describeEvidence(item);
      if (described) showContent(...described, options);
    }
  } catch (error) {
    // Only `verify` gives findings.
    throw isRefusal(error) ? new TallystickError("bad-input", `cannot show ${input.path}: ${error.message}`) : error;
  }
  return EXIT.done;
}

async function describeModel(path: string, { json }: CommonOptions): Promise<object> {
  const { label, manifest, vocabulary } = await openModelFile(path);
  const { plan, tensors } = manifest;
  return {
    modelId: label.id,
    origin: label.origin,
    vocabulary,
    ...manifest,
    template: text(manifest.template),
    specialTokens: Object.fromEntries(
      Object.entries(manifest.specialTokens).map(([name, token]) => [name, text(token)]),
    ),
    ...(!json && { plan: `${plan.length} steps`, tensors: `${tensors.length}; --json lists them and the steps` }),
  };
}
