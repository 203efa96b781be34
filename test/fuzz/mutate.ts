// Small changes to valid samples. An edit is only numbers, so one fits any sample and a failure shrinks.
import fc from "fast-check";

const number = fc.noBias(fc.nat());
const edit = fc.record({ kind: number, place: number, other: number, choice: number });
type Edit = Record<"kind" | "place" | "other" | "choice", number>;

/** Mostly one, since a second seldom gets past the check that the first fails. */
export const edits = fc.oneof(fc.tuple(edit), fc.tuple(edit), fc.array(edit, { minLength: 2, maxLength: 3 }));

const pick = <Item>(items: Item[], choice: number): Item => items[choice % items.length];

const WORDS = [0, 1, 0x7f, 0xff, 0x4000, 0x4001, 0xffff, 2 ** 28, 2 ** 30, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];
const SNIPPETS = [
  ...`"'\\{}[],:=-+_/.0 9e\t\n\r\0\v\f\u00a0\u2028\uFEFF…é`,
  ...["\r\n", "\n\n", "\\u0000", "\\ud800", "//", "/**/", "null", "1e999", "9999999999999999", "}\n{"],
].map((text) => Buffer.from(text));
/** MessagePack's long headers, floats and extensions. */
const HEADERS = "ddffffffff dfffffffff c6ffffffff dbffffffff c1 ca00000000 d6ff00000000 d47240 d67000000001 c70178"
  .split(" ")
  .map((hex) => Buffer.from(hex, "hex"));

function editBytes(bytes: Buffer, { kind, place, other, choice }: Edit): Buffer {
  // Headers and trailers are short, and hold the lengths.
  const near = place % Math.min(48, bytes.length + 1);
  const at = pick([near, bytes.length - near, ...Array(4).fill(place % (bytes.length + 1))], other >> 8);
  const splice = (removed: number, added: ArrayLike<number> = []) =>
    Buffer.concat([bytes.subarray(0, at), Uint8Array.from(added), bytes.subarray(at + removed)]);
  const run = 1 + (choice % pick([1, 4, 64], other));
  const changes = [
    () => splice(1, [bytes[at] ^ (1 << (choice % 8))]),
    () => splice(1, [choice % 256]),
    () => splice(4, new Uint8Array(Uint32Array.of(pick(WORDS, choice)).buffer)),
    () => splice(run),
    () => splice(0, bytes.subarray(other % (bytes.length + 1)).subarray(0, run)),
    () => splice(other % 2, pick(SNIPPETS, choice)),
    () => splice(other % 2, pick([...SNIPPETS, ...HEADERS], choice)),
    () => bytes.subarray(0, at),
  ];
  return pick(changes, kind)();
}

export function mutateBytes(bytes: Uint8Array | string, list: Edit[]): Buffer {
  return list.reduce(editBytes, Buffer.from(bytes));
}

const EDGES = [5, 6, 10, 16, 17, 20, 31, 32].flatMap((bits) => [2 ** bits - 1, 2 ** bits, 2 ** bits + 1]);
const INTEGERS = [0, 1, 2, 3, -1, -1024, -1025, -(2 ** 31), 2 ** 53 - 1, ...EDGES];
/** Those that every JavaScript object seems to have. */
const INHERITED = ["__proto__", "constructor", "prototype", "toString", "valueOf", "length"];

export interface Dialect {
  numbers: number[];
  others: unknown[];
}

const COMMON = [null, true, false, 0, "", "x", " ", [], [[]], [null], {}, ...INHERITED];
export const PACKED: Dialect = { numbers: INTEGERS, others: [...COMMON, new Uint8Array(), new Uint8Array(32)] };
export const JSON_TEXT: Dialect = {
  numbers: [...INTEGERS, 0.5, -0.5, 1e-9, 1e-30, 5e-324, 1 + 2 ** -52, 1e18, 1e308],
  others: [...COMMON, "é\0\u2028", "<|end|>", { toString: 1 }],
};

interface Node {
  parent: object;
  key: string;
}

/** By their paths without indices, so that a long list is no likelier to be changed than one field. */
function nodesOf(parent: object, path = "", found = new Map<string, Node[]>()): Map<string, Node[]> {
  for (const [key, item] of Object.entries(parent)) {
    const own = `${path}/${key.replace(/\d+/g, "")}`;
    found.set(own, found.get(own) ?? []);
    found.get(own).push({ parent, key });
    if (isContainer(item)) nodesOf(item, own, found);
  }
  return found;
}

const isContainer = (value) => typeof value === "object" && value !== null && !(value instanceof Uint8Array);

function put(parent: object, key: string, value: unknown): void {
  Object.defineProperty(parent, key, { value: copy(value), enumerable: true, writable: true, configurable: true });
}

function copy(value) {
  if (!isContainer(value)) return value;
  if (Array.isArray(value)) return value.map(copy);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copy(item)]));
}

/** Another value of the same type, which a schema may well accept. */
function nudged(value, edit: Edit, { numbers, others }: Dialect): unknown {
  const { other, choice } = edit;
  if (value instanceof Uint8Array) return editBytes(Buffer.from(value), { ...edit, kind: choice >> 8 });
  if (typeof value === "boolean") return !value;
  if (typeof value === "string") return pick([`${value}x`, value.slice(1), value.repeat(2), "x".repeat(1025)], choice);
  if (Array.isArray(value)) return pick([[], value.slice(1), value.toReversed(), [...value, ...value]], choice);
  if (typeof value !== "number")
    return value ? { ...value, [pick([...INHERITED, "more"], choice)]: 1 } : pick(others, choice);
  const near = pick([value + 1, value - 1, 2 * value, Math.floor(value / 2)], choice);
  return other % 2 && Math.abs(near) < 2 ** 53 ? near : pick(numbers, choice);
}

/** A copy of a decoded value, with fields changed, dropped, added, or taken from their like elsewhere in it. */
export function mutateTree(value, list: Edit[], dialect = PACKED) {
  const root = [copy(value)];
  for (const edit of list) {
    const like = pick([...nodesOf(root).values()], edit.place);
    const [{ parent, key }, peer] = [pick(like, edit.other >> 4), pick(like, edit.choice)];
    const nudge = () => put(parent, key, nudged(parent[key], edit, dialect));
    const changes = [
      nudge,
      nudge,
      nudge,
      () => put(parent, key, pick(dialect.others, edit.choice)),
      like.length > 1 ? () => put(parent, key, peer.parent[peer.key]) : nudge,
      () => (Array.isArray(parent) ? parent.splice(Number(key), 1) : delete parent[key]),
    ];
    (parent === root ? nudge : pick(changes, edit.kind))();
  }
  return root[0];
}

/** Half of the time its text is changed, and otherwise its value. */
export function mutateJson(text: string | Buffer, list: Edit[]): Buffer {
  if ((list[0].kind >> 8) % 2) return mutateBytes(text, list);
  return Buffer.from(JSON.stringify(mutateTree(JSON.parse(`${text}`), list, JSON_TEXT)));
}
