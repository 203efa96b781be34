export function remember<Key, Item>(items: Map<Key, Item>, key: Key, create: () => Item): Item {
  if (!items.has(key)) items.set(key, create());
  return items.get(key) as Item;
}
