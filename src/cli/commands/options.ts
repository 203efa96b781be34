// How flags are read, and how a command is started.

import { type Command, InvalidArgumentError, Option } from "commander";
import { oneLine } from "../../contract/escape.ts";
import { LIMITS } from "../../contract/limits.ts";
import { setLimits } from "../../contract/local-limits.ts";
import { type Exit, notify, showProgress } from "../terminal.ts";

export const MODEL_HELP = "a hub name (owner/name[@revision]), a checkpoint folder or a converted file";
export const TRUST_HELP = "a key's text, file or folder; repeatable; replaces stored trust";

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
}

export function percentage(text: string): number {
  const percent = /^(\d+(\.\d{1,4})?)%?$/.test(text) ? Number.parseFloat(text) : 0;
  if (percent > 0 && percent <= 100) return percent;
  throw new InvalidArgumentError("It must be a number from 0.0001 to 100.");
}

/** Only forms that mean the same everywhere. A date alone is its midnight in UTC. */
export function instant(text: string): number {
  const [, date, time] = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/.exec(text) ?? [];
  // Date.parse would take 30 February for a day in March.
  if (date && new Date(date).toJSON()?.startsWith(date) && Date.parse(date + (time ?? "")) >= 0)
    return Date.parse(text);
  throw new InvalidArgumentError(
    "It must be a date such as 2027-01-31, or a time with its zone such as 2027-01-31T12:00Z.",
  );
}

/** It takes effect at once, since limits belong to the process. */
export function localLimit(text: string): void {
  const [, name, value] = /^(\w+)=(\d+)$/.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError("It must be a name and a whole number, such as templateSteps=1000000000.");
  setLimits({ [name]: Number(value) });
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function choice(flags: string, help: string, choices: readonly string[]): Option {
  return new Option(flags, help).choices(choices).default(choices[0]);
}

/** An action that loads its command, and passes it the arguments and every option. */
export function lazily(
  load: () => Promise<(...parameters: never[]) => Promise<Exit>>,
): (this: Command) => Promise<void> {
  return async function (this: Command) {
    const run = await load();
    const options = {
      ...this.optsWithGlobals(),
      onNotice: (message: string) => notify(oneLine(message)),
      onProgress: showProgress,
    };
    process.exitCode = await run(...([...this.processedArgs, options] as never[]));
  };
}

export const positions = wholeNumber(1, LIMITS.positions);

export function days(text: string): number {
  if (/^\d{1,6}(\.\d+)?$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a number of days, such as 30 or 0.5.");
}

/** Part N and part 0 are the same, so parts may be counted from 0 or from 1. */
export function shard(text: string): [index: number, count: number] {
  const [index, count] = /^(\d{1,9})\/(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (count > 0 && index <= count) return [index, count];
  throw new InvalidArgumentError("It must be I/N, with I up to N, such as 2/8.");
}
