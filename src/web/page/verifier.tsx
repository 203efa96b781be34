// The verifier's page.
import { bytesToHex } from "@noble/hashes/utils.js";
import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { decodeFile } from "../../contract/decode.ts";
import { checkLimit, messageOf } from "../../contract/errors.ts";
import { escapeText } from "../../contract/escape.ts";
import { holdsKeys, holdsModel } from "../files.ts";
import type { Order } from "../protocol.ts";
import { forget, type Kept, keyOf, listKept } from "../store.ts";
import { apiKey, Caution, Field, IS_SERVED, megabytes, mount } from "./frame.tsx";
import { Result } from "./result.tsx";
import { useVerification } from "./verification.ts";

/** A key that is being typed is not checked at each letter. */
const TYPING_MS = 150;
const KEY_FILE_BYTES = 2 ** 20;

interface Form extends Order {
  pasted: string;
}

type Change = (change: Partial<Form>) => void;

function orderOf({ pasted, ...order }: Form): Order | undefined {
  const evidence = pasted.trim() ? [new File([pasted], "the pasted text")] : order.evidence;
  return evidence.length > 0 && order.trust.trim() ? { ...order, evidence } : undefined;
}

async function readKeys(files: File[]): Promise<string> {
  const read = async (file: File): Promise<string> => {
    checkLimit(`the bytes in ${file.name}`, file.size, KEY_FILE_BYTES);
    return decodeFile(new Uint8Array(await file.arrayBuffer()), file.name).trim();
  };
  return (await Promise.all(files.map(read))).join("\n");
}

/** Each file goes where its kind belongs. A key that came along with a receipt proves nothing, so it is left out. */
async function sortDropped(files: File[]): Promise<[Partial<Form>, warning?: string]> {
  const [keys, modelFiles, evidence]: File[][] = [[], [], []];
  const isCheckpoint = files.some(({ name }) => name.endsWith(".safetensors"));
  for (const file of files) {
    const isModel = (await holdsModel(file)) || (isCheckpoint && /\.(json|jinja|safetensors)$/.test(file.name));
    (isModel ? modelFiles : (await holdsKeys(file)) ? keys : evidence).push(file);
  }
  const change = { ...(modelFiles.length > 0 && { modelFiles }), ...(evidence.length > 0 && { evidence, pasted: "" }) };
  if (keys.length === 0) return [change];
  if (evidence.length === 0) return [{ ...change, trust: await readKeys(keys) }];
  return [
    change,
    `${keys[0].name} came along with the receipt, so it was not trusted. If you do trust it, drop it alone.`,
  ];
}

function Verifier(): JSX.Element {
  const [form, setForm] = useState<Form>({ evidence: [], pasted: "", trust: "", apiKey: apiKey.read() });
  const [warning, setWarning] = useState<string>();
  const [isDragging, setDragging] = useState(false);
  const order = useMemo(() => orderOf(form), [form]);
  const verification = useVerification(order, TYPING_MS);
  const change: Change = (changed) => {
    setWarning(undefined);
    setForm((earlier) => ({ ...earlier, confirmsOrigin: false, ...changed }));
  };
  const take = (reading: Promise<[Partial<Form>, string?]>): Promise<void> =>
    reading.then(
      ([changed, remark]) => {
        change(changed);
        setWarning(remark);
      },
      (error) => setWarning(messageOf(error)),
    );

  useEffect(() => {
    const hasFiles = (event: DragEvent): boolean => event.dataTransfer?.types.includes("Files") ?? false;
    document.ondragover = (event) => {
      if (hasFiles(event)) event.preventDefault();
      setDragging(hasFiles(event));
    };
    document.ondragleave = () => setDragging(false);
    document.ondrop = (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      setDragging(false);
      void take(sortDropped(Array.from(event.dataTransfer?.files ?? [])));
    };
  });

  const hasEvidence = form.evidence.length > 0 || form.pasted.trim() !== "";
  const needs = [
    ...(hasEvidence ? [] : ["a receipt"]),
    ...(form.trust.trim() ? [] : ["the key of the provider that signed it"]),
  ];
  return (
    <>
      <div class="intro">
        <h1>Did that model really say that?</h1>
        <p>Your browser runs the model again and compares every bit. Nothing is installed, and nothing is uploaded.</p>
        {IS_SERVED && <Caution />}
      </div>
      <form class="inputs" onSubmit={(event) => event.preventDefault()}>
        <div class={isDragging ? "drop over" : "drop"}>
          <label for="evidence">Receipt</label>
          <input
            id="evidence"
            type="file"
            multiple
            onChange={({ currentTarget }) => change({ evidence: takeFiles(currentTarget), pasted: "" })}
          />
          <p>{escapeText(form.evidence.map(({ name }) => name).join(", ")) || "Drop a file here, or choose one"}</p>
        </div>
        <Field label="Or paste it">
          <textarea
            rows={1}
            spellcheck={false}
            placeholder="base64, or a whole API response"
            value={form.pasted}
            onInput={({ currentTarget }) => change({ pasted: currentTarget.value, evidence: [] })}
          />
        </Field>
        <div class="field">
          <label for="trust">Trusted key</label>
          <textarea
            id="trust"
            rows={3}
            spellcheck={false}
            autocapitalize="off"
            placeholder="tallystick:receipts:…"
            value={form.trust}
            onInput={({ currentTarget }) => change({ trust: currentTarget.value })}
          />
          <small>
            Get it from the provider, never from the receipt's sender. Paste it, or{" "}
            <label class="link">
              open its file
              <input
                type="file"
                class="unseen"
                onChange={({ currentTarget }) => take(readKeys(takeFiles(currentTarget)).then((trust) => [{ trust }]))}
              />
            </label>
            .
          </small>
        </div>
        {warning && (
          <p class="notice" role="alert">
            {escapeText(warning)}
          </p>
        )}
        <ModelOptions form={form} change={change} isSettled={verification?.summary !== undefined} />
        <Demands change={change} />
      </form>
      <Result
        verification={verification}
        waiting={`Give ${needs.join(", and ")}. Checking then starts by itself.`}
        onConfirmOrigin={() => change({ confirmsOrigin: true })}
      />
      <Hosting />
    </>
  );
}

/** The input is emptied, so that the same file can be chosen again once it has changed. */
function takeFiles(input: HTMLInputElement): File[] {
  const files = Array.from(input.files ?? []);
  input.value = "";
  return files;
}

function ModelOptions({ form, change, isSettled }: { form: Form; change: Change; isSettled: boolean }): JSX.Element {
  const [kept, setKept] = useState<Kept[]>([]);
  const refresh = (): Promise<void> => listKept().then(setKept);
  useEffect(() => void refresh(), [isSettled]);
  return (
    <details>
      <summary>Model</summary>
      <p class="remark">
        It is fetched when needed, from this site or else from the hub, and this browser keeps it for next time.
      </p>
      <Field label="Model files" hint="A converted .tlm file, or all the files of a checkpoint.">
        <input
          type="file"
          multiple
          onChange={({ currentTarget }) => change({ modelFiles: Array.from(currentTarget.files ?? []) })}
        />
      </Field>
      {IS_SERVED && (
        <Field label="API key" hint="Only if this server wants one for its model. It goes nowhere else.">
          <input
            type="password"
            autocomplete="off"
            defaultValue={form.apiKey}
            onInput={({ currentTarget }) => {
              apiKey.write(currentTarget.value.trim());
              change({ apiKey: currentTarget.value.trim() });
            }}
          />
        </Field>
      )}
      <ul class="kept">
        {kept.map((model) => (
          <li key={keyOf(model)}>
            <span>
              {model.hub ? `${model.label.origin.repository}` : `Model ${bytesToHex(model.label.id).slice(0, 12)}`},{" "}
              {megabytes(model.blob.size)}
            </span>
            <button type="button" onClick={() => forget(model).then(refresh)}>
              Remove
            </button>
          </li>
        ))}
      </ul>
    </details>
  );
}

function Demands({ change }: { change: Change }): JSX.Element {
  return (
    <details>
      <summary>Compare with what you hold</summary>
      <Field label="Promised model's id">
        <input
          spellcheck={false}
          placeholder="64 hex digits"
          onInput={({ currentTarget }) => change({ modelId: currentTarget.value.trim() || undefined })}
        />
      </Field>
      <Field label="Request that you sent">
        <textarea
          rows={2}
          spellcheck={false}
          placeholder="its JSON"
          onInput={({ currentTarget }) => change({ request: currentTarget.value || undefined })}
        />
      </Field>
      <Field label="Answer that you got">
        <textarea
          rows={2}
          placeholder="its text, or its JSON"
          onInput={({ currentTarget }) => change({ response: currentTarget.value || undefined })}
        />
      </Field>
    </details>
  );
}

function Hosting(): JSX.Element {
  return (
    <footer id="host-it-yourself">
      <h2>Host this page yourself</h2>
      <p>
        A verifier is only as honest as whoever serves it. With a copy of Tallystick that you trust, this writes the
        page to a folder, which any web server can serve:
      </p>
      <pre>{"npx tallystick page --out verifier\npython3 -m http.server --bind 127.0.0.1 --directory verifier"}</pre>
    </footer>
  );
}

mount("verify", <Verifier />);
// The browser looked for the link's target before there was one.
if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
