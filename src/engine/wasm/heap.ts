import { TallystickError } from "../../contract/errors.ts";
import { MEMORY_PAGE_BYTES, MEMORY_PAGES } from "./module.ts";

const MiB = 2 ** 20;

/** A cache line, so that threads which write to different regions do not slow each other. */
export const ALIGNMENT = 64;

/** Addresses have 32 bits, and the one past a region's end must not wrap to 0. */
const END = MEMORY_PAGES * MEMORY_PAGE_BYTES - ALIGNMENT;

/** Growing interrupts every thread, while a page that is never touched costs nothing. */
const SPARE_PAGES = 256;

export interface Region {
  address: number;
  bytes: number;
}

type View<Elements> = new (buffer: ArrayBuffer, byteOffset: number, length: number) => Elements;

/** Hands out regions of a WebAssembly memory, first fit. A region holds whatever was there before. */
export class Heap {
  readonly #memory: WebAssembly.Memory;
  /** Free regions below `top`, in order, none touching another. */
  readonly #gaps: Region[] = [];
  #top: number;

  constructor(memory: WebAssembly.Memory, start: number) {
    this.#memory = memory;
    this.#top = start;
  }

  /** `purpose` finishes the sentence "… needs so much memory for". */
  allocate(size: number, purpose: string): Region {
    const bytes = Math.ceil(size / ALIGNMENT) * ALIGNMENT;
    const index = this.#gaps.findIndex((gap) => gap.bytes >= bytes);
    if (index < 0) return this.#extend(bytes, purpose);
    const { address, bytes: room } = this.#gaps[index];
    this.#gaps.splice(index, 1, ...(room > bytes ? [{ address: address + bytes, bytes: room - bytes }] : []));
    return { address, bytes };
  }

  free(region: Region): void {
    const gaps = this.#gaps;
    const before = gaps.findLastIndex((gap) => gap.address < region.address);
    let first = before + 1;
    let last = first;
    let { address } = region;
    let end = endOf(region);
    if (before >= 0 && endOf(gaps[before]) === address) address = gaps[--first].address;
    if (gaps[last]?.address === end) end = endOf(gaps[last++]);
    if (end === this.#top) this.#top = address;
    gaps.splice(first, last - first, ...(address === this.#top ? [] : [{ address, bytes: end - address }]));
  }

  /** Good until the next allocation, which may replace the memory's buffer. */
  view<Elements>(type: View<Elements>, address: number, length: number): Elements {
    return new type(this.#memory.buffer, address, length);
  }

  #extend(bytes: number, purpose: string): Region {
    const end = this.#top + bytes;
    const refuse = (reason: string, cause?: unknown): never => {
      const need = `needs ${Math.ceil(bytes / MiB)} MiB for ${purpose}, and so ${Math.ceil(end / MiB)} MiB in all`;
      throw new TallystickError("out-of-memory", `the wasm back end ${need}, but ${reason}`, { cause });
    };
    if (end > END) refuse("WebAssembly stops at 4096 MiB");
    const pages = this.#memory.buffer.byteLength / MEMORY_PAGE_BYTES;
    const needed = Math.ceil(end / MEMORY_PAGE_BYTES);
    try {
      if (needed > pages) this.#memory.grow(Math.min(needed + SPARE_PAGES, MEMORY_PAGES) - pages);
    } catch (error) {
      refuse("the system has no more to give", error);
    }
    this.#top = end;
    return { address: end - bytes, bytes };
  }
}

/** A region that moves when it must grow, and then loses its contents. */
export class Space {
  readonly #heap: Heap;
  readonly #purpose: string;
  #region: Region | undefined;

  constructor(heap: Heap, purpose: string) {
    this.#heap = heap;
    this.#purpose = purpose;
  }

  /** The address of at least `bytes` bytes. */
  reserve(bytes: number): number {
    if (this.#region && this.#region.bytes < bytes) {
      this.#heap.free(this.#region);
      this.#region = undefined;
    }
    this.#region ??= this.#heap.allocate(Math.max(bytes, 1), this.#purpose);
    return this.#region.address;
  }
}

function endOf(region: Region): number {
  return region.address + region.bytes;
}
