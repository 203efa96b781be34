// All that the commands print. Results go to standard output, and everything else to standard error.

import { createRequire } from "node:module";
import type { SingleBar } from "cli-progress";
import { escapeText } from "../contract/escape.ts";

export const EXIT = { done: 0, refuted: 1, failed: 2, undecided: 3 } as const;
export type Exit = (typeof EXIT)[keyof typeof EXIT];

/** Over several items. */
export function worstExit(first: Exit, second: Exit): Exit {
  return [EXIT.refuted, EXIT.failed, EXIT.undecided].find((exit) => exit === first || exit === second) ?? EXIT.done;
}

export function print(text: string): void {
  if (process.stdout.isTTY) endProgress();
  process.stdout.write(`${escapeText(text)}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

export function notify(message: string): void {
  endProgress();
  process.stderr.write(`${escapeText(message)}\n`);
}

export function complain(message: string): void {
  notify(`tallystick: ${message}`);
}

/** A label and a value on each line, lined up. A value's further lines are indented, so none can pose as a label. */
export function table(rows: [label: string, value: string][]): string {
  const width = Math.max(...rows.map(([label]) => label.length)) + 2;
  const line = ([label, value]: [string, string]): string =>
    `  ${label.padEnd(width)}${value.replaceAll("\n", `\n${" ".repeat(width)}| `)}`;
  return rows.map(line).join("\n");
}

/** A task that ends sooner shows nothing. */
const QUIET_MS = 300;
const LINE_EVERY_MS = 5000;

let running: { task: string; dueMs: number; bar?: SingleBar } | undefined;

/** A bar on a terminal, and a line now and then elsewhere. */
export function showProgress(task: string, done: number, total: number): void {
  if (running?.task !== task) endProgress();
  running ??= { task, dueMs: performance.now() + QUIET_MS };
  if (done < total && !running.bar && performance.now() >= running.dueMs) {
    running.dueMs = performance.now() + LINE_EVERY_MS;
    if (process.stderr.isTTY) running.bar = startBar(task, total);
    else process.stderr.write(`${escapeText(task)}: ${Math.floor((100 * done) / total)}%\n`);
  }
  running.bar?.update(done);
  if (done === total) endProgress();
}

function startBar(task: string, total: number): SingleBar {
  const { SingleBar, Presets }: typeof import("cli-progress") = createRequire(import.meta.url)("cli-progress");
  const format = `${escapeText(task)} {bar} {percentage}%`;
  const bar = new SingleBar({ format, barsize: 24, linewrap: true }, Presets.shades_classic);
  bar.start(total, 0);
  return bar;
}

export function endProgress(): void {
  running?.bar?.stop();
  running = undefined;
}
