// Which receipts an audit replays, and what that says of the rest.
import { bytesOf, sha256 } from "../../contract/digest.ts";
import type { Envelope } from "../../evidence/envelope.ts";
import { receiptIdOf } from "../../evidence/statement.ts";
import type { Table } from "./table.ts";

export const CONFIDENCE = 0.95;

/** Gives a test for the receipts that a sample is drawn from. Copies would thin it, and an erased one cannot be replayed. */
export function eligibility(seen: Table): (receipt: Envelope) => boolean {
  return ({ payload, attachment }) => {
    const id = receiptIdOf(payload);
    if (attachment.length === 0 || seen.get(id)) return false;
    seen.set(id, new Uint8Array());
    return true;
  };
}

/** Draws exactly `size` of the receipts as they pass, every such set alike, by Knuth's selection sampling. */
export class Sample {
  readonly population: number;
  readonly size: number;
  readonly #seed: Uint8Array;
  #seen = 0;
  #drawn = 0;

  /** The seed must be the verifier's own, and secret. The size is rounded up. */
  constructor(population: number, percent: number, seed: Uint8Array) {
    this.population = population;
    // In millionths, so that 7% of 100 is 7 and not 7.000000000000001.
    this.size = Math.min(population, Math.max(1, Math.ceil((population * Math.round(percent * 10_000)) / 1e6)));
    this.#seed = seed;
  }

  /** Receipts past the count, from a file that has grown, are all drawn. */
  drawsNext(): boolean {
    const hash = sha256(this.#seed, bytesOf(Float64Array.of(this.#seen)));
    const uniform = hash.subarray(0, 6).reduce((sum, byte) => (sum + byte) / 256, 0);
    const left = this.population - this.#seen++;
    const isDrawn = left <= 0 || uniform * left < this.size - this.#drawn;
    if (isDrawn) this.#drawn++;
    return isDrawn;
  }

  /** The most bad receipts that a sample would miss altogether more often than 1 - CONFIDENCE: a hypergeometric bound. */
  get mostFailing(): number {
    let [bad, missed] = [0, 1];
    for (; bad < this.population - this.size; bad++) {
      missed *= (this.population - this.size - bad) / (this.population - bad);
      if (missed <= 1 - CONFIDENCE) break;
    }
    return bad;
  }
}
