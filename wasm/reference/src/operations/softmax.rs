//! The middle of `attention`: from one chunk's dot products to its weights and its denominator.

use crate::cache::BLOCK;
use crate::notation::{bits, round, round_saturating};
use core::ops::Range;

/// Positions in a chunk.
pub const CHUNK: usize = 256;

/// What one query head has found in a chunk. The lists mean something only at the visible positions.
pub struct Matches<'a> {
    pub visible: Range<usize>,
    pub query_exponent: i32,
    pub dots: &'a [i32; CHUNK],
    pub key_exponents: &'a [i16; CHUNK],
    pub value_exponents: &'a [i16; CHUNK],
}

impl Matches<'_> {
    /// How far to the right position j's dot product shifts to become its score in Q12.
    pub fn shift(&self, j: usize) -> i32 {
        -(self.query_exponent + i32::from(self.key_exponents[j]) + 12)
    }
}

pub struct Weights {
    /// Zero at the other positions of a block that has a visible one. A block's sum is at most 2^15 + 32.
    pub w: [i16; CHUNK],
    /// For each such block; at most 15.
    pub t: [i32; CHUNK / BLOCK],
    /// The numerator's exponent.
    pub a: i64,
    /// D, which is below 2^32, and its exponent b.
    pub denominator: i64,
    pub b: i64,
}

/// The blocks that hold any of these positions.
pub fn blocks(positions: &Range<usize>) -> Range<usize> {
    if positions.is_empty() { 0..0 } else { positions.start / BLOCK..positions.end.div_ceil(BLOCK) }
}

pub fn softmax(matches: &Matches, weights: &mut Weights) {
    let visible = || matches.visible.clone();
    let ev = |j: usize| i64::from(matches.value_exponents[j]);
    let (mut n, mut m, mut u) = ([0; CHUNK], [0; CHUNK], [0; CHUNK]);
    for j in visible() {
        let score = round_saturating(matches.dots[j].into(), matches.shift(j), 53);
        n[j] = score >> 12; // |n| ≤ 2^40
        m[j] = power(score) << 8; // 2^23 ≤ m < 2^24
    }
    weights.b = visible().map(|j| n[j]).fold(i64::MIN, i64::max);
    weights.denominator = visible().map(|j| round(m[j], weights.b - n[j])).sum();
    weights.a = visible().map(|j| n[j] + ev(j)).fold(i64::MIN, i64::max);
    for j in visible() {
        u[j] = round(m[j], weights.a - n[j] - ev(j));
    }
    for block in blocks(&matches.visible) {
        let positions = block * BLOCK..(block + 1) * BLOCK;
        let t = block_shift(u[positions.clone()].iter().sum());
        weights.t[block] = t;
        for j in positions {
            weights.w[j] = round(u[j], t).min(32767) as i16;
        }
    }
}

/// A block's t, from its Σ u, which is below 2^30.
pub fn block_shift(sum: i64) -> i32 {
    (bits(sum) - 15).max(0)
}

/// 2^((s mod 4096) / 4096) in Q15, from 32768 to 65525.
fn power(s: i64) -> i64 {
    let t = (s & 4095) * 8;
    let p = 7412 + round(2567 * t, 15);
    let p = 22789 + round(p * t, 15);
    32768 + round(p * t, 15)
}
