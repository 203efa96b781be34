//! `linear`'s totals, for eight rows of a matrix at once.
//!
//! A panel is those rows' records, interleaved 16 bits at a time. So one vector holds their exponents, one their
//! scales for a group, and one their codes for two columns. Each row has a lane to itself, so no sum crosses lanes.
//! With 4-bit indices a vector holds four columns, and is expanded to two of codes before use.

use super::{load, load_codes, load_pair, look_up, store};
use crate::tensor::Matrix;
use core::arch::wasm32::*;
use core::array::from_fn;

pub const PANEL_ROWS: usize = 8;

/// The same two bytes of each record.
pub type Stripe = [[u8; 2]; PANEL_ROWS];

/// Four indices swap their middle two in a panel, so that the low halves of the two bytes are one pair of columns.
fn swap_middle([first, second]: [u8; 2]) -> [u8; 2] {
    [(first & 15) | (second << 4), (first >> 4) | (second & 0xf0)]
}

pub fn pack(matrix: &Matrix, record: &[u8], lane: usize, panel: &mut [Stripe]) {
    let (words, odd) = record.as_chunks();
    for (stripe, word) in panel.iter_mut().zip(words) {
        stripe[lane] = *word;
    }
    if let [code] = *odd {
        panel[words.len()][lane] = [code, 0];
    }
    if matrix.levels().is_some() {
        for stripe in &mut panel[1 + matrix.groups()..] {
            stripe[lane] = swap_middle(stripe[lane]);
        }
    }
}

/// Gives the record back. `buffer` has a word for each stripe.
pub fn unpack<'a>(matrix: &Matrix, panel: &[Stripe], lane: usize, buffer: &'a mut [[u8; 2]]) -> &'a [u8] {
    let indices = if matrix.levels().is_some() { 1 + matrix.groups() } else { panel.len() };
    for (index, (word, stripe)) in buffer.iter_mut().zip(panel).enumerate() {
        *word = if index < indices { stripe[lane] } else { swap_middle(stripe[lane]) };
    }
    &buffer.as_flattened()[..matrix.record_bytes()]
}

/// A panel's scales, and a stripe of codes for each pair of columns. Indices are expanded into `buffer`.
pub fn split<'a>(matrix: &Matrix, panel: &'a [Stripe], buffer: &'a mut [Stripe]) -> [&'a [Stripe]; 2] {
    let (scales, stored) = panel[1..].split_at(matrix.groups());
    let Some(levels) = matrix.levels().map(|levels| load(levels)) else { return [scales, stored] };
    for (indices, pairs) in stored.iter().zip(buffer.as_chunks_mut::<2>().0) {
        for (stripe, codes) in pairs.iter_mut().zip(look_up(levels, load(indices))) {
            store(stripe.as_flattened_mut(), codes);
        }
    }
    if matrix.width % 2 == 1 {
        buffer[matrix.width / 2].iter_mut().for_each(|pair| pair[1] = 0);
    }
    [scales, &buffer[..matrix.width.div_ceil(2)]]
}

pub fn shifts(matrix: &Matrix, panel: &[Stripe]) -> [i32; PANEL_ROWS] {
    panel[0].map(|exponent| matrix.shift(i16::from_le_bytes(exponent)))
}

/// The totals of each input with each row. An input of odd width is padded with any number: its code is 0.
/// Four inputs keep eight sums in registers, which is as many as x86 has room for.
#[inline(never)]
pub fn totals<const INPUTS: usize>(
    matrix: &Matrix,
    [scales, codes]: [&[Stripe]; 2],
    inputs: [&[[i16; 2]]; INPUTS],
    totals: &mut [[i64; PANEL_ROWS]; 4],
) {
    // `fill` would be a call out of WebAssembly.
    let zero = core::hint::black_box(i64x2_splat(0));
    totals[..INPUTS].as_flattened_mut().chunks_exact_mut(2).for_each(|totals| store(totals, zero));
    let pairs = matrix.group / 2;
    for (group, (scales, codes)) in scales.iter().zip(codes.chunks(pairs)).enumerate() {
        let sums = group_sums::<INPUTS>(codes, from_fn(|input| &inputs[input][group * pairs..][..codes.len()]));
        let scales = load(scales);
        let scales = [i32x4_extend_low_i16x8(scales), i32x4_extend_high_i16x8(scales)];
        for (totals, sums) in totals.iter_mut().zip(sums) {
            for half in 0..2 {
                // Each product is below 2^44, and a total below 2^54.
                let products = [
                    i64x2_extmul_low_i32x4(sums[half], scales[half]),
                    i64x2_extmul_high_i32x4(sums[half], scales[half]),
                ];
                for (totals, product) in totals[4 * half..].chunks_exact_mut(2).zip(products) {
                    store(totals, i64x2_add(load(totals), product));
                }
            }
        }
    }
}

/// Σ code·a over a group, for each input and each half of the panel. Each is below 128·2^7·2^15 = 2^29.
#[inline(always)]
fn group_sums<const INPUTS: usize>(codes: &[Stripe], inputs: [&[[i16; 2]]; INPUTS]) -> [[v128; 2]; INPUTS] {
    let mut sums = [[i32x4_splat(0); 2]; INPUTS];
    let mut add = |stripe: &Stripe, pairs: [&[i16; 2]; INPUTS]| {
        let (halves, _) = stripe.as_flattened().as_chunks();
        let codes = [load_codes(&halves[0]), load_codes(&halves[1])];
        for (sums, pair) in sums.iter_mut().zip(pairs) {
            let a = load_pair(pair);
            *sums = from_fn(|half| i32x4_add(sums[half], i32x4_dot_i16x8(codes[half], a)));
        }
    };
    // Each turn of a loop costs a check of the stack, so a lone input takes several stripes at a turn.
    let (runs, _) = codes[..if INPUTS == 1 { codes.len() } else { 0 }].as_chunks::<RUN>();
    for (stripes, pairs) in runs.iter().zip(inputs[0].as_chunks::<RUN>().0) {
        stripes.iter().zip(pairs).for_each(|(stripe, pair)| add(stripe, [pair; INPUTS]));
    }
    for (pair, stripe) in codes.iter().enumerate().skip(RUN * runs.len()) {
        add(stripe, inputs.map(|input| &input[pair]));
    }
    sums
}

const RUN: usize = 4;

/// The reference's `digit` of each total. A shift is at most 62 and a total below 2^54, so adding the half is safe.
#[inline(always)]
pub fn digits(totals: &[i64; PANEL_ROWS], shifts: &[i32; PANEL_ROWS]) -> [i32; PANEL_ROWS] {
    from_fn(|row| {
        let rounded = (totals[row] + ((1 << shifts[row]) >> 1)) >> shifts[row];
        // An honest model never saturates.
        if (rounded + i64::from(i32::MAX)) as u64 <= 2 * i32::MAX as u64 { rounded as i32 } else { saturated(rounded) }
    })
}

#[cold]
fn saturated(rounded: i64) -> i32 {
    rounded.signum() as i32 * i32::MAX
}
