// An audit as one HTML page, to hand in. It loads nothing, runs nothing and shows no conversation.
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { NOT_PROVED, type Row, rowsOf, titleOf } from "../audit/verify/describe.ts";
import { type Finding, outcomeOf } from "../audit/verify/findings.ts";
import { escapeText } from "../contract/escape.ts";
import { startsAsBase64 } from "../evidence/containers.ts";
import { formatKey } from "../evidence/keys.ts";
import { formatRevocation } from "../evidence/policy.ts";
import type { Trust } from "../evidence/trust.ts";
import { VERSION } from "../library/version.ts";
import type { Tally } from "./tally.ts";
import { EXIT } from "./terminal.ts";

/** In each list. The counts cover everything. */
const MOST_LISTED = 5000;

const RESULTS = {
  [EXIT.done]: ["verified", "Verified", "Everything that was checked holds."],
  [EXIT.refuted]: ["refuted", "Refuted", "Some of the evidence is shown to be wrong."],
  [EXIT.failed]: ["undecided", "Incomplete", "Some of the input could not be read. Nothing that was read is refuted."],
  [EXIT.undecided]: ["undecided", "Undecided", "Nothing is refuted, but some of the evidence could not be checked."],
};

const STYLE = `
:root { color-scheme: light dark; --line: #8884; --verified: #1a7f37; --refuted: #cf222e; --undecided: #9a6700 }
@media (prefers-color-scheme: dark) { :root { --verified: #56d364; --refuted: #ff7b72; --undecided: #e3b341 } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid var(--line) }
h3 { font-size: 1rem; margin: 0 }
section { border-left: .3rem solid var(--tone); padding: .1rem 1rem; margin: 1rem 0; break-inside: avoid }
section b { color: var(--tone) }
.result b { font-size: 1.5rem; display: block }
.verified { --tone: var(--verified) } .refuted { --tone: var(--refuted) } .undecided { --tone: var(--undecided) }
dl { display: grid; grid-template-columns: 10rem 1fr; gap: .1rem 1rem; margin: .3rem 0 } dt { opacity: .7 } dd { margin: 0 }
table { border-collapse: collapse; width: 100%; font-size: .85rem }
th, td { text-align: left; vertical-align: top; padding: .25rem .75rem .25rem 0; border-bottom: 1px solid var(--line) }
th { white-space: nowrap } td:first-child { font-family: ui-monospace, monospace }`;

function html(text: string): string {
  return escapeText(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function list(rows: Row[]): string {
  return `<dl>${rows.map(([label, value]) => `<dt>${html(label)}</dt><dd>${html(value)}</dd>`).join("")}</dl>`;
}

function cells(tag: "td" | "th", texts: string[]): string {
  return `<tr>${texts.map((text) => `<${tag}>${html(text)}</${tag}>`).join("")}</tr>`;
}

/** Keeps the first items of what may be millions. */
class Listing {
  readonly #items: string[] = [];
  #count = 0;

  add(render: () => string): void {
    if (this.#count++ < MOST_LISTED) this.#items.push(render());
  }

  render(heading: string, open = "", close = ""): string {
    if (this.#count === 0) return "";
    const cut =
      this.#count > MOST_LISTED ? `<p>These are the first ${MOST_LISTED}. The output of verify has them all.</p>` : "";
    return `<h2>${heading} (${this.#count})</h2>${cut}${open}\n${this.#items.join("\n")}${close}`;
  }
}

export class Report {
  readonly #paths: string[];
  readonly #trust: Trust;
  readonly #listings = { refuted: new Listing(), undecided: new Listing(), verified: new Listing() };
  readonly #receipts = new Listing();
  /** The signers, models and workers of verified receipts. */
  readonly #facts = new Map<string, Row>();

  constructor(paths: string[], trust: Trust) {
    this.#paths = paths;
    this.#trust = trust;
  }

  add(finding: Finding): void {
    const outcome = outcomeOf(finding);
    if (finding.refusal?.code === "not-sampled") return;
    if (finding.kind !== "receipt" || !finding.proved) {
      const title = `<h3><b>${outcome}</b> ${html(titleOf(finding))}</h3>`;
      this.#listings[outcome].add(() => `<section class="${outcome}">${title}${list(rowsOf(finding))}</section>`);
      return;
    }
    const { statement, transcript, origin, key, worker, chain } = finding.proved;
    const { repository, commit, recipe } = statement.origin;
    const source = `origin ${origin}: ${repository ? `${repository}@${commit}` : "a checkpoint folder"}, ${recipe}`;
    const facts: Row[] = [
      ["Signer", formatKey(key)],
      ["Model", `${bytesToHex(statement.model)} (${source})`],
      ["Worker", worker ?? ""],
    ];
    for (const fact of facts) if (fact[1] && this.#facts.size < MOST_LISTED) this.#facts.set(fact[1], fact);
    const { index, timeMs, promptTokens, outputTokens, model } = statement;
    const time = new Date(timeMs).toJSON() ?? `${timeMs} ms`;
    const history = { none: "", linked: "linked", "parent-absent": "unproved" }[chain];
    this.#receipts.add(() =>
      cells("td", [
        `${finding.receiptId?.slice(0, 16)}`,
        finding.path,
        `${index}`,
        time,
        bytesToHex(model).slice(0, 8),
        `${promptTokens} + ${outputTokens}`,
        transcript.output.stop,
        history,
      ]),
    );
  }

  render(tally: Tally): Uint8Array {
    const [tone, result, meaning] = RESULTS[tally.exit];
    const scope: Row[] = [
      ["Checked", `${new Date().toISOString()}, by Tallystick ${VERSION}`],
      ...this.#paths
        .slice(0, MOST_LISTED)
        .map((path): Row => ["Input", startsAsBase64(path) ? "(base64 argument)" : path]),
      ...this.#trust.chosen.map((key): Row => ["Trusted", formatKey(key)]),
      ...this.#trust.revocations.map((revocation): Row => ["Revoked", formatRevocation(revocation)]),
      ...this.#facts.values(),
      ...tally.failures.slice(0, MOST_LISTED).map((message): Row => ["Not read", message]),
    ];
    const columns = cells("th", ["Receipt", "File", "Index", "Time, as claimed", "Model", "Tokens", "Stop", "History"]);
    return utf8ToBytes(`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tallystick audit: ${result}</title><style>${STYLE}</style></head><body>
<h1>Tallystick audit</h1>
<section class="result ${tone}"><p><b>${result}</b> ${meaning}</p><p>${html(tally.summary)} ${html(tally.bound ?? "")}</p></section>
<h2>Scope</h2>${list(scope)}
${this.#listings.refuted.render("Refuted")}
${this.#listings.undecided.render("Undecided")}
${this.#listings.verified.render("Ledgers, verdicts and proofs")}
${this.#receipts.render("Verified receipts", `<table>${columns}`, "</table>")}
<h2>What this shows</h2>
<p>A verified receipt was signed by a trusted key, and a replay of its model gave exactly its answer. It does not prove:</p>
<ul>${NOT_PROVED.map((limit) => `<li>${limit}</li>`).join("")}</ul>
<p>This page is not signed. The option --verdict of verify signs the results.</p>
</body></html>
`);
  }
}
