import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import envPaths from "env-paths";
import { writing } from "./files.ts";

/** The folder that holds keys, converted models and the ledger. */
export function defaultHome(): string {
  return resolve(process.env.TALLYSTICK_HOME || envPaths("tallystick", { suffix: "" }).data);
}

/** Creates a folder in the home, closed to other users: keys and transcripts are private. */
export async function privateFolder(home: string, name: string): Promise<string> {
  const folder = join(home, name);
  await writing(folder, mkdir(folder, { recursive: true, mode: 0o700 }));
  return folder;
}
