//! `attention`, for one query head at several positions of a sequence. They go through the cache together, so that
//! each block is loaded, and in the ring transformed, only once. The caller merges the heads.

use super::softmax::{self, CHUNK, Matches, Weights, blocks};
use super::store::fit;
use crate::arithmetic::{Arithmetic, N, prepare};
use crate::cache::{BLOCK, Block, Lists, WIDEST_HEAD};
use crate::notation::round;
use crate::value::{Value, divide};
use core::ops::Range;

/// The parts of `attention` that can be done in more than one way.
pub trait Kernel<'cache> {
    /// Takes a block's keys or values, for the calls to `multiply` that follow.
    fn load(&mut self, lists: Lists, words: &'cache [i16]);

    /// The dot product of each loaded list with `other`, which has zeros past the lists' length.
    fn multiply(&mut self, other: &[i16], products: &mut [i32]);

    fn softmax(matches: &Matches, weights: &mut Weights) {
        softmax::softmax(matches, weights);
    }
}

/// The reference's kernel, in either arithmetic.
pub struct Scalar<A: Arithmetic> {
    lists: Lists,
    list: [i16; WIDEST_HEAD],
    loaded: [A::Piece; BLOCK * WIDEST_HEAD / N],
    other: [A::Piece; WIDEST_HEAD / N],
}

impl<A: Arithmetic> Kernel<'_> for Scalar<A> {
    fn load(&mut self, lists: Lists, words: &[i16]) {
        self.lists = lists;
        let list = &mut self.list[..lists.length];
        for (which, pieces) in self.loaded.chunks_exact_mut(lists.length.div_ceil(N)).take(lists.count).enumerate() {
            for (i, number) in list.iter_mut().enumerate() {
                *number = words[lists.index(which, i)];
            }
            prepare(list, A::left, pieces);
        }
    }

    fn multiply(&mut self, other: &[i16], products: &mut [i32]) {
        let other = prepare(&other[..self.lists.length], A::right, &mut self.other);
        for (product, list) in products[..self.lists.count].iter_mut().zip(self.loaded.chunks_exact(other.len())) {
            // A score's dot product is below 46312² < 2^31, and a block sum is at most (2^15 + 32)·(2^15 − 1) < 2^31.
            *product = A::dot(list, other) as i32;
        }
    }
}

/// Below any a or b, whose magnitudes are below 2^41. Folding into zero at this exponent changes nothing.
const BEFORE_ANY_CHUNK: i64 = -(1 << 42);

/// One query head on its way through the chunks.
pub struct Query {
    visible: Range<usize>,
    q: [i16; WIDEST_HEAD],
    exponent: i32,
    // For the chunk at hand:
    dots: [i32; CHUNK],
    weights: Weights,
    /// Below 2^48.
    chunk_numerator: [i64; WIDEST_HEAD],
    // Folded over at most 2^12 chunks, so below 2^60 and 2^44:
    numerator: [i64; WIDEST_HEAD],
    a: i64,
    denominator: [i64; 1],
    b: i64,
}

impl Query {
    pub fn start(&mut self, head: Value, position: usize, window: usize) {
        let width = head.digits.len();
        self.visible = (position + 1).saturating_sub(window)..position + 1;
        self.q[..width.next_multiple_of(2)].fill(0);
        self.exponent = fit(head, &mut self.q[..width]);
        self.numerator[..width].fill(0);
        (self.a, self.denominator, self.b) = (BEFORE_ANY_CHUNK, [0], BEFORE_ANY_CHUNK);
    }

    /// The head's result.
    pub fn finish(&self, output: &mut [i32]) -> i32 {
        let numerator = self.numerator[..output.len()].iter().copied();
        divide(numerator, (self.a - self.b) as i32, self.denominator[0], 0, output) // |a − b| ≤ 1024, D ≥ 2^23
    }

    fn sees(&self, block: usize) -> bool {
        blocks(&self.visible).contains(&block)
    }
}

/// Takes queries, started at consecutive positions, through all that they see. `cache` finds a block by its number.
pub fn attention<'cache, K: Kernel<'cache>>(
    queries: &mut [Query],
    width: usize,
    cache: impl Fn(usize) -> Block<&'cache [i16]>,
    kernel: &mut K,
) {
    let visible = queries[0].visible.start..queries[queries.len() - 1].visible.end;
    let (mut key_exponents, mut value_exponents, mut sums) = ([0; CHUNK], [0; CHUNK], [0; WIDEST_HEAD]);
    for start in (visible.start / CHUNK * CHUNK..visible.end).step_by(CHUNK) {
        let in_chunk = |all: &Range<usize>| all.start.saturating_sub(start)..all.end.saturating_sub(start).min(CHUNK);
        let chunk = blocks(&in_chunk(&visible)).map(|k| (start / BLOCK + k, k, k * BLOCK..(k + 1) * BLOCK));

        for (number, _, positions) in chunk.clone() {
            let block = cache(number);
            key_exponents[positions.clone()].copy_from_slice(block.key_exponents);
            value_exponents[positions.clone()].copy_from_slice(block.value_exponents);
            kernel.load(Lists::keys(width), block.keys);
            for query in queries.iter_mut().filter(|query| query.sees(number)) {
                kernel.multiply(&query.q, &mut query.dots[positions.clone()]);
            }
        }

        for query in queries.iter_mut().filter(|query| !in_chunk(&query.visible).is_empty()) {
            let matches = Matches {
                visible: in_chunk(&query.visible),
                query_exponent: query.exponent,
                dots: &query.dots,
                key_exponents: &key_exponents,
                value_exponents: &value_exponents,
            };
            K::softmax(&matches, &mut query.weights);
            query.chunk_numerator[..width].fill(0);
        }

        for (number, k, positions) in chunk {
            kernel.load(Lists::values(width), cache(number).values);
            for query in queries.iter_mut().filter(|query| query.sees(number)) {
                kernel.multiply(&query.weights.w[positions.clone()], &mut sums);
                for (total, &sum) in query.chunk_numerator[..width].iter_mut().zip(&sums) {
                    *total += i64::from(sum) << query.weights.t[k];
                }
            }
        }

        for query in queries.iter_mut().filter(|query| !in_chunk(&query.visible).is_empty()) {
            let Weights { a, denominator, b, .. } = query.weights;
            query.a = fold(&mut query.numerator[..width], query.a, &query.chunk_numerator, a);
            query.b = fold(&mut query.denominator, query.b, &[denominator], b);
        }
    }
}

/// Folds (`next`, b) into (`sums`, a), and returns their new exponent.
fn fold(sums: &mut [i64], a: i64, next: &[i64], b: i64) -> i64 {
    let c = a.max(b);
    for (sum, &term) in sums.iter_mut().zip(next) {
        *sum = round(*sum, c - a) + round(term, c - b);
    }
    c
}
