//! The seal's column sums, which are taken over every weight whenever a model loads.

use super::{load, load_codes, store};
use crate::tensor::{Matrix, weight};
use core::arch::wasm32::*;

/// This many weights of at most 2^22 fit 32 bits.
const ROWS_AT_ONCE: usize = 256;

/// Adds each column of `records` to its sum, which stays at most 2^42. `buffer` has the matrix's width.
pub fn add_column_sums(matrix: &Matrix, records: &[u8], buffer: &mut [i32], sums: &mut [i64]) {
    for records in records.chunks(ROWS_AT_ONCE * matrix.record_bytes()) {
        buffer.fill(0);
        for record in records.chunks_exact(matrix.record_bytes()) {
            for ((scale, codes), sums) in matrix.row(record).groups().zip(buffer.chunks_mut(matrix.group)) {
                add_weights(scale, codes, sums);
            }
        }
        for (sum, &part) in sums.iter_mut().zip(buffer.iter()) {
            *sum += i64::from(part);
        }
    }
}

fn add_weights(scale: i16, codes: &[u8], sums: &mut [i32]) {
    let ((codes, last_codes), (sums, last_sums)) = (codes.as_chunks(), sums.as_chunks_mut::<8>());
    let scales = i16x8_splat(scale);
    for (codes, sums) in codes.iter().zip(sums) {
        let codes = load_codes(codes);
        let weights = [i32x4_extmul_low_i16x8(codes, scales), i32x4_extmul_high_i16x8(codes, scales)];
        for (sums, weights) in sums.chunks_exact_mut(4).zip(weights) {
            store(sums, i32x4_add(load(sums), weights));
        }
    }
    for (&code, sum) in last_codes.iter().zip(last_sums) {
        *sum += weight(code, scale);
    }
}
