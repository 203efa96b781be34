//! `linear`'s tasks: narrow the inputs, prepare them unless the kernel is SIMD, then take the totals.

use super::operands::{Address, Slot, StoredMatrix, WIDEST_ROW, Work};
use crate::arithmetic::{Arithmetic, Direct, N, prepare};
use crate::operations::linear;
use crate::ring::Ring;
use crate::simd::{self, linear::PANEL_ROWS, linear::Stripe};
use core::array::from_fn;
use core::ops::Range;

/// The list `a` of each row of the batch.
#[repr(C)]
pub struct Inputs {
    pub rows: usize,
    pub width: usize,
    /// 16-bit digits, each row padded to an even width.
    digits: Address,
    /// The same, as an arithmetic prepares them.
    pieces: Address,
}

impl Inputs {
    pub fn digits(&self, row: usize) -> &[i16] {
        &self.pairs(row).as_flattened()[..self.width]
    }

    fn pairs(&self, row: usize) -> &[[i16; 2]] {
        self.digits.range(row * self.width.div_ceil(2), self.width.div_ceil(2))
    }
}

/// A thread's part of the seal's T, alone in its cache line. It could wrap only after 2^53 inputs.
#[repr(C, align(64))]
struct SealTotal(i128);

#[unsafe(no_mangle)]
extern "C" fn linear_input(work: &Work, x: &Slot, stored: &StoredMatrix, inputs: &Inputs, output: &Slot) {
    for row in work.items() {
        let a = inputs.digits.range_mut(row * inputs.width.next_multiple_of(2), inputs.width);
        output.set_exponent(row, linear::input(x.value(row), &stored.matrix, a));
    }
}

#[unsafe(no_mangle)]
extern "C" fn linear_prepare_direct(work: &Work, inputs: &Inputs) {
    linear_prepare::<Direct>(work, inputs);
}

#[unsafe(no_mangle)]
extern "C" fn linear_prepare_ring(work: &Work, inputs: &Inputs) {
    linear_prepare::<Ring>(work, inputs);
}

fn linear_prepare<A: Arithmetic>(work: &Work, inputs: &Inputs) {
    let pieces = inputs.width.div_ceil(N);
    for row in work.items() {
        prepare(inputs.digits(row), A::right, inputs.pieces.range_mut(row * pieces, pieces));
    }
}

/// An item is a panel's worth of the matrix's rows, with a run of the batch's rows.
#[repr(C)]
struct Tiling {
    /// Rows in a run.
    run: usize,
    /// A `SealTotal` for each thread.
    seal: Address,
}

impl Tiling {
    /// Gives `tile` each item's matrix rows and batch rows, and adds the sum of totals that it returns to the seal.
    fn each(&self, work: &Work, [height, rows]: [usize; 2], mut tile: impl FnMut(Range<usize>, Range<usize>) -> i128) {
        let panels = height.div_ceil(PANEL_ROWS);
        for item in work.items() {
            let (r, row) = (item % panels * PANEL_ROWS, item / panels * self.run);
            let sum = tile(r..height.min(r + PANEL_ROWS), row..rows.min(row + self.run));
            self.seal.get_mut::<SealTotal>(work.thread).0 += sum;
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn linear_direct(work: &Work, stored: &StoredMatrix, inputs: &Inputs, tiling: &Tiling, output: &Slot) {
    linear_scalar::<Direct>(work, stored, inputs, tiling, output);
}

#[unsafe(no_mangle)]
extern "C" fn linear_ring(work: &Work, stored: &StoredMatrix, inputs: &Inputs, tiling: &Tiling, output: &Slot) {
    linear_scalar::<Ring>(work, stored, inputs, tiling, output);
}

fn linear_scalar<A: Arithmetic>(work: &Work, stored: &StoredMatrix, inputs: &Inputs, tiling: &Tiling, output: &Slot) {
    let (weights, buffer) = work.scratch::<([i32; WIDEST_ROW], [A::Piece; WIDEST_ROW / N])>();
    let pieces = inputs.width.div_ceil(N);
    tiling.each(work, [output.width, inputs.rows], |matrix_rows, rows| {
        let mut sum = 0;
        for r in matrix_rows {
            let matrix_row = stored.matrix.row(stored.records(r, 1));
            let prepared = rows.clone().map(|row| inputs.pieces.range(row * pieces, pieces));
            for (row, total) in rows.clone().zip(linear::totals::<A>(matrix_row, prepared, weights, buffer)) {
                output.digits_mut(row, r, 1)[0] = linear::digit(total, matrix_row.shift);
                sum += i128::from(total);
            }
        }
        sum
    });
}

#[unsafe(no_mangle)]
extern "C" fn linear_simd(work: &Work, stored: &StoredMatrix, inputs: &Inputs, tiling: &Tiling, output: &Slot) {
    let (matrix, buffer) = (&stored.matrix, work.scratch::<[Stripe; WIDEST_ROW / 2]>());
    tiling.each(work, [output.width, inputs.rows], |matrix_rows, rows| {
        let panel = stored.panel(matrix_rows.start);
        let shifts = simd::linear::shifts(matrix, panel);
        let panel = simd::linear::split(matrix, panel, buffer);
        let mut totals = [[0; PANEL_ROWS]; 4];
        let mut sum = 0;
        for first in rows.clone().step_by(4) {
            let input = |k| inputs.pairs(first + k);
            match rows.end - first {
                1 => simd::linear::totals::<1>(matrix, panel, from_fn(input), &mut totals),
                2 => simd::linear::totals::<2>(matrix, panel, from_fn(input), &mut totals),
                3 => simd::linear::totals::<3>(matrix, panel, from_fn(input), &mut totals),
                _ => simd::linear::totals::<4>(matrix, panel, from_fn(input), &mut totals),
            }
            let mut tile_sum = 0; // of 32 totals, so below 2^59
            for (row, totals) in (first..rows.end).zip(&totals) {
                let digits = output.digits_mut(row, matrix_rows.start, matrix_rows.len());
                let rounded = simd::linear::digits(totals, &shifts);
                if let Ok(whole) = <&mut [i32; PANEL_ROWS]>::try_from(&mut *digits) {
                    *whole = rounded;
                    tile_sum += totals.iter().sum::<i64>();
                } else {
                    digits.copy_from_slice(&rounded[..digits.len()]);
                    tile_sum += totals[..digits.len()].iter().sum::<i64>();
                }
            }
            sum += i128::from(tile_sum);
        }
        sum
    });
}

/// An item is a row of the matrix. `records` starts with the record of row `first`.
#[unsafe(no_mangle)]
extern "C" fn pack(work: &Work, records: Address, first: usize, stored: &StoredMatrix) {
    let bytes = stored.matrix.record_bytes();
    for item in work.items() {
        let row = first + item;
        simd::linear::pack(&stored.matrix, records.range(item * bytes, bytes), row % PANEL_ROWS, stored.panel_mut(row));
    }
}
