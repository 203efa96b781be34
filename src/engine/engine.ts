import type { Program } from "../contract/program.ts";
import type { Machine } from "./backend.ts";
import { Forward, type Logits, USUAL_BATCH } from "./forward.ts";
import { PagePool, PageTable, type Row } from "./pages.ts";
import { type Prefix, PrefixCache } from "./prefixes.ts";
import type { Seal } from "./seal.ts";
import { Budget, Pace } from "./speculation/budget.ts";

/** A sequence to compute. Generation, replay and scoring differ only in how many of its tokens are known. */
export interface Job {
  /** `take` may append to these. The job ends when all have been computed. */
  readonly tokens: number[];
  /** The first position whose logits are wanted. */
  readonly firstLogits: number;
  /** Gets the wanted logits in order of position, each only for the call. False ends the job. */
  take(logits: Logits, position: number): boolean | Promise<boolean>;
  /** Offers tokens that may follow the known ones. `take` gets a guess's logits only once it has appended that token. */
  guess?(budget: Budget): void | Promise<void>;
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

/** However wide the vocabulary, a step may have this many rows of logits, or it would wait on memory. */
const LEAST_WANTED = 24;

/** Guesses only fill a step up to this many rows. Past that, a row costs as much as a step of its own saves. */
const SPECULATIVE_ROWS = 16;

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

type SequenceRow = Row & { sequence: Sequence; isGuess?: boolean };

/** The positions that are still to be computed, as far as they are known. */
function left({ job, computed, ended }: Sequence): number {
  return ended || job.signal?.aborted ? 0 : job.tokens.length - computed;
}

async function give({ sequence, position }: SequenceRow, logits: Logits): Promise<void> {
  try {
    sequence.ended = !(await sequence.job.take(logits, position));
  } catch (error) {
    sequence.ended = true;
    sequence.failure = { error };
  }
}

/** Runs jobs together, a batch of rows at a step. */
export class Engine {
  readonly #machine: Machine;
  readonly #seal: Seal;
  readonly #pools: PagePool[];
  readonly #prefixes: PrefixCache;
  readonly #mostRows: number;
  readonly #mostWanted: number;
  readonly #forward: Forward;
  readonly #pace = new Pace();
  readonly #sequences = new Set<Sequence>();
  #running = false;

  constructor(program: Program, machine: Machine, seal: Seal, batch = USUAL_BATCH, prefixBytes?: number) {
    this.#machine = machine;
    this.#seal = seal;
    this.#pools = program.poolWindows.map((window) => new PagePool(window));
    this.#prefixes = new PrefixCache(program, this.#pools, prefixBytes);
    this.#forward = new Forward(program, machine);
    this.#mostRows = batch.rows;
    this.#mostWanted = LEAST_WANTED * Math.max(1, Math.floor(batch.logits / this.#forward.vocabulary / LEAST_WANTED));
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
    const isDecoding = others.length === 0;
    if (isDecoding) wanted.push(...(await this.#guess(wanted)));
    const startedMs = performance.now();
    const computed = await this.#forward.pass(wanted, others);
    if (isDecoding && wanted.length > 0 && wanted.length <= SPECULATIVE_ROWS)
      this.#pace.record(wanted.length, performance.now() - startedMs);
    for (const [index, row] of wanted.entries()) {
      if (!row.sequence.ended && (!row.isGuess || this.#accepts(row))) await give(row, computed[index]);
    }
    return [...wanted, ...others];
  }

  /** The rows that may follow these, which are all that the step has. */
  async #guess(known: SequenceRow[]): Promise<SequenceRow[]> {
    const room = Math.min(SPECULATIVE_ROWS, this.#mostRows) - known.length;
    const guessed: SequenceRow[] = [];
    for (const { sequence, position, tables } of known) {
      if (!sequence.job.guess || position + 1 < sequence.job.tokens.length || guessed.length >= room) continue;
      const budget = new Budget(room - guessed.length, this.#pace);
      await sequence.job.guess(budget);
      // The pages behind a window stay as they are, since earlier rows of this step may still need them.
      for (const table of tables) table.cover(0, position + 1 + budget.guesses.length);
      guessed.push(
        ...budget.guesses.map((token, index) => ({
          token,
          position: position + 1 + index,
          tables,
          sequence,
          isGuess: true,
        })),
      );
    }
    return guessed;
  }

  /** Whether a guess, and all before it, have turned out right. What a wrong one stored is overwritten before it is read. */
  #accepts({ sequence, position, token }: SequenceRow): boolean {
    if (left(sequence) === 0 || sequence.computed !== position || sequence.job.tokens[position] !== token) return false;
    sequence.computed++;
    if (sequence.prefix) this.#prefixes.keep(sequence.prefix, position, sequence.computed);
    return true;
  }

  /** Jobs with the least left to do go first, so that a long prompt never holds up another's next token. */
  #chooseRows(): { wanted: SequenceRow[]; others: SequenceRow[] } {
    const wanted: SequenceRow[] = [];
    const others: SequenceRow[] = [];
    const hasRoom = (): boolean => wanted.length + others.length < this.#mostRows && wanted.length < this.#mostWanted;
    for (const sequence of [...this.#sequences].sort((a, b) => left(a) - left(b))) {
      if (left(sequence) === 0 || !hasRoom()) continue;
      // Of equals, it now comes last, so all take turns when a step has no room for all.
      this.#sequences.delete(sequence);
      this.#sequences.add(sequence);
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
