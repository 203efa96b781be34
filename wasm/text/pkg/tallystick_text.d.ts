/* tslint:disable */
/* eslint-disable */

/**
 * Runs the pipeline's stages itself, so truncation and padding never apply.
 */
export class Tokenizer {
    free(): void;
    [Symbol.dispose](): void;
    /**
     * JSON: the decoder's settings, and each control token as [id, text].
     */
    describe(): string;
    /**
     * `continues` says that the text follows other text, which matters to a Metaspace that prepends only once.
     */
    encode(text: Uint8Array | number[], controls: boolean, continues: boolean): Uint32Array;
    /**
     * The id's entry in the vocabulary; empty for a control token or an id with no token.
     */
    entry(id: number): Uint8Array;
    /**
     * The id, start and end in bytes of each control token found, with the white space that it strips.
     */
    findControls(text: Uint8Array | number[]): Uint32Array;
    constructor(json: Uint8Array | number[]);
    /**
     * The ids that the post-processor puts before a text.
     */
    opening(): Uint32Array;
}

declare function __wbg_reset_state(): void;

export function listenForPanics(listener: any): void;

/**
 * Renders `source` with `variables`, a JSON object.
 */
export function render(source: Uint8Array | number[], variables: Uint8Array | number[], time_ms: number, steps: number, depth: number, output_bytes: number): Uint8Array;

/**
 * Makes the next call start on a fresh instance, with an empty memory.
 */
export function restart(): void;

export type InitInput = RequestInfo | URL | Response | BufferSource | WebAssembly.Module;

export interface InitOutput {
    readonly memory: WebAssembly.Memory;
    readonly __wbg_tokenizer_free: (a: number, b: number) => void;
    readonly listenForPanics: (a: any) => void;
    readonly render: (a: number, b: number, c: number, d: number, e: number, f: number, g: number, h: number, i: number) => void;
    readonly restart: () => void;
    readonly tokenizer_describe: (a: number, b: number) => void;
    readonly tokenizer_encode: (a: number, b: number, c: number, d: number, e: number, f: number) => void;
    readonly tokenizer_entry: (a: number, b: number, c: number) => void;
    readonly tokenizer_findControls: (a: number, b: number, c: number, d: number) => void;
    readonly tokenizer_new: (a: number, b: number, c: number) => void;
    readonly tokenizer_opening: (a: number, b: number) => void;
    readonly __wbindgen_export: (a: number) => void;
    readonly __wbindgen_export2: () => number;
    readonly __wbindgen_externrefs: WebAssembly.Table;
    readonly __wbindgen_add_to_stack_pointer: (a: number) => number;
    readonly __wbindgen_export3: (a: number, b: number) => number;
    readonly __wbindgen_export4: (a: number, b: number, c: number) => void;
    readonly __wbindgen_export5: (a: number) => void;
    readonly __wbindgen_start: () => void;
}

export type SyncInitInput = BufferSource | WebAssembly.Module;

/**
 * Instantiates the given `module`, which can either be bytes or
 * a precompiled `WebAssembly.Module`.
 *
 * @param {{ module: SyncInitInput }} module - Passing `SyncInitInput` directly is deprecated.
 *
 * @returns {InitOutput}
 */
export function initSync(module: { module: SyncInitInput } | SyncInitInput): InitOutput;

/**
 * If `module_or_path` is {RequestInfo} or {URL}, makes a request and
 * for everything else, calls `WebAssembly.instantiate` directly.
 *
 * @param {{ module_or_path: InitInput | Promise<InitInput> }} module_or_path - Passing `InitInput` directly is deprecated.
 *
 * @returns {Promise<InitOutput>}
 */
export default function __wbg_init (module_or_path?: { module_or_path: InitInput | Promise<InitInput> } | InitInput | Promise<InitInput>): Promise<InitOutput>;
