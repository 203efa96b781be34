/** Yields each item with its result, in order, while the work on up to `depth` later items goes on. */
export async function* mapAhead<Item, Result>(
  items: Iterable<Item>,
  depth: number,
  work: (item: Item, index: number) => Promise<Result>,
): AsyncGenerator<[Item, Result]> {
  const started: Promise<[Item, Result]>[] = [];
  let index = 0;
  try {
    for (const item of items) {
      const pending = work(item, index++).then((result): [Item, Result] => [item, result]);
      // A failure is thrown when its turn comes; until then it must not count as unhandled.
      pending.catch(() => {});
      started.push(pending);
      if (started.length > depth) yield await started.splice(0, 1)[0];
    }
    while (started.length > 0) yield await started.splice(0, 1)[0];
  } finally {
    await Promise.allSettled(started);
  }
}
