// What a page and its verifying worker say to each other. A worker takes one order, and is then ended.
import type { Row } from "../audit/verify/describe.ts";
import type { Check, Finding, Outcome } from "../audit/verify/findings.ts";
import type { Blame, Refusal } from "../evidence/refusal.ts";

export interface Order {
  evidence: File[];
  /** Public keys, as text. */
  trust: string;
  /** Converted models, or the files of one checkpoint. */
  modelFiles?: File[];
  /** Takes only a model that this browser has converted from the hub. */
  confirmsOrigin?: boolean;
  modelId?: string;
  request?: string;
  response?: string;
  responseStart?: string;
  /** Only for getting the model from the page's own host. */
  apiKey?: string;
}

export interface Places {
  /** The URL of the page. */
  page: string;
  hub: string;
}

/** One finding, as far as it has come. */
export interface Card {
  kind: Finding["kind"];
  title: string;
  /** Undefined until it is final. */
  outcome?: Outcome;
  refusal?: { code: Refusal["code"]; reason: string; blame?: Blame };
  /** All the checks before this one have passed. */
  reached?: Check;
  /** It may be a later one, since replay does three at once. */
  failed?: Check;
  /** Checks that held because there was nothing to compare with. */
  idle?: Check[];
  facts?: Row[];
  origin?: { isConfirmed: boolean; name: string | null };
  prompt?: Row[];
  /** The text of each output token that the receipt claims, and how many of them replay has agreed with. */
  tokens?: string[];
  replayed?: number;
  /** The reference is going over a divergence. */
  isConfirming?: boolean;
  /** `picked` is the model's own token there, if it is another. */
  divergence?: { index: number; picked?: string };
  /** Once it is certified. */
  answer?: { text: string; stop: string; isCutShort: boolean };
}

export interface Task {
  name: string;
  done: number;
  total: number;
}

export interface Summary {
  counts: Record<Outcome, number>;
  /** Input that could not be used. */
  failures: string[];
  /** Findings that have no card. */
  unlisted: number;
}

export type Update =
  { index: number; card: Partial<Card> } | { task: Task | null } | { notice: string } | { summary: Summary };

export type Post = (update: Update) => void;
