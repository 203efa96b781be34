//! `attention`'s inner products and weights.

use super::{load, load_pair, store};
use crate::cache::{BLOCK, LANES, Lists};
use crate::operations::attention::Kernel;
use crate::operations::softmax::{self, CHUNK, Matches, Weights, block_shift, blocks};
use core::arch::wasm32::*;
use core::array::from_fn;

#[derive(Default)]
pub struct Simd<'cache> {
    /// For each run of LANES lists, `pairs` stripes, which hold two numbers of each list.
    stripes: &'cache [[i16; 2 * LANES]],
    pairs: usize,
}

impl<'cache> Kernel<'cache> for Simd<'cache> {
    fn load(&mut self, lists: Lists, words: &'cache [i16]) {
        *self = Simd { stripes: words.as_chunks().0, pairs: lists.length.div_ceil(2) };
    }

    #[inline(never)]
    fn multiply(&mut self, other: &[i16], products: &mut [i32]) {
        let (pairs, _) = other.as_chunks();
        for (stripes, products) in self.stripes.chunks_exact(self.pairs).zip(products.as_chunks_mut::<LANES>().0) {
            // Every partial sum that counts fits 32 bits, like the whole.
            let mut sums = [i32x4_splat(0); LANES / 4];
            for (stripe, pair) in stripes.iter().zip(pairs) {
                let pair = load_pair(pair);
                sums = from_fn(|k| i32x4_add(sums[k], i32x4_dot_i16x8(load(&stripe[8 * k..]), pair)));
            }
            for (products, sum) in products.chunks_exact_mut(4).zip(sums) {
                store(products, sum);
            }
        }
    }

    fn softmax(matches: &Matches, weights: &mut Weights) {
        // A position that is not visible gets an n so far below the others, by 2^18, that it weighs nothing.
        let mut scores = [i32::MIN; CHUNK];
        if small_scores(matches, &mut scores) {
            weigh(matches, &scores, weights);
        } else {
            softmax::softmax(matches, weights);
        }
    }
}

/// Writes the visible scores, and tells whether each came from a shift by 1 to 32, so that it is right and at most
/// 2^30 in magnitude. With real weights, only a key or query of zeros shifts otherwise.
#[expect(clippy::needless_range_loop, reason = "j is a position, which indexes several lists")]
fn small_scores(matches: &Matches, scores: &mut [i32; CHUNK]) -> bool {
    let mut union = 0;
    for j in matches.visible.start..matches.visible.end.min(CHUNK) {
        let shift = (matches.shift(j) - 1) as u32;
        union |= shift;
        scores[j] = (matches.dots[j].wrapping_shr(shift) + 1) >> 1; // |dot| < 2^31 − 1
    }
    union < 32
}

/// The rest of the reference's `softmax`, four positions at a time.
fn weigh(matches: &Matches, scores: &[i32; CHUNK], weights: &mut Weights) {
    let zero = i32x4_splat(0);
    let (scores, _) = scores.as_chunks::<BLOCK>();
    let (value_exponents, _) = matches.value_exponents.as_chunks::<BLOCK>();
    // The scores and value exponents of a block's positions 4k to 4k + 3.
    let four = |block: usize, k: usize| {
        // SAFETY: it reads the four numbers of the slice.
        let ev = unsafe { i32x4_load_extend_i16x4(value_exponents[block][4 * k..][..4].as_ptr()) };
        (load(&scores[block][4 * k..]), ev)
    };

    let (mut a, mut b) = (i32x4_splat(i32::MIN), i32x4_splat(i32::MIN));
    for block in blocks(&matches.visible) {
        for (score, ev) in (0..BLOCK / 4).map(|k| four(block, k)) {
            let n = i32x4_shr(score, 12);
            (a, b) = (i32x4_max(a, i32x4_add(n, ev)), i32x4_max(b, n));
        }
    }
    weights.a = lanes(a).fold(i64::MIN, i64::max);
    weights.b = lanes(b).fold(i64::MIN, i64::max);
    let (a, b) = (i32x4_splat(weights.a as i32), i32x4_splat(weights.b as i32));

    let mut denominator = zero; // each lane is below 64·2^24
    let mut u = [zero; BLOCK / 4];
    for block in blocks(&matches.visible) {
        let mut sum = zero;
        for (k, u) in u.iter_mut().enumerate() {
            let (score, ev) = four(block, k);
            let (n, m) = (i32x4_shr(score, 12), i32x4_shl(power(score), 8));
            denominator = i32x4_add(denominator, round_each(m, i32x4_sub(b, n)));
            *u = round_each(m, i32x4_sub(a, i32x4_add(n, ev)));
            sum = i32x4_add(sum, *u);
        }
        let t = block_shift(lanes(sum).sum());
        weights.t[block] = t;
        let round = |u| i32x4_shr(i32x4_add(u, i32x4_splat((1 << t) >> 1)), t as u32);
        for (w, u) in weights.w[block * BLOCK..].chunks_exact_mut(8).zip(u.chunks_exact(2)) {
            store(w, i16x8_narrow_i32x4(round(u[0]), round(u[1]))); // saturates at 32767
        }
    }
    weights.denominator = lanes(denominator).sum();
}

/// The reference's `power`. t and p are below 2^15, so they live in the low halves of the lanes.
fn power(s: v128) -> v128 {
    let t = i32x4_shl(v128_and(s, i32x4_splat(4095)), 3);
    let step = |p, constant| i32x4_add(i32x4_splat(constant), i16x8_q15mulr_sat(p, t));
    step(step(step(i32x4_splat(2567), 7412), 22789), 32768)
}

/// round(m, shift) with a shift for each lane, for 2^23 ≤ m < 2^24 and shift ≥ 0.
///
/// SIMD128 has no such shift, so it goes through a float, with no rounding: m fits the 24-bit significand, lowering
/// the exponent field divides by a power of two, and the truncation is a floor. From a shift of 25 on, the result is 0.
fn round_each(m: v128, shift: v128) -> v128 {
    let halvings = i32x4_sub(i32x4_min(shift, i32x4_splat(25)), i32x4_splat(1));
    let doubled = i32x4_trunc_sat_f32x4(i32x4_sub(f32x4_convert_i32x4(m), i32x4_shl(halvings, 23)));
    i32x4_shr(i32x4_add(doubled, i32x4_splat(1)), 1)
}

fn lanes(vector: v128) -> impl Iterator<Item = i64> {
    let mut lanes = [0i32; 4];
    store(&mut lanes, vector);
    lanes.into_iter().map(i64::from)
}
