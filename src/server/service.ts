// What every route works with.
import type { Declared } from "../evidence/settings.ts";
import type { Gate } from "../library/gate.ts";
import type { SigningModel } from "../library/model.ts";
import type { Setup } from "../library/setup.ts";
import type { Exchange } from "./exchange.ts";
import type { Metrics } from "./metrics.ts";

export interface Service {
  model: SigningModel;
  setup: Setup;
  /** What a request may call the model. The first is the one that answers bear. */
  names: string[];
  declared: Declared;
  gate: Gate;
  mostQueued: number;
  sharesModel: boolean;
  metrics: Metrics;
  /** The back end has failed, and has signed no turn since. A GPU's fault or a flipped weight lasts until a restart. */
  isFaulty: boolean;
  /** The first fires when shutdown begins, and the second when its grace is over. */
  draining: AbortSignal;
  stopping: AbortSignal;
}

export interface Call {
  exchange: Exchange;
  /** A secret that stands for the caller's API key. */
  owner: Uint8Array;
  parameter(name: string): string;
  query(name: string): string | undefined;
}

export type Route = (service: Service, call: Call) => void | Promise<void>;
