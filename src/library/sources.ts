// Reads the paths that `verify` is given. One that cannot be used does not stop the others.
import type { Source } from "../audit/verify/audit.ts";
import type { Held } from "../audit/verify/checkpoints.ts";
import { TallystickError } from "../contract/errors.ts";
import { findEvidence, NotEvidence } from "../evidence/containers.ts";
import { type Envelope, KIND } from "../evidence/envelope.ts";
import { isRefusal } from "../evidence/refusal.ts";
import { readCheckpoint } from "../host/checkpoint.ts";
import { findInputs, type Input } from "../host/inputs.ts";
import type { Setup } from "./setup.ts";

export class Sources {
  /** For each argument, what it stands for. */
  readonly #inputs: [argument: string, inputs: Input[]][];
  readonly #fail: (message: string) => void;
  readonly #notify: Setup["notify"];
  #hasFailed = false;

  static async find(
    given: (string | Uint8Array)[],
    { home, notify }: Setup,
    fail: (message: string) => void,
  ): Promise<Sources> {
    const inputs: [string, Input[]][] = [];
    for (const each of given)
      inputs.push([typeof each === "string" ? each : "the bytes", await findInputs(each, home)]);
    return new Sources(inputs, fail, notify);
  }

  private constructor(inputs: [string, Input[]][], fail: (message: string) => void, notify: Setup["notify"]) {
    this.#inputs = inputs;
    this.#fail = (message) => {
      this.#hasFailed = true;
      fail(message);
    };
    this.#notify = notify;
  }

  pathsOf(...kinds: Input["kind"][]): string[] {
    return this.#all.filter(({ kind }) => kinds.includes(kind)).map(({ path }) => path);
  }

  /** Those that flags name, and then those that lay among the paths. */
  async checkpoints(named: Record<"demanded" | "audited", string[] | undefined>): Promise<Held[]> {
    const held: Held[] = [];
    for (const standing of ["demanded", "audited"] as const) {
      for (const path of named[standing] ?? []) held.push({ ...(await readCheckpoint(path)), path, standing });
    }
    for (const path of this.pathsOf("checkpoint")) {
      await readCheckpoint(path).then(
        (saved) => held.push({ ...saved, path, standing: "found" }),
        (error) => this.#fail(error.message),
      );
    }
    return held;
  }

  /** Undefined if an input cannot be read twice. What is wrong with an input is reported when it is read for good. */
  async countReceipts(visit: (receipt: Envelope) => void): Promise<number | undefined> {
    const inputs = this.#all.filter((input) => input.kind === "data");
    if (inputs.some(({ isPipe }) => isPipe)) return undefined;
    let count = 0;
    for (const input of inputs) {
      try {
        for await (const item of findEvidence(input.read(), input.path)) {
          if (isRefusal(item) || item.envelope.kind !== KIND.receipt) continue;
          visit(item.envelope);
          count++;
        }
      } catch (error) {
        if (!(error instanceof TallystickError)) throw error;
      }
    }
    return count;
  }

  /** A source must be read to its end before the next is taken. */
  *read(): Generator<Source> {
    for (const [argument, inputs] of this.#inputs) {
      let skipped = 0;
      const skip = (message: string): void => {
        this.#notify(`Skipped: ${message}`);
        skipped++;
      };
      for (const input of inputs) {
        if (input.kind === "skipped") skip(`${input.path}: ${input.reason}`);
        if (input.kind === "unusable") this.#fail(input.message);
        if (input.kind === "data") yield { path: input.path, items: this.#items(input, skip) };
      }
      if (skipped === inputs.length) this.#fail(`there is no receipt in ${argument}`);
    }
  }

  /** For an audit that found nothing to check, unless it has been said why. */
  failEmpty(): void {
    if (!this.#hasFailed) this.#fail(`there is no receipt in ${this.#inputs.map(([argument]) => argument).join(", ")}`);
  }

  get #all(): Input[] {
    return this.#inputs.flatMap(([, inputs]) => inputs);
  }

  async *#items(input: Extract<Input, { kind: "data" }>, skip: (message: string) => void): Source["items"] {
    const { path, mayBeStray } = input;
    const counts = { traces: 0, others: 0 };
    try {
      for await (const item of findEvidence(input.read(), path)) {
        const kind = isRefusal(item) ? undefined : item.envelope.kind;
        if (kind !== KIND.succession) counts[kind === KIND.trace ? "traces" : "others"]++;
        yield item;
      }
      if (counts.traces === 0) return;
      const message = `${path} holds a trace, which "tallystick cross-check" compares with another machine`;
      if (counts.others > 0) this.#notify(`Skipped: ${message}`);
      else (mayBeStray ? skip : this.#fail)(message);
    } catch (error) {
      if (!(error instanceof TallystickError)) throw error;
      if (error instanceof NotEvidence && mayBeStray) skip(`${path} is not a receipt`);
      else this.#fail(error.message);
    }
  }
}
