// One turn of the console, with its receipt.
import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { escapeText } from "../../contract/escape.ts";
import type { Order } from "../protocol.ts";
import type { Served, Signed } from "./api.ts";
import { Result } from "./result.tsx";
import { useVerification } from "./verification.ts";

export interface Turn extends Partial<Signed> {
  prompt: string;
  /** The JSON that was sent. */
  request: string;
  text: string;
  failure?: string;
}

export function download(name: string, receipts: Uint8Array[]): void {
  const href = URL.createObjectURL(new Blob(receipts as BlobPart[], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

interface Props {
  turn: Turn;
  number: number;
  served: Served;
  apiKey: string;
}

export function TurnView({ turn, number, served, apiKey }: Props): JSX.Element {
  const { prompt, request, text, receipt, receiptId, failure } = turn;
  const [asked, setAsked] = useState<Pick<Order, "confirmsOrigin">>();
  const name = `turn-${number}.receipt`;
  const order = useMemo((): Order | undefined => {
    if (!asked || !receipt) return undefined;
    const evidence = [new File([receipt as BlobPart], name)];
    // A stopped turn may have gone on a little past what was shown.
    const shown = receiptId ? { response: text } : { responseStart: text };
    return { ...asked, evidence, trust: served.key, modelId: served.modelId, request, ...shown, apiKey };
  }, [asked, receipt, receiptId, name, served, request, text, apiKey]);
  const verification = useVerification(order);
  const reply = useRef<HTMLDivElement>(null);
  useEffect(() => void (order && reply.current?.scrollIntoView({ block: "nearest" })), [order, verification?.summary]);
  return (
    <li>
      <p class="bubble mine" dir="auto">
        {escapeText(prompt)}
      </p>
      <div class="theirs" ref={reply}>
        {(text || !failure) && (
          <p class={receipt || failure ? "bubble" : "bubble streaming"} dir="auto">
            {escapeText(text)}
          </p>
        )}
        {failure && (
          <p class="notice" role="alert">
            No receipt: {escapeText(failure)}.
          </p>
        )}
        {receipt && (
          <div class="stub">
            <span>{receiptId ? `Receipt ${receiptId.slice(0, 12)}` : "Stopped, and left out of the history"}</span>
            <button type="button" onClick={() => setAsked({})}>
              Verify here
            </button>
            <button type="button" onClick={() => download(name, [receipt])}>
              Download
            </button>
          </div>
        )}
        {verification && (
          <Result verification={verification} isBrief onConfirmOrigin={() => setAsked({ confirmsOrigin: true })} />
        )}
      </div>
    </li>
  );
}
