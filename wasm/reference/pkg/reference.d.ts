/* tslint:disable */
/* eslint-disable */

export type InitInput = RequestInfo | URL | Response | BufferSource | WebAssembly.Module;

export interface InitOutput {
    readonly add: (a: number, b: number, c: number, d: number) => void;
    readonly add_column_sums: (a: number, b: number, c: number) => void;
    readonly add_input_sums: (a: number, b: number, c: number) => void;
    readonly attention_direct: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly attention_merge: (a: number, b: number, c: number) => void;
    readonly attention_ring: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly attention_simd: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly block_bytes: (a: number) => number;
    readonly constant: (a: number, b: number, c: number) => void;
    readonly embed: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly gate: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly linear_direct: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly linear_input: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly linear_prepare_direct: (a: number, b: number) => void;
    readonly linear_prepare_ring: (a: number, b: number) => void;
    readonly linear_ring: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly linear_simd: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly logits: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly norm: (a: number, b: number, c: number, d: number, e: number, f: number) => void;
    readonly pack: (a: number, b: number, c: number, d: number) => void;
    readonly read_page: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly rope: (a: number, b: number, c: number, d: number, e: number, f: number) => void;
    readonly scale: (a: number, b: number, c: number, d: number) => void;
    readonly scratch_bytes: () => number;
    readonly seal_product: (a: number, b: number, c: number, d: number, e: number) => void;
    readonly slice: (a: number, b: number, c: number, d: number) => void;
    readonly store: (a: number, b: number, c: number, d: number) => void;
    readonly __wbindgen_externrefs: WebAssembly.Table;
    readonly __wbindgen_start: () => void;
}

export type SyncInitInput = BufferSource | WebAssembly.Module;

/**
 * Instantiates the given `module`, which can either be bytes or
 * a precompiled `WebAssembly.Module`.
 *
 * @param {{ module: SyncInitInput, memory?: WebAssembly.Memory }} module - Passing `SyncInitInput` directly is deprecated.
 * @param {WebAssembly.Memory} memory - Deprecated.
 *
 * @returns {InitOutput}
 */
export function initSync(module: { module: SyncInitInput, memory?: WebAssembly.Memory } | SyncInitInput, memory?: WebAssembly.Memory): InitOutput;

/**
 * If `module_or_path` is {RequestInfo} or {URL}, makes a request and
 * for everything else, calls `WebAssembly.instantiate` directly.
 *
 * @param {{ module_or_path: InitInput | Promise<InitInput>, memory?: WebAssembly.Memory }} module_or_path - Passing `InitInput` directly is deprecated.
 * @param {WebAssembly.Memory} memory - Deprecated.
 *
 * @returns {Promise<InitOutput>}
 */
export default function __wbg_init (module_or_path?: { module_or_path: InitInput | Promise<InitInput>, memory?: WebAssembly.Memory } | InitInput | Promise<InitInput>, memory?: WebAssembly.Memory): Promise<InitOutput>;
