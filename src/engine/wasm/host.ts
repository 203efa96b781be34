// All that is built on the reference module, given a way to read it and to start threads.
import { messageOf, TallystickError } from "../../contract/errors.ts";
import { remember } from "../../contract/remember.ts";
import type { Arithmetic, Backend, SealReference } from "../backend.ts";
import { selfTest } from "../self-test.ts";
import { CrewPool, type Spawn } from "./crew.ts";
import { createWasmBackend } from "./machine.ts";
import { type Compiled, compileReference } from "./module.ts";
import { WasmSealReference } from "./seal.ts";

export interface WasmOptions {
  arithmetic: Arithmetic;
  threads: number;
  /** Selects the plain reference for `linear` and `attention` too. */
  scalar?: boolean;
}

/** One serves a whole process, so that its back ends share idle workers and the optimised code. */
export class WasmHost {
  readonly #read: () => Promise<Uint8Array>;
  readonly #spawn?: Spawn;
  readonly #modules = new Map<boolean, Promise<Compiled>>();
  readonly #pools = new Map<number, CrewPool>();

  /** Without `spawn`, everything runs on the calling thread, and no memory is shared. */
  constructor(read: () => Promise<Uint8Array>, spawn?: Spawn) {
    this.#read = read;
    this.#spawn = spawn;
  }

  /** Not yet tested. */
  async backend({ arithmetic, threads, scalar }: WasmOptions): Promise<Backend> {
    if (!Number.isInteger(threads) || threads < 1) throw new RangeError(`${threads} is not a number of threads`);
    const spawn = this.#spawn;
    const compiled = await this.#compile(spawn !== undefined);
    const crews = remember(this.#pools, threads, () => new CrewPool(compiled, spawn && { threads, spawn }));
    return createWasmBackend(crews, arithmetic, scalar);
  }

  async start(options: WasmOptions): Promise<Backend> {
    const backend = await this.backend(options);
    await selfTest(backend);
    return backend;
  }

  /** Reference kernels that `first` did not use: the plain ones, if it used the SIMD ones. */
  startReference(first: Backend, threads: number): Promise<Backend> {
    return this.start({
      arithmetic: "direct",
      threads,
      scalar: first.name === "wasm" && first.arithmetic === "direct",
    });
  }

  /** Judges fault proofs: the plain reference, in the ring. It shares no inner product with a fast kernel. */
  startJudge(): Promise<Backend> {
    return this.start({ arithmetic: "ring", threads: 1 });
  }

  async sealReference(): Promise<SealReference> {
    return new WasmSealReference(await this.#compile(false));
  }

  #compile(shared: boolean): Promise<Compiled> {
    return remember(this.#modules, shared, async () => {
      const bytes = await this.#read().catch((error) => {
        throw new TallystickError("backend-unavailable", `cannot read the WebAssembly reference: ${messageOf(error)}`);
      });
      return compileReference(bytes, shared);
    });
  }
}
