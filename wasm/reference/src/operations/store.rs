//! `store`.

use crate::cache::{BLOCK, Block, Lists};
use crate::notation::round;
use crate::value::{Value, limit, narrow};

/// Keeps one head of this position in its block. `buffer` is working space of the head's width.
pub fn store(key: Value, value: Value, position: usize, buffer: &mut [i16], block: Block<&mut [i16]>) {
    let (width, j) = (buffer.len(), position % BLOCK);
    block.key_exponents[j] = fit(key, buffer) as i16;
    for (i, &digit) in buffer.iter().enumerate() {
        block.keys[Lists::keys(width).index(j, i)] = digit;
    }
    block.value_exponents[j] = narrow(value.wide(), value.exponent, 16, buffer) as i16;
    for (i, &digit) in buffer.iter().enumerate() {
        block.values[Lists::values(width).index(i, j)] = digit;
    }
}

/// Gives a head a Euclidean length below 46312, so that the dot product of any two, or part of it, fits 32 bits.
pub fn fit(x: Value, output: &mut [i16]) -> i32 {
    let g = narrow(x.wide(), x.exponent, 16, output);
    let squares: i64 = output.iter().map(|&digit| i64::from(digit).pow(2)).sum(); // below 2^10·2^30, so t ≤ 5
    let mut t = 0;
    while squares > ((1 << 31) - (1 << 22)) << (2 * t) {
        t += 1;
    }
    for digit in output {
        *digit = round(i64::from(*digit), t) as i16;
    }
    limit(g + t)
}
