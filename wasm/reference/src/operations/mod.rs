//! Section 4, Operations. Each writes its digits to `output` and returns its exponent.
//! A `buffer` is working space, at least as long as the output.

pub mod attention;
pub mod linear;
pub mod rope;
pub mod softmax;
pub mod store;

use crate::notation::{round, round_saturating};
use crate::tensor::{Curve, Matrix, curve};
use crate::value::{Value, divide, merge, narrow, narrow_one};

/// The positive number digits·2^exponent.
#[repr(C)]
pub struct Constant {
    pub digits: i32,
    pub exponent: i32,
}

/// `record` is the token's row.
pub fn embed(matrix: &Matrix, record: &[u8], buffer: &mut [i32], output: &mut [i32]) -> i32 {
    let row = matrix.row(record);
    narrow(row.weights(buffer).iter().map(|&weight| weight.into()), matrix.exponent - row.shift, 32, output)
}

pub fn constant(vector: Value, output: &mut [i32]) -> i32 {
    slice(vector, 0, output)
}

pub fn slice(x: Value, start: usize, output: &mut [i32]) -> i32 {
    output.copy_from_slice(&x.digits[start..start + output.len()]);
    x.exponent
}

pub fn add(x: Value, z: Value, output: &mut [i32]) -> i32 {
    let g = x.exponent.max(z.exponent) - 30;
    // No shift to the left is longer than 30, so each term is below 2^61.
    let sums = x.wide().zip(z.wide()).map(|(a, b)| round(a, g - x.exponent) + round(b, g - z.exponent));
    narrow(sums, g, 32, output)
}

pub fn scale(x: Value, factor: &Constant, output: &mut [i32]) -> i32 {
    let products = x.wide().map(|digit| digit * i64::from(factor.digits)); // below 2^62
    narrow(products, x.exponent + factor.exponent, 32, output)
}

pub fn norm(
    x: Value,
    part: usize,
    epsilon: &Constant,
    gain: Option<Value>,
    buffer: &mut [i32],
    output: &mut [i32],
) -> i32 {
    let exponents = &mut buffer[..output.len() / part];
    for ((p, result), exponent) in x.cut(part).zip(output.chunks_exact_mut(part)).zip(exponents.iter_mut()) {
        let (root, f) = root_mean_square(p, epsilon, result);
        *exponent = match gain {
            Some(gain) => {
                let products = p.wide().zip(gain.wide()).map(|(digit, gain)| digit * gain); // below 2^62
                divide(products, p.exponent + gain.exponent, root, f, result)
            }
            None => divide(p.wide(), p.exponent, root, f, result),
        };
    }
    merge(output, exponents)
}

/// `norm`'s divisor, as digits and an exponent. `c` is working space of p's width.
fn root_mean_square(p: Value, epsilon: &Constant, c: &mut [i32]) -> (i64, i32) {
    let g = narrow(p.wide(), p.exponent, 24, c);
    let squares: i64 = c.iter().map(|&digit| i64::from(digit).pow(2)).sum(); // below 2^17·2^46 = 2^63
    let (mean, exponent) = narrow_one(squares / c.len() as i64, 2 * g);
    let mut v = [0];
    let epsilon = Value { digits: &[epsilon.digits], exponent: epsilon.exponent };
    let h = add(Value { digits: &[mean], exponent }, epsilon, &mut v);
    let k = 30 + h.rem_euclid(2);
    ((i64::from(v[0]) << k).isqrt(), (h - k) / 2) // 2^60 ≤ v·2^k < 2^62
}

pub fn gate(x: Value, z: Value, points: &Curve, buffer: &mut [i64], output: &mut [i32]) -> i32 {
    let products = &mut buffer[..output.len()];
    for (y, a) in output.iter_mut().zip(x.wide()) {
        *y = curve(points, a, x.exponent) as i32;
    }
    for ((product, &y), (a, b)) in products.iter_mut().zip(output.iter()).zip(x.wide().zip(z.wide())) {
        // The first product is below 2^55, its rounding below 2^31, and the second product below 2^62.
        *product = i64::from(round(a * i64::from(y), 24) as i32) * b;
    }
    narrow(products.iter().copied(), x.exponent + z.exponent, 16, output)
}

/// `cap` is a curve and a factor.
pub fn logits(x: Value, cap: Option<(&Curve, i32)>, output: &mut [i32]) -> i32 {
    for (y, digit) in output.iter_mut().zip(x.wide()) {
        *y = match cap {
            None => round_saturating(digit, -(x.exponent + 16), 32),
            // The product is at most 2^24·(2^31 − 1).
            Some((points, factor)) => round(curve(points, digit, x.exponent) * i64::from(factor), 24),
        } as i32;
    }
    -16
}
