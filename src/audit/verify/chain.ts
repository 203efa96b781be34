// The check `chain`: a turn's history must begin with its parent's messages and reply. Branches are allowed.
import { hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { joinBytes, sha256 } from "../../contract/digest.ts";
import { stringifyJson } from "../../contract/json.ts";
import { HASH_BYTES } from "../../contract/merkle.ts";
import { remember } from "../../contract/remember.ts";
import { Refuted } from "../../evidence/refusal.ts";
import { type Prompt, plainMessage } from "../../evidence/request.ts";
import type { Certified, Finding } from "./findings.ts";
import { firstDifference } from "./inputs.ts";
import type { Table } from "./table.ts";

/** Findings keep their order until this many wait behind a child. Then that child waits alone. */
const MOST_HELD = 1024;

/** Settles each finding's chain, whatever the order of parents and children. `histories` is by receipt id. */
export async function* linkChains(findings: AsyncIterable<Finding>, histories: Table): AsyncGenerator<Finding> {
  const held: Finding[] = [];
  /** By the id of the parent that they wait for. */
  const orphans = new Map<string, Finding[]>();

  for await (const finding of findings) {
    if (finding.kind === "receipt" && finding.proved && finding.receiptId) {
      histories.set(hexToBytes(finding.receiptId), historyOf(finding.proved));
      for (const child of orphans.get(finding.receiptId) ?? []) yield link(child, histories);
      orphans.delete(finding.receiptId);
    }
    held.push(finding);
    while (held.length > 0) {
      const parent = awaitedParent(held[0], histories);
      if (parent && held.length <= MOST_HELD) break;
      const first = held.shift() as Finding;
      if (parent) remember(orphans, parent, () => []).push(first);
      else yield link(first, histories);
    }
  }
  for (const finding of [...[...orphans.values()].flat(), ...held]) yield link(finding, histories);
}

/** In an export a parent comes before its child, so there is nothing to wait for. */
function awaitedParent(finding: Finding, histories: Table): string | undefined {
  const parent = finding.kind === "receipt" && !finding.isExported && finding.proved?.parent;
  return parent && !histories.get(hexToBytes(parent)) ? parent : undefined;
}

/** The digests of the messages that a child must begin with. There are none if it was no conversation. */
export function historyOf({ prompt, text }: Pick<Certified, "prompt" | "text">): Uint8Array {
  const messages = prompt.mode === "chat" ? [...prompt.messages, plainMessage("assistant", text)] : [];
  return joinBytes(messages.map(({ fields }) => sha256(utf8ToBytes(stringifyJson(fields)))));
}

function link(finding: Finding, histories: Table): Finding {
  if (finding.kind !== "receipt" || !finding.proved?.parent) return finding;
  const { proved } = finding;
  const history = histories.get(hexToBytes(finding.proved.parent));
  if (!history) return finding;
  const fault = chainFault(history, proved.prompt, finding.proved.parent);
  if (fault) return { ...finding, proved: undefined, refusal: new Refuted("chain", "signer", fault) };
  return { ...finding, proved: { ...proved, chain: "linked" } };
}

/** Why this prompt does not go on from the parent that has this history, if it does not. */
export function chainFault(history: Uint8Array, prompt: Prompt, parent: string): string | undefined {
  if (history.length === 0) return `its parent ${parent} was no conversation`;
  const byte = firstDifference(
    history,
    historyOf({ prompt, text: "" }).subarray(0, -HASH_BYTES).subarray(0, history.length),
  );
  return byte < 0
    ? undefined
    : `message ${Math.floor(byte / HASH_BYTES)} of its history is not as in its parent ${parent}`;
}
