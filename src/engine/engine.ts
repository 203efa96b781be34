import { pieceDigestBytes, pieceDigests, positionDigest } from "../contract/digest.ts";
import type { Program } from "../contract/program.ts";
import type { BatchLimits, Machine } from "./backend.ts";
import { batchOf, PagePool, PageTable, type Row } from "./pages.ts";
import { type Prefix, PrefixCache } from "./prefixes.ts";
import type { Seal } from "./seal.ts";

/** A sequence to compute. Generation, replay and scoring differ only in how many of its tokens are known. */
export interface Job {
  /** `take` may append to these. The job ends when all have been computed. */
  readonly tokens: number[];
  /** The first position whose logits are wanted. */
  readonly firstLogits: number;
  /** Gets the wanted logits in order of position, and during the call a way to their digest. False ends the job. */
  take(logits: Int32Array, position: number, digest: () => Uint8Array): boolean | Promise<boolean>;
  /** Jobs of one scope share the work of a common beginning. A job without one shares nothing. */
  readonly scope?: string;
  /** Ends the job within one step. */
  readonly signal?: AbortSignal;
}

export interface JobCost {
  /** Its share, by rows, of the steps that it took part in. */
  computeMs: number;
  /** The positions that another job had already computed. */
  reused: number;
}

const USUAL_BATCH: BatchLimits = {
  /** A multiple of every kernel's tile, and enough to hide the reading of the weights. */
  rows: 240,
  /** A step's logits are held three times over, so they limit its rows when the vocabulary is large. */
  logits: 2 ** 22,
};

interface Sequence {
  job: Job;
  tables: PageTable[];
  prefix?: Prefix;
  computed: number;
  cost: JobCost;
  ended: boolean;
  /** What the job's own `take` threw. It spoils no other job. */
  failure?: { error: unknown };
  resolve(cost: JobCost): void;
  reject(error: unknown): void;
}

type SequenceRow = Row & { sequence: Sequence };

/** The positions that are still to be computed, as far as they are known. */
function left({ job, computed, ended }: Sequence): number {
  return ended || job.signal?.aborted ? 0 : job.tokens.length - computed;
}

/** Runs jobs together, a batch of rows at a step. */
export class Engine {
  readonly #program: Program;
  readonly #machine: Machine;
  readonly #seal: Seal;
  readonly #pools: PagePool[];
  readonly #prefixes: PrefixCache;
  readonly #batch: BatchLimits;
  readonly #vocabulary: number;
  readonly #logitsSlot: number;
  /** Instructions from here on leave nothing in a cache, so only rows whose logits are wanted need them. */
  readonly #tail: number;
  readonly #sequences = new Set<Sequence>();
  #running = false;

  constructor(program: Program, machine: Machine, seal: Seal, batch = USUAL_BATCH, prefixBytes?: number) {
    const { instructions, slotWidths, poolWindows } = program;
    this.#program = program;
    this.#machine = machine;
    this.#seal = seal;
    this.#pools = poolWindows.map((window) => new PagePool(window));
    this.#prefixes = new PrefixCache(program, this.#pools, prefixBytes);
    this.#batch = batch;
    this.#logitsSlot = instructions[instructions.length - 1].output;
    this.#vocabulary = slotWidths[this.#logitsSlot];
    this.#tail = instructions.findLastIndex(({ op }) => op === "store") + 1;
  }

  get pagesInUse(): number {
    return this.#pools.reduce((sum, pool) => sum + pool.inUse, 0);
  }

  /** Resolves once the job has ended and the seal has held over all its steps. Until then its logits are unchecked. */
  run(job: Job): Promise<JobCost> {
    return new Promise((resolve, reject) => {
      const tables = this.#pools.map((pool) => new PageTable(pool));
      const prefix = job.scope === undefined ? undefined : { scope: job.scope, tokens: job.tokens, tables, keys: [] };
      const cost = { computeMs: 0, reused: 0 };
      this.#sequences.add({ job, tables, prefix, cost, computed: 0, ended: false, resolve, reject });
      if (!this.#running) void this.#work();
    });
  }

  async #work(): Promise<void> {
    this.#running = true;
    while (this.#sequences.size > 0) {
      try {
        const startedMs = performance.now();
        const rows = await this.#step();
        const ended = this.#checkEnded();
        const rowMs = (performance.now() - startedMs) / rows.length;
        for (const { sequence } of rows) sequence.cost.computeMs += rowMs;
        for (const sequence of ended) this.#settle(sequence, sequence.failure);
      } catch (error) {
        // The fault may lie in any step since the last check, so no job in flight and none of their pages survive.
        for (const sequence of this.#sequences) this.#settle(sequence, { error });
        this.#prefixes.clear();
      }
    }
    this.#running = false;
  }

  /** The jobs that have ended, once the seal has held. */
  #checkEnded(): Sequence[] {
    const ended = [...this.#sequences].filter((sequence) => left(sequence) === 0);
    if (ended.length > 0) this.#seal.check(this.#machine.takeSealSums());
    return ended;
  }

  #settle(sequence: Sequence, failure?: { error: unknown }): void {
    this.#sequences.delete(sequence);
    for (const table of sequence.tables) table.release();
    if (sequence.prefix) this.#prefixes.retire(sequence.prefix);
    if (failure) sequence.reject(failure.error);
    else sequence.resolve(sequence.cost);
  }

  /** Gives the rows that it computed. */
  async #step(): Promise<SequenceRow[]> {
    const { wanted, others } = this.#chooseRows();
    const rows = [...wanted, ...others];
    if (rows.length > 0) await this.#machine.run(0, this.#tail, batchOf(rows));
    if (wanted.length > 0) await this.#giveLogits(wanted);
    return rows;
  }

  async #giveLogits(wanted: SequenceRow[]): Promise<void> {
    await this.#machine.run(this.#tail, this.#program.instructions.length, batchOf(wanted));
    const { digits } = this.#machine.read(this.#logitsSlot, wanted.length);
    const pieceBytes = pieceDigestBytes(this.#vocabulary);
    let pieces: Uint8Array | undefined;
    for (const [index, { sequence, position }] of wanted.entries()) {
      if (sequence.ended) continue;
      const logits = digits.subarray(index * this.#vocabulary, (index + 1) * this.#vocabulary);
      const digest = (): Uint8Array => {
        pieces ??= this.#machine.digestPieces?.(this.#logitsSlot, wanted.length);
        return positionDigest(pieces?.subarray(index * pieceBytes, (index + 1) * pieceBytes) ?? pieceDigests(logits));
      };
      try {
        sequence.ended = !(await sequence.job.take(logits, position, digest));
      } catch (error) {
        sequence.ended = true;
        sequence.failure = { error };
      }
    }
  }

  /** Jobs with the least left to do go first, so that a long prompt never holds up another's next token. */
  #chooseRows(): { wanted: SequenceRow[]; others: SequenceRow[] } {
    const mostWanted = this.#batch.logits / this.#vocabulary;
    const wanted: SequenceRow[] = [];
    const others: SequenceRow[] = [];
    const hasRoom = (): boolean => wanted.length + others.length < this.#batch.rows && wanted.length < mostWanted;
    for (const sequence of [...this.#sequences].sort((a, b) => left(a) - left(b))) {
      if (left(sequence) === 0 || !hasRoom()) continue;
      const { job, tables, prefix, computed } = sequence;
      const start = prefix ? this.#prefixes.lend(prefix, computed, job.firstLogits) : computed;
      sequence.cost.reused += start - computed;
      sequence.computed = start;
      while (left(sequence) > 0 && hasRoom()) {
        const position = sequence.computed++;
        (position < job.firstLogits ? others : wanted).push({
          token: job.tokens[position],
          position,
          tables,
          sequence,
        });
      }
      for (const table of tables) table.cover(start, sequence.computed);
      if (prefix) this.#prefixes.keep(prefix, start, sequence.computed);
    }
    return { wanted, others };
  }
}
