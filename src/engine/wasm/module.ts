import { utf8ToBytes } from "@noble/hashes/utils.js";
import { messageOf, TallystickError } from "../../contract/errors.ts";

export const MEMORY_PAGE_BYTES = 2 ** 16;
export const MEMORY_PAGES = 2 ** 16;

/** The exports of wasm/reference that do items of a task. */
export const KERNELS = [
  "embed",
  "constant",
  "linear_input",
  "linear_prepare_direct",
  "linear_prepare_ring",
  "linear_direct",
  "linear_ring",
  "linear_simd",
  "slice",
  "add",
  "scale",
  "norm",
  "rope",
  "gate",
  "store",
  "read_page",
  "attention_direct",
  "attention_ring",
  "attention_simd",
  "attention_merge",
  "logits",
  "pack",
  "add_input_sums",
  "add_column_sums",
  "seal_product",
] as const;

export type Kernel = (typeof KERNELS)[number];

export interface Exports extends Record<Kernel, (work: number, ...operands: number[]) => void> {
  __stack_pointer: WebAssembly.Global;
  scratch_bytes(): number;
  block_bytes(headWidth: number): number;
}

/** wasm/reference, compiled for one kind of memory. */
export interface Compiled {
  module: WebAssembly.Module;
  shared: boolean;
  /** The start of the memory, which holds the module's constants and its first stack. */
  ownPages: number;
}

/** An import's name, its kind (a memory), and the flags of its limits (a maximum; not shared). The minimum follows. */
const MEMORY_IMPORT = utf8ToBytes("\x06memory\x02\x01");
const SHARED_FLAG = 2;

/** Stable Rust cannot build for shared memory. The code needs no atomics, so the import's flag is all that differs. */
export async function compileReference(bytes: Uint8Array, shared: boolean): Promise<Compiled> {
  const copy = new Uint8Array(bytes);
  const start = copy.findIndex((_, index) => MEMORY_IMPORT.every((byte, offset) => copy[index + offset] === byte));
  const flags = start + MEMORY_IMPORT.length - 1;
  try {
    if (start < 0) throw new Error("it imports no memory");
    if (shared) copy[flags] |= SHARED_FLAG;
    // The minimum is under 128 pages, so it takes one byte.
    return { module: await WebAssembly.compile(copy), shared, ownPages: copy[flags + 1] };
  } catch (error) {
    throw new TallystickError("backend-unavailable", `the WebAssembly reference does not load: ${messageOf(error)}`);
  }
}

export function instantiate(module: WebAssembly.Module, memory: WebAssembly.Memory): Exports {
  // wasm-pack adds the second import for its glue, which alone would call it.
  const imports = { "./reference_bg.js": { memory, __wbindgen_init_externref_table() {} } };
  return new WebAssembly.Instance(module, imports).exports as unknown as Exports;
}
