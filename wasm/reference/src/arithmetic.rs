//! Section 5: the two ways to take an inner product. `Direct` is here, and `Ring` has its own module.
//!
//! A list is first prepared, a piece at a time, so that one used in many products is transformed only once.

/// Numbers in a piece, and the ring's degree. A transform costs log N for each number, and a decoded token transforms
/// every weight, so N is small. A power of two up to 16, or the ring's sum of N products would overflow.
pub const N: usize = 16;

pub trait Arithmetic {
    /// N numbers of a list, prepared.
    type Piece: Copy;

    /// Prepares numbers of the first list.
    fn left(numbers: [i64; N]) -> Self::Piece;

    /// Prepares numbers of the second list.
    fn right(numbers: [i64; N]) -> Self::Piece;

    /// The dot product of two prepared lists, which must be below 2^54 in magnitude.
    fn dot(left: &[Self::Piece], right: &[Self::Piece]) -> i64;
}

/// Pads `list` with zeros, cuts it into pieces, and writes what `side` makes of each to the start of `buffer`.
pub fn prepare<'a, Number: Copy + Into<i64>, Piece>(
    list: &[Number],
    side: impl Fn([i64; N]) -> Piece,
    buffer: &'a mut [Piece],
) -> &'a [Piece] {
    let pieces = &mut buffer[..list.len().div_ceil(N)];
    for (piece, numbers) in pieces.iter_mut().zip(list.chunks(N)) {
        *piece = side(core::array::from_fn(|i| numbers.get(i).map_or(0, |&number| number.into())));
    }
    pieces
}

/// Multiplies and adds. Its numbers are weights and 16-bit digits, which fit 32 bits.
pub struct Direct;

impl Arithmetic for Direct {
    type Piece = [i32; N];

    fn left(numbers: [i64; N]) -> [i32; N] {
        numbers.map(|number| number as i32)
    }

    fn right(numbers: [i64; N]) -> [i32; N] {
        Self::left(numbers)
    }

    fn dot(left: &[[i32; N]], right: &[[i32; N]]) -> i64 {
        left.as_flattened().iter().zip(right.as_flattened()).map(|(&a, &b)| i64::from(a) * i64::from(b)).sum()
    }
}
