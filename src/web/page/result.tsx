// A verification as it goes, and as it ends.
import type { JSX } from "preact";
import { HEADINGS, NOT_PROVED } from "../../audit/verify/describe.ts";
import { escapeText } from "../../contract/escape.ts";
import type { Summary } from "../protocol.ts";
import { CardView } from "./card.tsx";
import { megabytes } from "./frame.tsx";
import type { Verification } from "./verification.ts";
import { conclude } from "./words.ts";

interface Props {
  verification?: Verification;
  /** What is still needed, while there is no verification. */
  waiting?: string;
  /** For a turn that is shown elsewhere on the page. */
  isBrief?: boolean;
  onConfirmOrigin(): void;
}

export function Result({ verification, waiting, isBrief, onConfirmOrigin }: Props): JSX.Element {
  const { cards = [], notices = [], summary } = verification ?? {};
  const end = summary && conclude(cards, summary);
  const tone = end?.outcome ?? (verification ? "checking" : "waiting");
  return (
    <div class="result">
      <div class={`banner ${tone}`}>
        <p role="status">
          <strong>{end ? HEADINGS[end.outcome] : verification ? "Checking" : "Waiting"}</strong>{" "}
          {escapeText(end?.words ?? (verification ? activityOf(verification) : `${waiting}`))}
        </p>
        {verification && !summary && <Meter {...verification} />}
      </div>
      {[...notices, ...(summary?.failures.filter((failure) => !end?.words.includes(failure)) ?? [])].map((notice) => (
        <p class="notice" key={notice}>
          {escapeText(notice)}
        </p>
      ))}
      {cards.map((card, index) => (
        <CardView
          key={index}
          card={card}
          isAlone={cards.length === 1}
          isBrief={isBrief}
          isStopped={summary !== undefined}
          onConfirmOrigin={onConfirmOrigin}
        />
      ))}
      {summary && <Remarks {...summary} />}
      {(!isBrief || end?.outcome === "verified") && <NotProved isOpen={!isBrief} />}
    </div>
  );
}

/** It holds no counts, so that a screen reader is told of each stage once. */
function activityOf({ task, cards }: Verification): string {
  const card = cards.find(({ outcome }) => !outcome);
  if (task) return `${task.name}…`;
  if (card?.isConfirming) return "The replay differs. Confirming that on the slow reference, before blaming anyone…";
  if (card?.tokens) return "Replaying the answer in this browser…";
  return card?.reached === "model" ? "Loading the model, and hashing its weights…" : "Reading the evidence…";
}

function Meter({ task, cards }: Verification): JSX.Element {
  const { tokens, replayed = 0 } = cards.find(({ outcome }) => !outcome) ?? {};
  const [done, total] = task ? [task.done, task.total] : [replayed, tokens?.length ?? 0];
  const count = task
    ? `${megabytes(done)}${total ? ` of ${megabytes(total)}` : ""}`
    : tokens && `${done} of ${total} tokens`;
  return (
    <div class="meter">
      {total > 0 ? (
        <progress aria-label="Progress" value={done} max={total} />
      ) : (
        <progress key="unknown" aria-label="Progress" />
      )}
      <span>{count}</span>
    </div>
  );
}

function Remarks({ unlisted }: Summary): JSX.Element | null {
  return unlisted > 0 ? <p class="notice">{unlisted} more were checked and counted, and are not listed.</p> : null;
}

function NotProved({ isOpen }: { isOpen: boolean }): JSX.Element {
  return (
    <details class="limits" open={isOpen}>
      <summary>What a receipt does not prove</summary>
      <ul>
        {NOT_PROVED.map((limit) => (
          <li key={limit}>{limit}</li>
        ))}
      </ul>
    </details>
  );
}
