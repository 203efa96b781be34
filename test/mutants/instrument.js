// Puts a switch on each check of the verifier, so that run.js can turn them off one at a time.
import { relative } from "node:path";

export const FILES =
  /^src\/(audit\/(verify\/(?!describe|pacing|sample|table)\w+|trace\/judge)|evidence\/(envelope|excerpt|signed-map|statement|transcript|trust|verdict))\.ts$/;

/** Each kind of check: how it is found, and what stands in its place. */
const KINDS = [
  [
    /throw (?=new Refuted|new Undecided|damaged|gap|refutedAt|revoked|rewritten)/g,
    (id) => `if (checks.refuses("${id}")) throw `,
  ],
  [
    /(?<=refusal: |if \(fault\) return )new Refuted(?=\()/g,
    (id) => `!checks.refuses("${id}") ? undefined : new Refuted`,
  ],
  [
    /(?<=^ +(?:if \(.*\) |await )?)(check[A-Z]\w+|refuseCritical|refute|matchTranscript)(?=\(.*\);$)/gm,
    (id, name) => `checks.call("${id}", ${name})`,
  ],
  [
    /(?<!const |import \{.*)\b(isIn(?:cluded|Model|Trace)|isConsistent|isSigned)(?=\((?!envelope: ))/g,
    (id, name) => `checks.call("${id}", ${name})`,
  ],
];

export function instrument(source, file) {
  const ids = [];
  const code = KINDS.reduce(
    (text, [pattern, replace], kind) =>
      text.replace(pattern, (found, ...rest) => {
        const line = text.slice(0, rest.at(-2)).split("\n").length;
        ids.push(`${file}:${line}:${kind}`);
        return replace(ids.at(-1), found);
      }),
    source,
  );
  return { code, ids };
}

export const plugin = {
  name: "switches",
  enforce: "pre",
  transform(source, path) {
    const file = relative(process.cwd(), path);
    return FILES.test(file) ? instrument(source, file).code : undefined;
  },
};
