// What the pages say of checks and outcomes, for people who have never heard of them.
import type { Check, Outcome } from "../../audit/verify/findings.ts";
import type { Blame, Refusal } from "../../evidence/refusal.ts";
import type { Card, Summary } from "../protocol.ts";

export const CHECK_WORDS: Record<Check, string> = {
  signature: "The signature holds",
  format: "The statement is well formed",
  trust: "You trust the signer's key",
  transcript: "The conversation is the signed one",
  model: "The weights are the signed model's",
  settings: "The settings follow from the request",
  prompt: "The prompt has nothing hidden",
  logits: "Every logit matches, bit for bit",
  sampling: "Every token is the sampler's pick",
  stop: "The answer ends where it must",
  exchange: "It matches what you sent and got",
  chain: "It goes on from the turn before",
};

const CODE_WORDS: Record<Refusal["code"], string> = {
  format: "This is not a well-formed receipt.",
  signature: "The signature does not hold.",
  transcript: "The conversation in this file is not the one that was signed.",
  "wrong-model": "Another model than the promised one gave this answer.",
  origin: "The weights are not those of the model that the receipt names.",
  settings: "The turn used other settings than the request asked for.",
  prompt: "The model was given another prompt than the request shows.",
  logits: "The named model did not compute this answer.",
  sampling: "The answer has a token that the model would not have picked.",
  stop: "The answer does not end where the model would have ended it.",
  "not-this-request": "This receipt is for another request than yours.",
  "not-this-response": "This receipt is for another answer than the one you hold.",
  chain: "This turn's history is not what was said before it.",
  ledger: "The ledger has been altered.",
  "ledger-fork": "Two receipts claim one place in a ledger.",
  "bad-proof": "This fault proof does not hold, so it shows nothing against anyone.",
  "no-fault": "The step that this proof opens was computed correctly.",
  "newer-format": "A later release of Tallystick made this. It needs a later verifier.",
  "untrusted-key": "It is signed by a key that you have not given. Get the provider's key from the provider itself.",
  "wrong-role": "The key that signed it is not trusted for signing this.",
  "revoked-key": "The key that signed it has been revoked.",
  "not-sampled": "It was not drawn for replay.",
  "ledger-gap": "Nothing shows that no receipt is missing.",
  "queue-unavailable": "No worker replayed it.",
  "transcript-withheld": "The conversation has been left out of it, so there is nothing to replay.",
  "model-unavailable": "The model could not be fetched. If you have its files, choose them under “Model”.",
  "local-limit": "It is past a limit of this page. The command line can raise that.",
  "verifier-fault": "Something failed in this browser, which says nothing against the receipt.",
};

export const BLAME_WORDS: Record<Blame, string> = {
  signer: "The signer is to blame: this is what they signed.",
  file: "Anyone could have changed this file, so it shows nothing against the signer.",
};

const KIND_WORDS: Record<Card["kind"], string> = {
  receipt: "The signed model gives exactly this answer to this prompt, and a key that you trust signed for it.",
  verdict: "This is a verdict by a key that you trust. Its receipt was not replayed here.",
  proof: "This is a fault proof, and it holds: the machine that it names computed wrongly.",
  ledger: "This part of a ledger is as its signer stated it.",
};

export function explain({ kind, refusal, answer }: Card): string {
  if (refusal) return CODE_WORDS[refusal.code];
  return answer?.isCutShort ? `${KIND_WORDS[kind]} The answer was cut short.` : KIND_WORDS[kind];
}

/** Input that cannot be used is never verified, and never refutes. */
export function conclude(cards: Card[], { counts, failures }: Summary): { outcome: Outcome; words: string } {
  const { verified, refuted, undecided } = counts;
  const outcome = refuted > 0 ? "refuted" : undecided + failures.length > 0 ? "undecided" : "verified";
  const cause = cards.find((card) => card.outcome === outcome);
  const words = cause ? explain(cause) : failures.length > 0 ? `This cannot be checked: ${failures[0]}.` : "";
  if (verified + refuted + undecided <= 1) return { outcome, words };
  const tally = `${verified} verified, ${refuted} refuted, ${undecided} undecided.`;
  const other = cards.find(({ kind }) => kind === "proof" || kind === "verdict");
  return {
    outcome,
    words: `${tally} ${outcome !== "verified" ? words : other ? explain(other) : "Every check holds."}`,
  };
}
