// The routes for receipts, the ledger's proofs and traces.
import { equalBytes } from "@noble/curves/utils.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { SUITE_ID, suiteModel } from "../audit/trace/suite.ts";
import { joinBytes } from "../contract/digest.ts";
import { formatSaved, signCheckpoint } from "../evidence/checkpoint.ts";
import type { Envelope } from "../evidence/envelope.ts";
import { isOwnedBy, nameTag } from "../evidence/handle.ts";
import { formatKey } from "../evidence/keys.ts";
import { isRefusal } from "../evidence/refusal.ts";
import { decodeStatement } from "../evidence/statement.ts";
import { withLineage } from "../evidence/succession.ts";
import { decodeWork } from "../evidence/trace.ts";
import { Tape } from "../host/scratch.ts";
import { traceFile, traceOn } from "../library/tracing.ts";
import { HttpError } from "./errors.ts";
import type { Call, Route, Service } from "./service.ts";

const BINARY = "application/octet-stream";
const TEXT = "text/plain; charset=utf-8";

/** A completion's receipts, or the one with this receipt id, in the ledger's order. Another caller's are not there. */
function ownReceipts({ model }: Service, { owner, parameter }: Call): Envelope[] {
  const id = parameter("id");
  const found = model.ledgers.find((ledger) =>
    /^[0-9a-f]{64}$/.test(id) ? ledger.find(id) : ledger.findTagged(nameTag(id)).reverse(),
  );
  const own = found.filter(({ payload }) => isOwnedBy(decodeStatement(payload), owner));
  if (own.length > 0) return own;
  throw new HttpError(404, "receipt_not_found", "you have no receipt with this id here; a turn gets one when it ends");
}

export const receipts: Route = async (service, call) => {
  const signer = await service.model.signer();
  call.exchange.send(BINARY, joinBytes(ownReceipts(service, call).map((receipt) => withLineage(signer, receipt))));
};

function readSize({ query }: Call, name: string, least: number, most: number): number | undefined {
  const text = query(name);
  if (text === undefined) return undefined;
  if (/^\d{1,16}$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new HttpError(400, "bad-input", `${name} must be a size from ${least} to ${most}`, name);
}

/** Each receipt with its inclusion proof: under the ledger as it is, or as it was at `size`. */
export const inclusion: Route = async (service, call) => {
  const { ledgers } = service.model;
  const signer = await service.model.signer();
  const places = ownReceipts(service, call).map(({ payload }) => decodeStatement(payload));
  const [{ ledger: id }] = places;
  const now = await ledgers.head(id);
  const size = readSize(call, "size", Math.max(...places.map(({ index }) => index + 1)), now.size) ?? now.size;
  const signed = signCheckpoint(
    ledgers.read(id, (ledger) => ledger.head(size)),
    signer,
  );
  const excerpts = places
    .filter(({ ledger }) => equalBytes(ledger, id))
    .map(({ index }) => ({ checkpoint: signed, first: index, single: true }));
  call.exchange.send(BINARY, joinBytes([...ledgers.export(signer, excerpts)]));
};

/** With `since`, also the proof that it extends the ledger as it was at that size. */
export const checkpoint: Route = async ({ model: { ledgers, signer } }, call) => {
  const signed = await ledgers.checkpoint(ledgers.choose(), await signer());
  const since = readSize(call, "since", 0, signed.size);
  call.exchange.send(TEXT, formatSaved(ledgers.withConsistency(signed, since)));
};

export const publicKey: Route = async ({ model }, { exchange }) =>
  exchange.send(TEXT, `${formatKey((await model.signer()).publicKey)}\n`);

/** One at a time, since each loads the model again and writes its leaves to the disk. */
export function traces(): Route {
  let isBusy = false;
  return async (service, call) => {
    const { exchange, parameter } = call;
    const isSuite = parameter("model") === bytesToHex(SUITE_ID);
    if (!isSuite && parameter("model") !== service.model.id) {
      throw new HttpError(
        404,
        "model_not_found",
        `this server traces only the built-in suite and model ${service.model.id}`,
        "model",
      );
    }
    const body = await exchange.readBody();
    if (isBusy) throw new HttpError(429, "queue_full", "this server makes one trace at a time");
    isBusy = true;
    const tape = new Tape();
    try {
      await sendTrace(service, call, isSuite, body, tape);
    } catch (error) {
      throw isRefusal(error) ? new HttpError(400, "bad-input", error.message) : error;
    } finally {
      tape.close();
      isBusy = false;
    }
  };
}

async function sendTrace(
  { model, setup, draining }: Service,
  { exchange }: Call,
  isSuite: boolean,
  body: Uint8Array,
  tape: Tape,
): Promise<void> {
  const work = decodeWork(body);
  const [file, signer] = [isSuite ? await suiteModel() : model.file, await model.signer()];
  const progress = (): void => {
    for (const signal of [exchange.closed, draining]) signal.throwIfAborted();
  };
  const trace = await traceOn({ ...setup, progress }, file, work, signer, tape);
  exchange.start(BINARY);
  for await (const piece of traceFile(trace, signer)) await exchange.writeInTurn(piece);
  exchange.end();
}
