import { expect } from "vitest";

/** `attempt` must succeed at the limit, and fail one past it with this code and a message that holds each cause. */
export async function expectLimit(
  limit: number,
  attempt: (size: number) => unknown,
  code: string,
  ...causes: string[]
) {
  const tried = async (size: number) => {
    await attempt(size);
  };
  await expect(tried(limit)).resolves.toBeUndefined();
  const error = await tried(limit + 1).catch((error) => error);
  expect(error?.code, error?.message).toBe(code);
  for (const cause of causes.length > 0 ? causes : [`${limit + 1}`, `${limit}`]) expect(error.message).toContain(cause);
}

/** A MessagePack array of values that take one byte each. */
export function repeated(byte: number, count: number): Uint8Array {
  const bytes = Buffer.alloc(5 + count, byte).fill(0xdd, 0, 1);
  bytes.writeUInt32BE(count, 1);
  return bytes;
}
