import { closeSync, openSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { TallystickError } from "../contract/errors.ts";
import { LOCAL_LIMITS } from "../contract/local-limits.ts";
import { OWNER_ONLY, writingSync } from "./files.ts";

const LONGEST_PAUSE_MS = 20;

/** The kernel holds the lock, so a paused holder keeps it and a dead one loses it. It excludes this process too. */
export async function withLock<Result>(path: string, action: () => Result | Promise<Result>): Promise<Result> {
  const { tryLock } = await loadLocks(path);
  const descriptor = writingSync(path, () => openSync(path, "a+", OWNER_ONLY));
  try {
    const waitMs = LOCAL_LIMITS.lockWaitMs;
    const dueMs = performance.now() + waitMs;
    for (
      let pauseMs = 1;
      !writingSync(path, () => take(tryLock, descriptor));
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

/** Loaded late, so that what takes no lock works where the package has no build. */
function loadLocks(path: string): Promise<typeof import("fs-native-extensions")> {
  return import("fs-native-extensions").catch((cause) => {
    const fault = "fs-native-extensions does not load; it has no build for musl, as on Alpine, or for BSD";
    const remedy = "signing needs Linux with glibc, macOS or Windows, but verifying works here";
    throw new TallystickError("storage", `cannot lock ${path}: ${fault}; ${remedy}`, { cause });
  });
}

function take(tryLock: (descriptor: number) => boolean, descriptor: number): boolean {
  try {
    return tryLock(descriptor);
  } catch (error) {
    // That is how Windows says that another holds it.
    if ((error as NodeJS.ErrnoException).code === "EBUSY") return false;
    throw error;
  }
}
