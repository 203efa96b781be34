import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { messageOf, TallystickError } from "../../contract/errors.ts";
import type { Json } from "../../contract/json.ts";
import type { Backend } from "../../engine/backend.ts";
import type { Received } from "../../evidence/containers.ts";
import { type Envelope, isSigned } from "../../evidence/envelope.ts";
import { formatKey, type PublicKey } from "../../evidence/keys.ts";
import { Refuted, Undecided } from "../../evidence/refusal.ts";
import { type Message, type Prompt, parseRequest, type Request } from "../../evidence/request.ts";
import { readSigned } from "../../evidence/signed-map.ts";
import { decodeStatement, receiptIdOf, type Statement } from "../../evidence/statement.ts";
import { openTranscript, type Transcript } from "../../evidence/transcript.ts";
import type { ModelFile } from "../../model/file.ts";
import { loadModel, type Model, type Modules } from "../model.ts";
import { declaredSystem } from "../prompt.ts";
import { checkRequest, checkResponse } from "./exchange.ts";
import { checkPrompt, checkSettings } from "./inputs.ts";
import { type Found, findModel, LoadedModels, type Shelf } from "./models.ts";
import { type Replayed, replay } from "./replay.ts";

export interface VerifierOptions {
  trusted: PublicKey[];
  shelf: Shelf;
  modules: Modules;
  /** Called for each model, once a receipt needs it. */
  backend(file: ModelFile): Promise<Backend>;
  /** Kernels of the reference, other than those of `first`, to confirm what `first` found. */
  reference(first: Backend): Promise<Backend>;
  /** What the user holds of the exchange. */
  request?: Json;
  response?: string;
}

/** What a verified receipt proves. */
export interface Certified extends Replayed {
  key: PublicKey;
  statement: Statement;
  transcript: Transcript;
  origin: Found["origin"];
  /** The operator's system prompt, if one was declared and applied. */
  system: Message[];
  prompt: Prompt;
  parent: string | null;
  chain: "none" | "linked" | "parent-absent";
  backend: Backend;
  replayMs: number;
}

/** Has either `certified` or `refusal`. */
export interface Finding {
  /** Null if not even the envelope could be read. */
  receiptId: string | null;
  certified?: Certified;
  refusal?: Refuted | Undecided;
}

/** Checks receipts, one at a time. `linkChains` then checks them against each other. */
export class Verifier {
  readonly #options: VerifierOptions;
  readonly #models: LoadedModels;

  constructor(options: VerifierOptions) {
    this.#options = options;
    this.#models = new LoadedModels(async (file) => loadModel(file, await options.backend(file), options.modules));
  }

  /** Never throws: a failure here says nothing against a receipt, so it leaves it undecided. */
  async verify(received: Received): Promise<Finding> {
    const receiptId = bytesToHex(receiptIdOf(received.envelope.payload));
    try {
      return { receiptId, certified: await this.#checklist(received) };
    } catch (error) {
      return { receiptId, refusal: toRefusal(error) };
    }
  }

  close(): void {
    this.#models.close();
  }

  async #checklist({ envelope, offset, response }: Received): Promise<Certified> {
    const options = this.#options;
    checkSignature(envelope, offset);
    const statement = decodeStatement(envelope.payload);
    const key = checkTrust(envelope, options.trusted);
    const transcript = openTranscript(envelope.attachment, statement, offset);
    const { inputs } = transcript;
    const { file, origin } = await findModel(options.shelf, statement);
    const model = await this.#models.get(file);

    const startedMs = performance.now();
    const request = readSigned("settings", () => parseRequest(inputs.request));
    checkSettings(model, request, inputs);
    checkPrompt(model, request, inputs, statement);
    const replayed = await this.#replay(model, file, statement, transcript);
    const replayMs = performance.now() - startedMs;

    if (options.request !== undefined) checkRequest(options.request, transcript);
    for (const held of [options.response, response]) {
      if (held !== undefined) checkResponse(held, replayed.text, transcript);
    }
    const parent = checkParent(request, statement);
    const { prompt } = request;
    const system = prompt.mode === "chat" ? declaredSystem(inputs.declared) : [];
    const chain = parent ? "parent-absent" : "none";
    const { backend } = model;
    return { ...replayed, key, statement, transcript, origin, system, prompt, parent, chain, backend, replayMs };
  }

  /** Only the reference can refute, on weights that it has read and hashed anew. */
  async #replay(model: Model, file: ModelFile, statement: Statement, transcript: Transcript): Promise<Replayed> {
    try {
      return await replay(model, statement, transcript);
    } catch (error) {
      if (!(error instanceof Refuted)) throw error;
      const reference = await loadModel(file, await this.#options.reference(model.backend), this.#options.modules);
      await replay(reference, statement, transcript).finally(() => reference.close());
      const { name, detail } = model.backend;
      const fault = `the ${name} back end here (${detail}) is faulty: it found that ${error.message}`;
      throw new Undecided("verifier-fault", `${fault}, and the reference agrees with the receipt`);
    }
  }
}

function checkSignature(envelope: Envelope, offset: number): void {
  if (!isSigned(envelope)) throw new Refuted("signature", "file", `the signature at byte ${offset} does not hold`);
}

function checkTrust({ key: bytes }: Envelope, trusted: PublicKey[]): PublicKey {
  const key: PublicKey = { role: "receipts", bytes };
  const roles = trusted.filter((other) => equalBytes(other.bytes, bytes)).map(({ role }) => role);
  if (roles.includes(key.role)) return key;
  if (roles.length > 0) throw new Undecided("wrong-role", `${formatKey(key)} is trusted only for ${roles[0]}`);
  const remedy = "get the signer's key from the signer, not from the receipt, and pass it with --trust";
  throw new Undecided("untrusted-key", `it is signed by ${formatKey(key)}, which is not trusted; ${remedy}`);
}

function checkParent(request: Request, statement: Statement): string | null {
  const [asked, stated] = [request.parent, statement.parent].map((id) => (id ? bytesToHex(id) : null));
  if (asked === stated) return stated;
  throw new Refuted("chain", "signer", `the request's parent is ${asked}, and the statement's is ${stated}`);
}

function toRefusal(error: unknown): Refuted | Undecided {
  if (error instanceof Refuted || error instanceof Undecided) return error;
  const code = error instanceof TallystickError ? error.code : undefined;
  const keepsCode = code === "newer-format" || code === "model-unavailable" || code === "local-limit";
  return new Undecided(keepsCode ? code : "verifier-fault", messageOf(error));
}
