import { TallystickError } from "../contract/errors.ts";
import { BACKEND_NAMES, startBackend } from "../host/backends.ts";
import { defaultHome } from "../host/home.ts";
import type { CommonOptions } from "./common.ts";
import { EXIT, type Exit, notify, print, printJson, table } from "./terminal.ts";

interface Health {
  name: string;
  available: boolean;
  /** What it runs on, or why it does not. */
  detail: string;
  selfTest: "passed" | "failed" | "not-run";
}

export async function doctor(options: CommonOptions): Promise<Exit> {
  const backends: Health[] = [];
  for (const name of BACKEND_NAMES) backends.push(await examine(name, options));
  const home = defaultHome();
  if (options.json) printJson({ backends, home });
  else print(table([...backends.map(describe), ["home", home]]));
  const isSound = ({ name, available, selfTest }: Health): boolean =>
    name === options.backend ? available : selfTest !== "failed";
  return backends.every(isSound) && backends.some(({ available }) => available) ? EXIT.done : EXIT.failed;
}

async function examine(name: (typeof BACKEND_NAMES)[number], { threads }: CommonOptions): Promise<Health> {
  try {
    const { detail } = await startBackend(name, { arithmetic: "direct", threads }, notify);
    await startBackend(name, { arithmetic: "ring", threads }, notify);
    return { name, available: true, detail, selfTest: "passed" };
  } catch (error) {
    if (!(error instanceof TallystickError)) throw error;
    const selfTest = error.code === "backend-fault" ? "failed" : "not-run";
    return { name, available: false, detail: error.message, selfTest };
  }
}

function describe({ name, available, detail }: Health): [string, string] {
  return [name, available ? `works (${detail}), and passed its self-test in both arithmetics` : `off: ${detail}`];
}
