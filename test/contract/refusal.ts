import { expect } from "vitest";
import { type ErrorCode, TallystickError } from "../../src/contract/errors.ts";

/** Expects a TallystickError with this code, whose message holds `cause`. */
export function expectRefusal(action: () => unknown, code: ErrorCode, cause: string): void {
  expect(action).toThrow(TallystickError);
  expect(action).toThrow(expect.objectContaining({ code, message: expect.stringContaining(cause) }));
}

export function fromHex(hex: string): Uint8Array {
  return Uint8Array.from(Buffer.from(hex.replaceAll(" ", ""), "hex"));
}
