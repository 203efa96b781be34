// A model that answers requests, and signs and stores a receipt for each turn.

import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { type Listeners, textOf } from "../audit/answer.ts";
import { type Model as Loaded, loadDrafter, loadModel } from "../audit/model.ts";
import {
  type Prepared,
  prepareTurn,
  runPrepared,
  type Turn as SignedTurn,
  type Terms,
  type TurnOptions,
} from "../audit/turn.ts";
import { chainFault, historyOf } from "../audit/verify/chain.ts";
import { TallystickError } from "../contract/errors.ts";
import { stringifyJson, toJson } from "../contract/json.ts";
import type { Drafter } from "../engine/speculation/draft.ts";
import { isOwnedBy } from "../evidence/handle.ts";
import { formatKey, type Signer } from "../evidence/keys.ts";
import { parseRequest } from "../evidence/request.ts";
import { decodeStatement } from "../evidence/statement.ts";
import { openTranscript } from "../evidence/transcript.ts";
import { checkChoice, MODULES, startBackend } from "../host/backends.ts";
import { followSigner, readSignerFile } from "../host/keys.ts";
import { Ledgers } from "../host/ledger/ledgers.ts";
import { DEFAULT_MODEL } from "../host/models.ts";
import { openModelFile } from "../host/shelf.ts";
import type { ModelFile } from "../model/file.ts";
import { toUtf8 } from "../text/utf8.ts";
import type { Request } from "./request.ts";
import { abortable, type Options, openStore, type Setup, setUp } from "./setup.ts";

export interface ModelOptions extends Options {
  /** An Ed25519 private key in PEM, to sign with in place of the home's. */
  signingKeyFile?: string;
  /** The memory for the beginnings of earlier turns. The default is half the model's size, within 128 and 1024. */
  prefixCacheMiB?: number;
  /** False decodes one token at a step. Like `draft`, it changes no byte. */
  speculation?: boolean;
  /** A smaller model with the same tokenizer, to guess tokens with. */
  draft?: string;
}

export interface RunOptions extends Listeners {
  /** Ends the turn within one step. It still resolves, with a receipt, as `cancelled`. */
  signal?: AbortSignal;
}

/** Ends the message of a failure that comes after some text was shown. */
export const UNSIGNED_TEXT = "; the text shown is unchecked and unsigned";

/** Ids and digests are in hex. */
export interface Turn extends Omit<SignedTurn, "logitsDigest" | "receiptId"> {
  modelId: string;
  /** Equal on every machine. */
  logitsDigest: string;
  receiptId: string;
}

export interface Model {
  readonly id: string;
  readonly backend: string;
  /** The public key that signed when it was opened, for those who verify. */
  readonly key: string;
  /** Calls that overlap share batches, which changes no byte. Bytes are taken as the request's exact JSON. */
  run(request: Request | Uint8Array, options?: RunOptions): Promise<Turn>;
  /** Waits for the turns that have started, and frees the memory. */
  close(): Promise<void>;
}

/** `name` is a hub name, a checkpoint folder or a converted file. It is downloaded and converted if need be. */
export function openModel(name?: string, options: ModelOptions = {}): Promise<Model> {
  return SigningModel.open(name, options);
}

async function openNamed(name: string, setup: Setup): Promise<ModelFile> {
  return openModelFile((await openStore(setup).resolve(name, setup.recipe)).path);
}

/** A model that only computes. */
export async function loadNamed(
  name: string | undefined,
  setup: Setup,
  prefixBytes?: number,
): Promise<[Loaded, ModelFile]> {
  await checkChoice(setup.backend, setup);
  const file = await openNamed(name ?? DEFAULT_MODEL, setup);
  const backend = await startBackend(setup.backend, setup, setup.notify, file.program);
  return [await loadModel(file, backend, MODULES, prefixBytes), file];
}

type Guessing = Pick<TurnOptions, "speculation" | "drafter">;

/** What the commands and the server see of a model: a turn in two halves, with the operator's terms. */
export class SigningModel implements Model {
  readonly id: string;
  readonly backend: string;
  readonly key: string;
  readonly loaded: Loaded;
  readonly file: ModelFile;
  readonly ledgers: Ledgers;
  /** It is asked for each turn, so a rotation takes effect at once. */
  readonly signer: () => Promise<Signer>;
  readonly #guessing: Guessing;
  readonly #running = new Set<Promise<unknown>>();
  #isClosed = false;

  static open(name: string | undefined, options: ModelOptions): Promise<SigningModel> {
    return abortable(options, async () => {
      const setup = setUp(options);
      const { signingKeyFile, prefixCacheMiB, speculation, draft } = options;
      if (draft !== undefined && speculation === false)
        throw new TallystickError(
          "bad-input",
          "a draft model is for speculation, so it cannot go with turning that off",
        );
      const given = signingKeyFile === undefined ? undefined : await readSignerFile(signingKeyFile);
      const signer = given ? async () => given : followSigner(setup.home, "receipts", setup.notify);
      const key = formatKey((await signer()).publicKey);
      const ledgers = new Ledgers(setup.home);
      // A ledger that cannot take a receipt is better found before any text is shown.
      await ledgers.write(() => {});
      const draftFile = draft === undefined ? undefined : await openNamed(draft, setup);
      const [loaded, file] = await loadNamed(
        name,
        setup,
        prefixCacheMiB === undefined ? undefined : prefixCacheMiB * 2 ** 20,
      );
      let drafter: Drafter | undefined;
      try {
        drafter = draftFile && (await loadDrafter(draftFile, loaded.backend, MODULES, loaded));
        setup.signal?.throwIfAborted();
      } catch (error) {
        drafter?.close();
        loaded.close();
        throw error;
      }
      if (loaded.isStreamed)
        setup.notify(
          `This model is too large for the ${loaded.backend.name} back end to hold, so each token reads it again.`,
        );
      return new SigningModel({ loaded, file, ledgers, signer, key }, { speculation, drafter });
    });
  }

  private constructor(parts: Pick<SigningModel, "loaded" | "file" | "ledgers" | "signer" | "key">, guessing: Guessing) {
    this.#guessing = guessing;
    this.id = bytesToHex(parts.loaded.id);
    this.backend = parts.loaded.backend.name;
    this.key = parts.key;
    this.loaded = parts.loaded;
    this.file = parts.file;
    this.ledgers = parts.ledgers;
    this.signer = parts.signer;
  }

  async run(request: Request | Uint8Array, options: RunOptions & Terms & TurnOptions = {}): Promise<Turn> {
    const bytes = request instanceof Uint8Array ? request : toUtf8(stringifyJson(toJson(request)), "the request");
    const prepared = this.prepare(bytes, options);
    if (prepared.request.choices === 1) return this.runChoice(prepared, { scope: "library", ...options });
    throw new TallystickError("bad-input", "n must be 1 here; run the request again with other seeds", { field: "n" });
  }

  /** With an `owner`, only that one's receipts can be parents. */
  prepare(request: Uint8Array, terms: Terms, owner?: Uint8Array): Prepared {
    this.#checkOpen();
    const prepared = prepareTurn(this.loaded, request, terms);
    const fault = prepared.request.parent && this.#parentFault(prepared, bytesToHex(prepared.request.parent), owner);
    if (fault) throw new TallystickError("bad-input", `the request cannot be chained: ${fault}`, { field: "parent" });
    return prepared;
  }

  async runChoice(prepared: Prepared, options: TurnOptions): Promise<Turn> {
    this.#checkOpen();
    const running = this.signer().then((signer) =>
      runPrepared(this.loaded, { signer, ledger: this.ledgers }, prepared, { ...options, ...this.#guessing }),
    );
    this.#running.add(running);
    const turn = await running.finally(() => this.#running.delete(running));
    return {
      ...turn,
      modelId: this.id,
      logitsDigest: bytesToHex(turn.logitsDigest),
      receiptId: bytesToHex(turn.receiptId),
    };
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    await Promise.allSettled(this.#running);
    this.loaded.close();
    this.#guessing.drafter?.close();
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new TallystickError("bad-input", "the model is closed");
  }

  /** A verifier blames the signer for a broken chain, so the signer must not take a client's word for one. */
  #parentFault({ request }: Prepared, id: string, owner?: Uint8Array): string | undefined {
    const [parent] = this.ledgers.find((ledger) => ledger.find(id));
    const statement = parent && decodeStatement(parent.payload);
    if (!statement || (owner && !isOwnedBy(statement, owner))) return `its parent ${id} is no receipt of yours here`;
    if (parent.attachment.length === 0) return `its parent ${id} has been erased`;
    if (!equalBytes(statement.model, this.loaded.id)) return `its parent ${id} is of another model`;
    const transcript = openTranscript(parent.attachment, statement, 0);
    const history = historyOf({
      prompt: parseRequest(transcript.inputs.request).prompt,
      text: textOf(this.loaded, transcript),
    });
    return chainFault(history, request.prompt, id);
  }
}
