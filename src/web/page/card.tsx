// One finding. Whatever came from a receipt or a model is set as text, with its controls escaped.
import { Fragment, type JSX } from "preact";
import { HEADINGS, OPERATOR, type Row } from "../../audit/verify/describe.ts";
import { CHECKS, type Check } from "../../audit/verify/findings.ts";
import { escapeText } from "../../contract/escape.ts";
import type { Card } from "../protocol.ts";
import { BLAME_WORDS, CHECK_WORDS, explain } from "./words.ts";

interface Props {
  card: Card;
  isAlone: boolean;
  isBrief?: boolean;
  /** The verification has ended, so a card that is not final never will be. */
  isStopped: boolean;
  onConfirmOrigin(): void;
}

export function CardView({ card: live, isAlone, isBrief, isStopped, onConfirmOrigin }: Props): JSX.Element {
  const card: Card = isStopped ? { outcome: "undecided", ...live } : live;
  const { title, outcome, refusal, origin, prompt, facts, reached, answer } = card;
  // The user has seen all of a brief card's prompt, but for what the operator added.
  const unseen = prompt?.filter(([role]) => role === OPERATOR) ?? [];
  const body = (
    <>
      {refusal && (
        <div class="reason">
          {!isAlone && <p>{explain(card)}</p>}
          <p>
            <code>{refusal.code}</code> {escapeText(refusal.reason)}
          </p>
          {refusal.blame && <p>{BLAME_WORDS[refusal.blame]}</p>}
        </div>
      )}
      {prompt && !isBrief && <Conversation card={card} prompt={prompt} />}
      {isBrief && (unseen.length > 0 || card.divergence || answer?.isCutShort) && (
        <Conversation card={card} prompt={unseen} />
      )}
      {origin && <Origin {...origin} onConfirm={onConfirmOrigin} />}
      {reached && !isBrief && <Checklist card={card} />}
      {reached && isBrief && (
        <details class="folded">
          <summary>The checks</summary>
          <Checklist card={card} />
        </details>
      )}
      {facts && <Facts facts={facts} isOpen={card.kind !== "receipt"} />}
    </>
  );
  if (isAlone) return <section class={`card ${outcome ?? "checking"}`}>{body}</section>;
  return (
    <details class={`card ${outcome ?? "checking"}`} open={outcome === "refuted"}>
      <summary>
        <b>{outcome ? HEADINGS[outcome] : "Checking"}</b> {escapeText(title)}
      </summary>
      {body}
    </details>
  );
}

function Conversation({ card, prompt }: { card: Card; prompt: Row[] }): JSX.Element {
  const { answer, divergence, tokens } = card;
  return (
    <div class="conversation">
      <h2>{answer ? "The certified conversation" : "What it claims, not proved"}</h2>
      {prompt.map(([role, content], index) => (
        <div class={role === "assistant" ? "said reply" : "said"} key={index}>
          <h3>
            {escapeText(role)}
            {role === "assistant" && <em> · given as history; this receipt does not prove that it was said</em>}
          </h3>
          <p dir="auto">{escapeText(content)}</p>
        </div>
      ))}
      {(answer || tokens) && (
        <div class="said answer">
          <h3>
            answer
            {answer?.isCutShort && <em> · {answer.stop}</em>}
          </h3>
          <p dir="auto">{answer ? escapeText(answer.text) : <Tokens {...card} />}</p>
        </div>
      )}
      {divergence && (
        <p class="divergence">
          All before the marked token matches.{" "}
          {divergence.picked === undefined ? "Its signed logits are not the model's." : "There the model picks "}
          {divergence.picked !== undefined && <Token text={divergence.picked} />}
        </p>
      )}
    </div>
  );
}

function Tokens({ tokens = [], replayed = 0, divergence }: Card): JSX.Element {
  const at = divergence?.index ?? replayed;
  const text = (from: number, to?: number): string => escapeText(tokens.slice(from, to).join(""));
  return (
    <>
      <span>{text(0, at)}</span>
      {divergence && (
        <mark>
          <Token text={tokens[at]} />
        </mark>
      )}
      <span class="unchecked">{text(divergence ? at + 1 : at)}</span>
    </>
  );
}

/** A token may be blank, or only part of a character. */
function Token({ text }: { text: string }): JSX.Element {
  return (
    <span class="token">{text.trim() ? escapeText(text) : text ? JSON.stringify(text) : "(a token with no text)"}</span>
  );
}

function Origin({ isConfirmed, name, onConfirm }: NonNullable<Card["origin"]> & { onConfirm(): void }): JSX.Element {
  const shown = name && <bdi class="name">{escapeText(name)}</bdi>;
  if (isConfirmed) {
    return (
      <p class="origin confirmed">
        <b>Origin confirmed</b>
        <span>This browser converted {shown} from the hub, and got these very weights.</span>
      </p>
    );
  }
  return (
    <p class="origin claimed">
      <b>Origin claimed</b>
      <span>
        The weights are the signed ones.{" "}
        {shown ? (
          <>That they are {shown} is only the signer's word.</>
        ) : (
          "They came from a folder, so they have no public name to check."
        )}
      </span>
      {shown && (
        <button type="button" onClick={onConfirm}>
          Confirm with the hub
        </button>
      )}
    </p>
  );
}

const STATE_WORDS = {
  passed: "passed",
  failed: "failed",
  open: "undecided",
  running: "checking",
  idle: "none given",
  later: "not reached",
};

function stateOf({ reached, failed, outcome, idle }: Card, check: Check): keyof typeof STATE_WORDS {
  if (outcome === "verified") return idle?.includes(check) ? "idle" : "passed";
  if (check === failed) return "failed";
  if (check === reached && outcome !== "refuted") return outcome ? "open" : "running";
  return CHECKS.indexOf(check) < CHECKS.indexOf(reached as Check) && check !== "exchange" ? "passed" : "later";
}

function Checklist({ card }: { card: Card }): JSX.Element {
  return (
    <ol class="checklist" aria-label="Checks">
      {CHECKS.map((check) => {
        const state = stateOf(card, check);
        return (
          <li class={state} key={check}>
            {CHECK_WORDS[check]}
            <span class={state === "idle" ? "aside" : "unseen"}>: {STATE_WORDS[state]}</span>
          </li>
        );
      })}
    </ol>
  );
}

function Facts({ facts, isOpen }: { facts: Row[]; isOpen: boolean }): JSX.Element {
  return (
    <details class="facts" open={isOpen}>
      <summary>Signer, model and settings</summary>
      <dl>
        {facts.map(([label, value], index) => (
          <Fragment key={index}>
            <dt>{label}</dt>
            <dd>{escapeText(value)}</dd>
          </Fragment>
        ))}
      </dl>
    </details>
  );
}
