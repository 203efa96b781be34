//! Section 1, Notation.

/// The least n with |a| < 2^n.
pub fn bits(a: i64) -> i32 {
    64 - a.unsigned_abs().leading_zeros() as i32
}

/// Clamps to the symmetric range of n bits.
pub fn saturate(a: i64, n: i32) -> i64 {
    let largest = (1 << (n - 1)) - 1;
    a.clamp(-largest, largest)
}

/// a / 2^n, rounded half up, for any n > 0. For n ≤ 0 the caller knows that the result fits.
pub fn round(a: i64, n: impl Into<i64>) -> i64 {
    let n = n.into();
    // The half is added after all but one of the shifts, so no sum overflows. From n = 64 on, this gives 0.
    if n > 0 { ((a >> (n - 1).min(63)) + 1) >> 1 } else { a << -n }
}

/// `saturate(round(a, n), width)`, for |a| < 2^62, width ≤ 62 and any n, however far below zero.
pub fn round_saturating(a: i64, n: i32, width: i32) -> i64 {
    // A shift that fills 63 bits already saturates, so a longer one gives the same.
    saturate(if n > 0 { round(a, n) } else { round(a, n.max(bits(a) - 63)) }, width)
}
