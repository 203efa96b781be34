// The chat console.
import { bytesToHex, randomBytes } from "@noble/hashes/utils.js";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../contract/errors.ts";
import { escapeText } from "../../contract/escape.ts";
import { JsonNumber, type JsonObject, stringifyJson, toJson } from "../../contract/json.ts";
import { LIMITS } from "../../contract/limits.ts";
import { KNOBS, type Knob } from "../../contract/sampling.ts";
import { Api, type ApiError, type Served } from "./api.ts";
import { apiKey, Caution, Field, mount } from "./frame.tsx";
import { download, type Turn, TurnView } from "./turn.tsx";

const KNOB_LABELS: Partial<Record<Knob, string>> = {
  temperature: "Temperature",
  topP: "Top-p",
  topK: "Top-k",
  minP: "Min-p",
  repetitionPenalty: "Repetition penalty",
};

/** The page keeps to its end as text comes, unless the reader has scrolled further up than this. */
const FOLLOW_PIXELS = 160;

/** The seed and the nonce are chosen here, so the operator can neither try several seeds nor reuse a receipt. */
function requestOf(settings: FormData, history: Turn[], prompt: string): string {
  const { system, seed, ...numbers } = Object.fromEntries(Array.from(settings.entries())) as Record<string, string>;
  const said = history.flatMap((turn) => [
    { role: "user", content: turn.prompt },
    { role: "assistant", content: turn.text },
  ]);
  const request = toJson({
    messages: [
      ...(system ? [{ role: "system", content: system.toWellFormed() }] : []),
      ...said,
      { role: "user", content: prompt },
    ],
    stream: true,
    seed: seed ? BigInt(seed) : crypto.getRandomValues(new Uint32Array(1))[0],
    nonce: bytesToHex(randomBytes(16)),
    parent: history.at(-1)?.receiptId,
  }) as JsonObject;
  for (const [field, text] of Object.entries(numbers))
    if (text) request.set(field, new JsonNumber(String(Number(text))));
  return stringifyJson(request);
}

function Console(): JSX.Element {
  const [api, setApi] = useState(() => new Api(apiKey.read()));
  const [served, setServed] = useState<Served>();
  const [failure, setFailure] = useState<ApiError>();
  useEffect(() => void api.describe().then(setServed, setFailure), [api]);
  if (served) return <Chat api={api} served={served} />;
  if (!failure) return <p>Connecting…</p>;
  const signIn = (event: SubmitEvent): void => {
    event.preventDefault();
    const key = String(new FormData(event.target as HTMLFormElement).get("key")).trim();
    apiKey.write(key);
    setApi(new Api(key));
  };
  return (
    <form class="inputs" onSubmit={signIn}>
      <h1>{failure.status === 401 ? "This server needs an API key" : "The server did not answer"}</h1>
      <Field label="API key" hint="It is kept until this tab is closed.">
        <input name="key" type="password" autocomplete="off" autofocus />
      </Field>
      {(api.key || failure.status !== 401) && (
        <p class="notice" role="alert">
          {failure.status === 401 ? "That key was not accepted." : escapeText(failure.message)}
        </p>
      )}
      <button type="submit" class="primary">
        Connect
      </button>
    </form>
  );
}

function Chat({ api, served }: { api: Api; served: Served }): JSX.Element {
  const [turns, setTurns] = useState<Turn[]>([]);
  const [running, setRunning] = useState<AbortController>();
  const settings = useRef<HTMLFormElement>(null);
  const history = turns.filter(({ receiptId }) => receiptId);
  const isAtEnd = scrollY + innerHeight > document.documentElement.scrollHeight - FOLLOW_PIXELS;
  useLayoutEffect(() => {
    if (running && isAtEnd) scrollTo(0, document.documentElement.scrollHeight);
  });

  async function send(box: HTMLTextAreaElement): Promise<void> {
    const [form, prompt] = [settings.current as HTMLFormElement, box.value.toWellFormed()];
    if (running || !prompt.trim()) return;
    if (!form.checkValidity()) {
      (form.closest("details") as HTMLDetailsElement).open = true;
      return void form.reportValidity();
    }
    let turn: Turn = { prompt, request: requestOf(new FormData(form), history, prompt), text: "" };
    const update = (change: Partial<Turn>): void => {
      turn = { ...turn, ...change };
      setTurns([...turns, turn]);
    };
    const controller = new AbortController();
    box.value = "";
    setRunning(controller);
    update({});
    await api
      .chat(turn.request, controller.signal, (text) => update({ text: turn.text + text }))
      .then(update, (error) => update({ failure: messageOf(error) }));
    setRunning(undefined);
  }

  const receipts = turns.flatMap(({ receipt }) => (receipt ? [receipt] : []));
  return (
    <>
      <div class="intro">
        <h1>
          <bdi>{escapeText(served.name)}</bdi>
        </h1>
        <p>Every answer comes with a signed receipt, which you can replay in this browser.</p>
      </div>
      <Caution />
      <details class="settings">
        <summary>Settings</summary>
        <form ref={settings} onSubmit={(event) => event.preventDefault()}>
          <Settings hasHistory={history.length > 0 || running !== undefined} />
        </form>
        <p>
          The server says that it signs with <code>{escapeText(served.key)}</code>
        </p>
      </details>
      <ol class="turns" aria-label="Conversation" aria-live="polite" aria-busy={running !== undefined}>
        {turns.map((turn, index) => (
          <TurnView key={turn.request} turn={turn} number={index + 1} served={served} apiKey={api.key} />
        ))}
      </ol>
      <Composer send={send} running={running}>
        {turns.length > 0 && !running && (
          <div class="stub">
            <button type="button" onClick={() => setTurns([])}>
              New conversation
            </button>
            <button
              type="button"
              disabled={receipts.length === 0}
              onClick={() => download("conversation.receipt", receipts)}
            >
              Download all receipts
            </button>
          </div>
        )}
      </Composer>
    </>
  );
}

function Settings({ hasHistory }: { hasHistory: boolean }): JSX.Element {
  return (
    <>
      <Field
        label="System prompt"
        hint={hasHistory ? "It is part of the signed history now. A new conversation can have another." : undefined}
      >
        <textarea name="system" rows={2} readOnly={hasHistory} />
      </Field>
      <div class="knobs">
        {Object.entries(KNOB_LABELS).map(([knob, label]) => {
          const { field, unit, min, max } = KNOBS[knob as Knob];
          return (
            <Field key={knob} label={label}>
              <input
                name={field}
                type="number"
                min={min / unit}
                max={max / unit}
                step={unit === 1 ? 1 : "any"}
                placeholder="default"
              />
            </Field>
          );
        })}
        <Field label="Most tokens">
          <input name="max_tokens" type="number" min={1} max={LIMITS.positions} placeholder="default" />
        </Field>
        <Field label="Seed">
          <input name="seed" inputMode="numeric" pattern="\d{1,20}" title="a whole number" placeholder="random" />
        </Field>
      </div>
    </>
  );
}

interface ComposerProps {
  send(box: HTMLTextAreaElement): void;
  running?: AbortController;
  children: JSX.Element | false;
}

function Composer({ send, running, children }: ComposerProps): JSX.Element {
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    document.onkeydown = ({ key }) => void (key === "Escape" && running?.abort());
  }, [running]);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send(event.target as HTMLTextAreaElement);
  };
  return (
    <div class="composer">
      <div class="line">
        <textarea ref={box} rows={2} aria-label="Message" placeholder="Ask something" autofocus onKeyDown={onKeyDown} />
        <button
          type="button"
          class="primary"
          onClick={() => (running ? running.abort() : send(box.current as HTMLTextAreaElement))}
        >
          {running ? "Stop" : "Send"}
        </button>
      </div>
      {children}
    </div>
  );
}

mount("chat", <Console />);
