// The check `chain`: a turn's history must begin with its parent's messages and reply. Branches are allowed.
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { sha256 } from "../../contract/digest.ts";
import { stringifyJson } from "../../contract/json.ts";
import { Refuted } from "../../evidence/refusal.ts";
import { type Message, plainMessage } from "../../evidence/request.ts";
import { firstDifference } from "./inputs.ts";
import type { Certified, Finding } from "./verifier.ts";

/** Settles each finding's chain, whatever the order of parents and children. The findings keep their order. */
export async function* linkChains<Item extends Finding>(findings: AsyncIterable<Item>): AsyncGenerator<Item> {
  /** By receipt id, the digests of the messages that a child must begin with; null if it was no conversation. */
  const histories = new Map<string, string[] | null>();
  const waiting: Item[] = [];
  let next = 0;
  const isReady = ({ certified }: Finding): boolean => !certified?.parent || histories.has(certified.parent);

  for await (const finding of findings) {
    if (finding.certified && finding.receiptId) histories.set(finding.receiptId, historyOf(finding.certified));
    waiting.push(finding);
    while (next < waiting.length && isReady(waiting[next])) yield link(waiting[next++], histories);
    if (next === waiting.length) next = waiting.length = 0;
  }
  for (const finding of waiting.slice(next)) yield link(finding, histories);
}

function digestOf({ fields }: Message): string {
  return bytesToHex(sha256(utf8ToBytes(stringifyJson(fields))));
}

function historyOf({ prompt, text }: Certified): string[] | null {
  return prompt.mode === "chat" ? [...prompt.messages, plainMessage("assistant", text)].map(digestOf) : null;
}

function link<Item extends Finding>(finding: Item, histories: Map<string, string[] | null>): Item {
  const { certified } = finding;
  const history = certified?.parent ? histories.get(certified.parent) : undefined;
  if (!certified || history === undefined) return finding;
  const refute = (fault: string): Item => ({
    ...finding,
    certified: undefined,
    refusal: new Refuted("chain", "signer", fault),
  });
  if (history === null) return refute(`its parent ${certified.parent} was no conversation`);
  const index = firstDifference(history, historyOf(certified)?.slice(0, -1).slice(0, history.length) ?? []);
  if (index >= 0) return refute(`message ${index} of its history is not as in its parent ${certified.parent}`);
  return { ...finding, certified: { ...certified, chain: "linked" } };
}
