//! Section 5: inner products in Z_q[X]/(X^N + 1) for two primes q, joined by Garner's rule.

use crate::arithmetic::{Arithmetic, N};
use core::array::from_fn;

const Q1: u64 = 1073738753;
const Q2: u64 = 1073732609;
/// q₁⁻¹ mod q₂.
const GARNER: u64 = 894602413;
const M: i64 = (Q1 * Q2) as i64;

type First = Field<Q1, 234792977>;
type Second = Field<Q2, 404638277>;

/// A polynomial's values at the N odd powers of a root of order 2N, in bit-reversed order. Each is below q.
type Spectrum = [u32; N];

pub struct Ring;

impl Arithmetic for Ring {
    type Piece = (Spectrum, Spectrum);

    fn left(numbers: [i64; N]) -> Self::Piece {
        (First::ntt(First::residues(&numbers)), Second::ntt(Second::residues(&numbers)))
    }

    fn right(numbers: [i64; N]) -> Self::Piece {
        (
            First::ntt(First::involution(First::residues(&numbers))),
            Second::ntt(Second::involution(Second::residues(&numbers))),
        )
    }

    fn dot(left: &[Self::Piece], right: &[Self::Piece]) -> i64 {
        // At most 2^17 residues are added, so the sums stay below 2^47.
        let (first, second) = left.iter().zip(right).fold((0, 0), |(first, second), (a, b)| {
            (first + First::pointwise_sum(&a.0, &b.0), second + Second::pointwise_sum(&a.1, &b.1))
        });
        garner(First::coefficient_zero(first), Second::coefficient_zero(second))
    }
}

/// The number of least magnitude with these residues.
fn garner(r1: u64, r2: u64) -> i64 {
    let difference = r2 + 2 * Q2 - r1; // positive, since r₁ < q₁ < 2·q₂, and below 3·q₂
    let r = (r1 + Q1 * Second::reduce(difference * GARNER)) as i64; // below M < 2^60
    if r > (M - 1) / 2 { r - M } else { r }
}

/// The integers mod Q, a prime just below 2^30, in which ROOT has order 1024.
struct Field<const Q: u64, const ROOT: u64>;

impl<const Q: u64, const ROOT: u64> Field<Q, ROOT> {
    const BARRETT: u64 = (1 << 60) / Q;
    const INVERSE_OF_N: u64 = Self::power(N as u64, Q - 2);

    /// The powers of a root of order 2N, in bit-reversed order.
    const TWIDDLES: [u64; N] = {
        assert!(Self::power(ROOT, 512) == Q - 1, "the root's order is not 1024");
        let root = Self::power(ROOT, 512 / N as u64);
        let mut twiddles = [0; N];
        let mut k = 0;
        while k < N {
            twiddles[k] = Self::power(root, (k as u64).reverse_bits() >> (64 - N.ilog2()));
            k += 1;
        }
        twiddles
    };

    const fn power(base: u64, exponent: u64) -> u64 {
        match exponent {
            0 => 1,
            _ if exponent % 2 == 1 => base * Self::power(base, exponent - 1) % Q,
            _ => Self::power(base * base % Q, exponent / 2),
        }
    }

    /// x mod q by Barrett's method, for x ≤ 16·q².
    fn reduce(x: u64) -> u64 {
        // The product is at most 16·q·2^30 < 2^64. The estimate of x / q is short by less than 4: under 1.01 for
        // x's low bits, under 16·0.08 for the factor's fraction, and under 1 for the last shift.
        let quotient = ((x >> 30) * Self::BARRETT) >> 30;
        let remainder = (x - quotient * Q) as u32; // below 4·q < 2^32
        wrap(wrap(remainder, 2 * Q), Q).into()
    }

    fn residues(numbers: &[i64; N]) -> [u32; N] {
        from_fn(|i| Self::residue(numbers[i]))
    }

    /// Weights and digits are below q in magnitude.
    fn residue(number: i64) -> u32 {
        wrap((Q as i64 + number) as u32, Q)
    }

    /// b(X⁻¹), where X⁻ⁱ = −X^(N − i).
    fn involution(b: [u32; N]) -> [u32; N] {
        from_fn(|i| if i == 0 { b[0] } else { wrap(Q as u32 - b[N - i], Q) })
    }

    /// The negacyclic transform. Each butterfly splits a polynomial mod X^2h − z² into its remainders mod X^h ∓ z.
    fn ntt(mut a: [u32; N]) -> Spectrum {
        for level in 0..N.ilog2() {
            let half = N >> (level + 1);
            for butterfly in 0..N / 2 {
                let (run, offset) = (butterfly / half, butterfly % half);
                let i = 2 * half * run + offset;
                let product = Self::reduce(u64::from(a[i + half]) * Self::TWIDDLES[(1 << level) + run]) as u32;
                (a[i], a[i + half]) = (wrap(a[i] + product, Q), wrap(a[i] + Q as u32 - product, Q));
            }
        }
        a
    }

    /// N times coefficient 0 of the product of two polynomials.
    fn pointwise_sum(a: &Spectrum, b: &Spectrum) -> u64 {
        Self::reduce(a.iter().zip(b).map(|(&a, &b)| u64::from(a) * u64::from(b)).sum()) // below N·q²
    }

    fn coefficient_zero(pointwise_sums: u64) -> u64 {
        Self::reduce(Self::reduce(pointwise_sums) * Self::INVERSE_OF_N)
    }
}

/// x mod `modulus`, for x < 2·modulus: a difference that would be negative wraps to more than x.
fn wrap(x: u32, modulus: u64) -> u32 {
    x.min(x.wrapping_sub(modulus as u32))
}
