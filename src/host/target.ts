import { constants } from "node:fs";
import { access } from "node:fs/promises";
import { dirname, join, resolve, sep } from "node:path";
import { TallystickError } from "../contract/errors.ts";
import { followLinks, identityOf, reasonOf, statOf } from "./files.ts";
import { defaultHome } from "./home.ts";

/** The folders of the home whose files cannot be made again. */
const PRECIOUS = ["keys", "ledger", "trusted"];

/** Refuses, before any work is done, a path that cannot or must not be written. */
export async function checkTarget(path: string, inputs: string[]): Promise<void> {
  const refuse = (fault: string): never => {
    throw new TallystickError("bad-input", `cannot write ${path}: ${fault}`);
  };
  const checkWritable = (place: string): Promise<void> =>
    access(place, constants.W_OK).catch((error) => refuse(`${place} is not writable (${reasonOf(error)})`));

  if (path === "") throw new TallystickError("bad-input", "the path to write is empty");
  const target = await statOf(path);
  if (target?.isDirectory() || path.endsWith("/") || path.endsWith(sep)) refuse("it is a folder");
  if (target) {
    const identity = await identityOf(path);
    for (const input of inputs) if ((await identityOf(input)) === identity) refuse(`it is the input ${input}`);
    await checkWritable(path);
    if (!target.isFile()) return;
  }
  const folder = dirname(await followLinks(path));
  if (!(await statOf(folder))?.isDirectory()) refuse(`there is no folder ${folder}`);
  const real = resolve(await followLinks(folder)) + sep;
  for (const name of PRECIOUS) {
    if (real.startsWith((await followLinks(join(defaultHome(), name))) + sep))
      refuse(`it lies in the home's folder "${name}"`);
  }
  await checkWritable(folder);
}
