import { closeSync, openSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { tryLock } from "fs-native-extensions";
import { TallystickError } from "../contract/errors.ts";
import { OWNER_ONLY, writingSync } from "./files.ts";

const WAIT_MS = 30_000;
const LONGEST_PAUSE_MS = 20;

/** The kernel holds the lock, so a paused holder keeps it and a dead one loses it. It excludes this process too. */
export async function withLock<Result>(
  path: string,
  action: () => Result | Promise<Result>,
  waitMs = WAIT_MS,
): Promise<Result> {
  const descriptor = writingSync(path, () => openSync(path, "a+", OWNER_ONLY));
  try {
    const dueMs = performance.now() + waitMs;
    for (
      let pauseMs = 1;
      !writingSync(path, () => take(descriptor));
      pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)
    ) {
      if (performance.now() > dueMs) {
        throw new TallystickError(
          "storage",
          `another process has held ${path} for over ${waitMs / 1000} s; it may be paused`,
        );
      }
      await setTimeout(pauseMs * Math.random());
    }
    return await action();
  } finally {
    closeSync(descriptor);
  }
}

function take(descriptor: number): boolean {
  try {
    return tryLock(descriptor);
  } catch (error) {
    // That is how Windows says that another holds it.
    if ((error as NodeJS.ErrnoException).code === "EBUSY") return false;
    throw error;
  }
}
