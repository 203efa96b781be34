//! The seal's column sums, which are taken over every weight whenever a model loads.

use super::{load, load_codes, look_up, store};
use crate::tensor::{Levels, Matrix, code, weight};
use core::arch::wasm32::*;

/// This many weights of at most 2^22 fit 32 bits.
const ROWS_AT_ONCE: usize = 256;

/// Adds each column of `records` to its sum, which stays at most 2^42. `buffer` has the matrix's width.
pub fn add_column_sums(matrix: &Matrix, records: &[u8], buffer: &mut [i32], sums: &mut [i64]) {
    for records in records.chunks(ROWS_AT_ONCE * matrix.record_bytes()) {
        buffer.fill(0);
        for record in records.chunks_exact(matrix.record_bytes()) {
            for ((scale, codes), sums) in matrix.row(record).groups().zip(buffer.chunks_mut(matrix.group)) {
                match matrix.levels() {
                    Some(levels) => add_levels(scale, codes, levels, sums),
                    None => add_weights(scale, codes, sums),
                }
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

fn add_levels(scale: i16, indices: &[u8], levels: &Levels, sums: &mut [i32]) {
    for (indices, sums) in indices.chunks(16).zip(sums.chunks_mut(32)) {
        let mut codes = [0u8; 32];
        if indices.len() == 16 {
            let [even, odd] = look_up(load(levels), load(indices));
            store(&mut codes, i8x16_shuffle::<0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23>(even, odd));
            store(
                &mut codes[16..],
                i8x16_shuffle::<8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31>(even, odd),
            );
        } else {
            for (column, y) in codes[..sums.len()].iter_mut().enumerate() {
                *y = code(indices, column, Some(levels));
            }
        }
        add_weights(scale, &codes[..sums.len()], sums);
    }
}
