//! `rope`.

use crate::notation::round;
use crate::value::{Value, narrow};

const ONE: i64 = 1 << 30;

pub fn rope(x: Value, position: u32, frequencies: &[u64], buffer: &mut [i64], output: &mut [i32]) -> i32 {
    let n = frequencies.len();
    let y = &mut buffer[..output.len()];
    for (i, frequency) in frequencies.iter().enumerate() {
        let (cos, sin) = cosine_and_sine((frequency.wrapping_mul(position.into()) >> 32) as i64);
        for h in (0..y.len()).step_by(2 * n) {
            let (a, b) = (i64::from(x.digits[h + i]), i64::from(x.digits[h + n + i]));
            // Each product is below 2^61.
            y[h + i] = a * cos - b * sin;
            y[h + n + i] = a * sin + b * cos;
        }
    }
    narrow(y.iter().copied(), x.exponent - 30, 32, output)
}

/// In Q30, for an angle in units of 2^−32 of a turn.
fn cosine_and_sine(angle: i64) -> (i64, i64) {
    let t = angle % ONE;
    let (s, c) = (sine(t), sine(ONE - t));
    [(c, s), (-s, c), (-c, -s), (s, -c)][(angle / ONE) as usize]
}

/// sin(t·2^−30·π/2) in Q30, for 0 ≤ t ≤ 2^30.
fn sine(t: i64) -> i64 {
    const C: [i64; 8] = [1686629713, -693598668, 85569306, -5026995, 172272, -3864, 61, -1];
    let u = round(t * t, 30);
    let p = (0..7).rev().fold(C[7], |p, k| C[k] + round(p * u, 30)); // |p| < 2^31, so products are below 2^61
    round(p * t, 30).min(ONE)
}
