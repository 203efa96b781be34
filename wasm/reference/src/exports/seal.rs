//! Section 5, the seal. `linear` adds up T as it goes.

use super::linear::Inputs;
use super::operands::{Address, StoredMatrix, WIDEST_ROW, Work};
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

/// S·A, as its low word and its high one. It is below 2^17·2^42·2^63. There is one item.
#[unsafe(no_mangle)]
extern "C" fn seal_product(_: &Work, columns: Address, inputs: Address, width: usize, product: &mut [i64; 2]) {
    // WebAssembly has no wide product, so both numbers are cut into limbs. Each sum stays below 2^17·2^43.
    const LIMB: i64 = (1 << 21) - 1;
    let mut sums = [0; 4];
    for (&s, &a) in columns.range::<i64>(0, width).iter().zip(inputs.range::<i64>(0, width)) {
        for (i, left) in [s & LIMB, s >> 21].into_iter().enumerate() {
            for (j, right) in [a & LIMB, a >> 21 & LIMB, a >> 42].into_iter().enumerate() {
                sums[i + j] += left * right;
            }
        }
    }
    let sum = sums.into_iter().rev().fold(0, |sum, limb| (sum << 21) + i128::from(limb));
    *product = [sum as i64, (sum >> 64) as i64];
}
