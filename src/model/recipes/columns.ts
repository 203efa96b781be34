import type { Weights } from "../safetensors.ts";

// A few channels of a trained model carry values tens to thousands of times the rest, and their weights' errors count
// that much more. No text is needed to find them: training shrinks the columns that read such a channel.

const SAMPLE_ROWS = 256;
const MOST_UNUSUAL = 8;

/** Each column's mean magnitude over the first rows, as a share of the median column's. */
export async function columnSizes(weights: Weights): Promise<Float64Array> {
  const { rows, width } = weights;
  const sample = await weights.read(0, Math.min(rows, SAMPLE_ROWS));
  const sums = new Float64Array(width);
  for (let start = 0; start < sample.length; start += width) {
    for (let column = 0; column < width; column++) sums[column] += Math.abs(sample[start + column]);
  }
  const median = sums.toSorted()[width >> 1];
  return sums.map((sum) => (median === 0 ? 1 : Math.min(Math.max(sum / median, 1 / MOST_UNUSUAL), MOST_UNUSUAL)));
}

/** An embedding writes the loud channels and does not shrink them, so there the large columns matter. */
export function importanceOf(sizes: Float64Array, isEmbedding: boolean): Float64Array {
  return sizes.map((size) => {
    const fourth = size * size * (size * size);
    return isEmbedding ? fourth : 1 / fourth;
  });
}
