// What `import { ... } from "tallystick"` gives. docs/library.md is its manual.
export type { Logprob } from "../audit/response.ts";
export { type ErrorCode, TallystickError } from "../contract/errors.ts";
export { type LocalLimit, setLimits } from "../contract/local-limits.ts";
export { Undecided } from "../evidence/refusal.ts";
export type { Evidence, VerifyOptions } from "./audit.ts";
export { type Comparison, type CrossCheckOptions, crossCheck } from "./cross-check.ts";
export { type Model, type ModelOptions, openModel, type RunOptions, type Turn } from "./model.ts";
export type { Message, Request } from "./request.ts";
export type { Result } from "./results.ts";
export type { Options } from "./setup.ts";
export { verify, verifyEach } from "./verify.ts";
