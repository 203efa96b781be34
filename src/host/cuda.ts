import type { Arithmetic, Backend } from "../engine/backend.ts";
import { type Addon, AddonMachine, explained, loadAddon } from "./addon.ts";

/** The tuned paths, by their names in messages and their flags in the addon. */
const TUNINGS = {
  "fused steps": "fusion",
  graphs: "graphs",
  "piece digests": "digests",
  "best tokens": "bestTokens",
  "dp4a linear": "dp4a",
  "tensor-core linear": "tensorLinear",
  "tensor-core attention": "tensorAttention",
};

/** A GPU needs many rows to fill it. */
const BATCH = { rows: 1024, logits: 2 ** 24 };

export async function cudaBackend(
  { arithmetic }: { arithmetic: Arithmetic },
  addon: Addon = loadAddon(),
): Promise<Backend> {
  const { name: gpu, freeBytes } = explained(() => addon.findGpu());
  const withTunings = (tunings: string[]): Backend => {
    const flags = Object.entries(TUNINGS).map(([name, flag]) => [flag, tunings.includes(name)]);
    const options = { ...Object.fromEntries(flags), ring: arithmetic === "ring" };
    const off = Object.keys(TUNINGS).filter((name) => !tunings.includes(name));
    return {
      name: "cuda",
      arithmetic,
      detail: off.length === 0 ? gpu : `${gpu}, without ${tunings.length === 0 ? "tuned kernels" : off.join(", ")}`,
      batch: BATCH,
      freeBytes,
      ladder: { tunings, withTunings },
      open: async (program) => new AddonMachine(addon, "cuda", program, options),
    };
  };
  return withTunings(Object.keys(TUNINGS));
}
