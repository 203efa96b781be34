import { rowBytes } from "../contract/tensor.ts";
import { bitsOf, narrowReals, powerOfTwo } from "./real.ts";

/** Rounds the rows of one matrix to int8 codes, with a scale for each group. */
export class Q8 {
  readonly group: 32 | 64;
  /** The matrix's exponent, for the rows so far: with it no input can saturate `linear`. */
  exponent = -1024;
  readonly #width: number;

  constructor(width: number) {
    this.#width = width;
    this.group = width % 64 === 32 ? 32 : 64;
  }

  records(numbers: Float32Array, factor: number): Uint8Array {
    const { group } = this;
    const width = this.#width;
    const size = rowBytes({ width, group });
    const rows = numbers.length / width;
    const records = new Int8Array(rows * size);
    const view = new DataView(records.buffer);
    const scales = new Float64Array(Math.ceil(width / group));
    for (let row = 0; row < rows; row++) {
      const weights = numbers.subarray(row * width, (row + 1) * width);
      for (let g = 0; g < scales.length; g++) {
        let top = 0;
        for (let c = g * group; c < Math.min(width, (g + 1) * group); c++) top = Math.max(top, Math.abs(weights[c]));
        scales[g] = (top / 127) * factor;
      }
      const { digits, exponent } = narrowReals(scales, 16);
      view.setInt16(row * size, exponent, true);
      let length = 0;
      for (let g = 0; g < scales.length; g++) {
        view.setInt16(row * size + 2 + 2 * g, digits[g], true);
        if (digits[g] === 0) continue;
        const inverse = factor / (digits[g] * powerOfTwo(exponent));
        for (let c = g * group; c < Math.min(width, (g + 1) * group); c++) {
          const code = Math.min(Math.max(Math.floor(weights[c] * inverse + 0.5), -128), 127);
          records[(row + 1) * size - width + c] = code;
          length += Math.abs(code * digits[g]);
        }
      }
      if (length > 0) this.exponent = Math.max(this.exponent, exponent + bitsOf(length) - 16);
    }
    return new Uint8Array(records.buffer);
  }
}
