//! Section 5, the seal. `linear` adds up T as it goes.

use super::linear::Inputs;
use super::operands::{Address, StoredMatrix, WIDEST_ROW, Work};
use crate::arithmetic::{Arithmetic, N, prepare};
use crate::ring::Ring;
use crate::simd;

/// Adds the batch's inputs to A, which could wrap only after 2^48 of them. An item is a column.
#[unsafe(no_mangle)]
extern "C" fn add_input_sums(work: &Work, inputs: &Inputs, sums: Address) {
    let sums = sums.range_mut::<i64>(work.items().start, work.items().len());
    for row in 0..inputs.rows {
        for (sum, &digit) in sums.iter_mut().zip(&inputs.digits(row)[work.items()]) {
            *sum += i64::from(digit);
        }
    }
}

/// Adds rows to S. An item is a row of the matrix, and one thread does them all.
#[unsafe(no_mangle)]
extern "C" fn add_column_sums(work: &Work, stored: &StoredMatrix, sums: Address) {
    let (matrix, records) = (&stored.matrix, stored.records(work.items().start, work.items().len()));
    let buffer = &mut work.scratch::<[i32; WIDEST_ROW]>()[..matrix.width];
    simd::seal::add_column_sums(matrix, records, buffer, sums.range_mut(0, matrix.width));
}

/// The centred residue mod M of the dot product of two int64 lists. There is one item.
#[unsafe(no_mangle)]
extern "C" fn ring_dot(work: &Work, a: Address, b: Address, length: usize, product: &mut i64) {
    let [left, right] = work.scratch::<[[<Ring as Arithmetic>::Piece; WIDEST_ROW / N]; 2]>();
    let (a, b) = (a.range::<i64>(0, length), b.range::<i64>(0, length));
    *product = Ring::dot(prepare(a, Ring::left, left), prepare(b, Ring::right, right));
}
