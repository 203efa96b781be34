/* tslint:disable */
/* eslint-disable */
export const memory: WebAssembly.Memory;
export const __wbg_tokenizer_free: (a: number, b: number) => void;
export const listenForPanics: (a: any) => void;
export const render: (a: number, b: number, c: number, d: number, e: number, f: number, g: number, h: number, i: number) => void;
export const restart: () => void;
export const tokenizer_describe: (a: number, b: number) => void;
export const tokenizer_encode: (a: number, b: number, c: number, d: number, e: number, f: number) => void;
export const tokenizer_entry: (a: number, b: number, c: number) => void;
export const tokenizer_findControls: (a: number, b: number, c: number, d: number) => void;
export const tokenizer_new: (a: number, b: number, c: number) => void;
export const tokenizer_opening: (a: number, b: number) => void;
export const __wbindgen_export: (a: number) => void;
export const __wbindgen_export2: () => number;
export const __wbindgen_externrefs: WebAssembly.Table;
export const __wbindgen_add_to_stack_pointer: (a: number) => number;
export const __wbindgen_export3: (a: number, b: number) => number;
export const __wbindgen_export4: (a: number, b: number, c: number) => void;
export const __wbindgen_export5: (a: number) => void;
export const __wbindgen_start: () => void;
