// How much of an audit goes on at once.

/** Gives a function that runs its tasks in the order given, each after the last has ended. */
export function oneAtATime(): <Result>(task: () => Promise<Result>) => Promise<Result> {
  let last: Promise<unknown> = Promise.resolve();
  return (task) => {
    const result = last.then(task);
    last = result.catch(() => {});
    return result;
  };
}

export interface Pending<Result> {
  /** It must not reject. */
  result: Promise<Result>;
  bytes: number;
}

/** Enough short receipts to fill every batch, or to keep many workers busy. */
const MOST_PENDING = 256;
const MOST_BYTES = 2 ** 26;

/** Yields results in order, each as soon as it can, while it takes later items to keep the work going. */
export async function* inOrder<Result>(items: AsyncIterable<Pending<Result>>): AsyncGenerator<Result> {
  const source = items[Symbol.asyncIterator]();
  const pending: Pending<Result>[] = [];
  let bytes = 0;
  let next: Promise<IteratorResult<Pending<Result>>> | undefined;
  let isDrained = false;
  while (!isDrained || pending.length > 0) {
    if (!isDrained && pending.length < MOST_PENDING && bytes < MOST_BYTES) {
      next ??= source.next();
      next.catch(() => {});
    }
    const oldest = pending[0]?.result.then((result) => ({ result }));
    const event = await Promise.race([next, oldest].filter((promise) => promise !== undefined));
    if ("result" in event) {
      bytes -= (pending.shift() as Pending<Result>).bytes;
      yield event.result;
      continue;
    }
    next = undefined;
    if (event.done) isDrained = true;
    else bytes += pending[pending.push(event.value) - 1].bytes;
  }
}
