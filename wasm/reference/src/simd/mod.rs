//! SIMD128 kernels. They give the reference's integers, and use no instruction whose result depends on the processor.

pub mod attention;
pub mod linear;
pub mod seal;

use core::arch::wasm32::*;

/// Reads the 16 bytes at the start of `numbers`.
fn load<T>(numbers: &[T]) -> v128 {
    assert!(size_of_val(numbers) >= 16);
    // SAFETY: the bytes are there, and a load needs no alignment.
    unsafe { v128_load(numbers.as_ptr().cast()) }
}

/// Writes 16 bytes at the start of `integers`.
fn store<T: Into<i64>>(integers: &mut [T], vector: v128) {
    assert!(size_of_val(integers) >= 16);
    // SAFETY: the bytes are there, any bytes make an integer, and a store needs no alignment.
    unsafe { v128_store(integers.as_mut_ptr().cast(), vector) }
}

/// Eight codes, widened to 16 bits.
fn load_codes(codes: &[u8; 8]) -> v128 {
    // SAFETY: it reads eight bytes.
    unsafe { i16x8_load_extend_i8x8(codes.as_ptr().cast()) }
}

/// Two numbers, repeated in each 32-bit lane.
fn load_pair(pair: &[i16; 2]) -> v128 {
    // SAFETY: it reads four bytes, and needs no alignment.
    unsafe { v128_load32_splat(pair.as_ptr().cast()) }
}

/// The levels that the low halves of sixteen bytes select, and those that their high halves do.
fn look_up(levels: v128, bytes: v128) -> [v128; 2] {
    [bytes, u16x8_shr(bytes, 4)].map(|indices| i8x16_swizzle(levels, v128_and(indices, u8x16_splat(15))))
}
