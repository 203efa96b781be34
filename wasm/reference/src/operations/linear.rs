//! `linear`, in stages, so that a batch prepares each input and each row of the matrix only once.

use crate::arithmetic::{Arithmetic, prepare};
use crate::notation::{round, saturate};
use crate::tensor::{Matrix, Row};
use crate::value::{Value, limit, narrow};

/// Writes the list `a`, and returns the output's exponent.
pub fn input(x: Value, matrix: &Matrix, a: &mut [i16]) -> i32 {
    limit(narrow(x.wide(), x.exponent, 16, a) + matrix.exponent)
}

/// One row's total with each prepared input. |total| < 2^17·2^22·2^15 = 2^54.
pub fn totals<'a, A: Arithmetic<Piece: 'a>>(
    row: Row,
    inputs: impl Iterator<Item = &'a [A::Piece]>,
    weights: &mut [i32],
    pieces: &mut [A::Piece],
) -> impl Iterator<Item = i64> {
    let weights = prepare(row.weights(weights), A::left, pieces);
    inputs.map(move |a| A::dot(weights, a))
}

/// The output's digit for a row's total.
pub fn digit(total: i64, shift: i32) -> i32 {
    saturate(round(total, shift), 32) as i32
}
