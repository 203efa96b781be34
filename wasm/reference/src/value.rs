//! Section 2, Values. A function that gives a value writes its digits to `output` and returns its exponent.

use crate::notation::{bits, round, saturate};

const LOWEST_EXPONENT: i32 = -1024;
const HIGHEST_EXPONENT: i32 = 1023;

/// The numbers digits[i]·2^exponent, with |digits[i]| < 2^31.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub digits: &'a [i32],
    pub exponent: i32,
}

impl<'a> Value<'a> {
    /// The digits, widened for arithmetic.
    pub fn wide(self) -> impl List + 'a {
        self.digits.iter().map(|&digit| i64::from(digit))
    }

    /// Cuts the value into parts or heads of `width` digits.
    pub fn cut(self, width: usize) -> impl Iterator<Item = Value<'a>> {
        self.digits.chunks_exact(width).map(move |digits| Value { digits, ..self })
    }

    pub fn head(self, head: usize, width: usize) -> Value<'a> {
        Value { digits: &self.digits[head * width..][..width], ..self }
    }
}

/// Integers below 2^62 in magnitude that can be gone through twice.
pub trait List: Iterator<Item = i64> + Clone {}
impl<T: Iterator<Item = i64> + Clone> List for T {}

/// A machine word that holds a narrowed digit.
pub trait Digit {
    fn from_narrowed(digit: i64) -> Self;
}

impl Digit for i16 {
    fn from_narrowed(digit: i64) -> i16 {
        digit as i16
    }
}

impl Digit for i32 {
    fn from_narrowed(digit: i64) -> i32 {
        digit as i32
    }
}

pub fn limit(e: i32) -> i32 {
    e.clamp(LOWEST_EXPONENT, HIGHEST_EXPONENT)
}

/// The value whose largest digit just fits n bits.
pub fn narrow<D: Digit>(x: impl List, e: i32, n: i32, output: &mut [D]) -> i32 {
    // The union of the magnitudes' bits is as long as the largest magnitude.
    let union = x.clone().fold(0, |union, digit| union | digit.abs());
    let s = bits(union) - (n - 1);
    for (y, digit) in output.iter_mut().zip(x) {
        *y = D::from_narrowed(saturate(round(digit, s), n));
    }
    if union == 0 { LOWEST_EXPONENT } else { limit(e + s) }
}

/// `narrow([x], e, 32)`.
pub fn narrow_one(x: i64, e: i32) -> (i32, i32) {
    let mut digit = [0];
    let exponent = narrow([x].into_iter(), e, 32, &mut digit);
    (digit[0], exponent)
}

/// x·2^e over d·2^f, for d > 0.
pub fn divide(x: impl List, e: i32, d: i64, f: i32, output: &mut [i32]) -> i32 {
    let g = narrow(x, e, 32, output);
    let (c, h) = narrow_one(d, f); // 2^30 ≤ c < 2^31
    let r = (1 << 60) / i64::from(c); // 2^29 ≤ r ≤ 2^30
    for y in output {
        *y = round(i64::from(*y) * r, 30) as i32; // |y·r| ≤ (2^31 − 1)·2^30
    }
    limit(g - h - 30)
}

/// Brings values of one width, which lie end to end in `digits`, under one exponent.
pub fn merge(digits: &mut [i32], exponents: &[i32]) -> i32 {
    let e = exponents.iter().fold(LOWEST_EXPONENT, |e, &exponent| e.max(exponent));
    for (part, &exponent) in digits.chunks_exact_mut(digits.len() / exponents.len()).zip(exponents) {
        for digit in part {
            *digit = round(i64::from(*digit), e - exponent) as i32;
        }
    }
    e
}
