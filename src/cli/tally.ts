// Prints an audit's findings as they come, and sums them up.

import { describeStop, HEADINGS, promptRows, type Row, rowsOf, titleOf } from "../audit/verify/describe.ts";
import { coversReceipts, type Finding, outcomeOf } from "../audit/verify/findings.ts";
import { CONFIDENCE, type Sample } from "../audit/verify/sample.ts";
import { oneLine } from "../contract/escape.ts";
import { resultOf } from "../library/results.ts";
import { complain, EXIT, type Exit, notify, print, printJson, table, worstExit } from "./terminal.ts";

const EXITS = { verified: EXIT.done, refuted: EXIT.refuted, undecided: EXIT.undecided };

export class Tally {
  exit: Exit = EXIT.done;
  readonly counts = { verified: 0, refuted: 0, undecided: 0, passedOver: 0 };
  /** Inputs that could not be used. */
  readonly failures: string[] = [];
  readonly #json?: boolean;
  #sample?: Sample;
  #findings = 0;
  #verifiedReceipts = 0;

  constructor(json?: boolean) {
    this.#json = json;
  }

  fail(message: string): void {
    complain(oneLine(message));
    this.failures.push(message);
    this.exit = worstExit(this.exit, EXIT.failed);
  }

  async *show(
    findings: AsyncIterable<Finding>,
    sample: Sample | undefined,
    visit: (finding: Finding) => void,
  ): AsyncGenerator<Finding> {
    this.#sample = sample;
    const bound = sample && {
      size: sample.size,
      population: sample.population,
      confidence: CONFIDENCE,
      mostFailing: sample.mostFailing,
    };
    for await (const finding of findings) {
      this.#count(finding);
      this.#print(finding, bound);
      visit(finding);
      yield finding;
    }
  }

  finish(): void {
    if (this.#findings > 1) notify(this.summary);
    const { bound } = this;
    if (bound) (this.#json ? notify : print)(bound);
  }

  get summary(): string {
    const { verified, refuted, undecided, passedOver } = this.counts;
    return `${verified} verified, ${refuted} refuted, ${undecided} undecided${this.#sample ? `, ${passedOver} not sampled` : ""}.`;
  }

  /** What the sample says of the receipts outside it. */
  get bound(): string | undefined {
    if (!this.#sample?.population) return undefined;
    const { size, population, mostFailing } = this.#sample;
    const drawn = `A random sample of ${size} of ${population} receipts`;
    if (this.#verifiedReceipts < size) return `${drawn} did not all verify, so it gives no bound for the others.`;
    const share = (Math.ceil((10_000 * mostFailing) / population) / 100).toString();
    return `${drawn} verified. With ${100 * CONFIDENCE}% confidence, at most ${mostFailing} (${share}%) of them all would fail a replay.`;
  }

  #count(finding: Finding): void {
    const outcome = outcomeOf(finding);
    const code = finding.refusal?.code ?? "ok";
    this.#findings++;
    if (code === "not-sampled") return void this.counts.passedOver++;
    if (finding.kind === "receipt" && finding.proved) this.#verifiedReceipts++;
    if (!coversReceipts(finding)) this.counts[outcome]++;
    this.exit = worstExit(this.exit, EXITS[outcome]);
  }

  #print(finding: Finding, sample?: object): void {
    const isPassedOver = finding.refusal?.code === "not-sampled";
    if (this.#json && coversReceipts(finding)) notify(describeFinding(finding));
    else if (this.#json) printJson({ ...resultOf(finding), ...(isPassedOver && { sample }) });
    else if (!isPassedOver) print(describeFinding(finding));
  }
}

function describeFinding(finding: Finding): string {
  const proved = finding.kind === "receipt" && finding.proved;
  const said: Row[] = proved
    ? [...promptRows(proved), ["answer", proved.text], ["stop", describeStop(proved.transcript.output)]]
    : [];
  return `${HEADINGS[outcomeOf(finding)]}: ${titleOf(finding)}\n${table([...rowsOf(finding), ...said])}`;
}
