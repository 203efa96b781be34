//! The operations of CONTRACTS.md, under the names it gives them.
//!
//! The public modules are the reference: safe, scalar and meant to be read beside that file. `simd` holds faster
//! kernels for the same integers, and `exports` turns the host's addresses into slices. Threads share one memory
//! and every instantiation resets it, so nothing here may use the heap or a mutable static.

#![deny(unsafe_code)]

pub mod arithmetic;
pub mod cache;
pub mod notation;
pub mod operations;
pub mod ring;
pub mod tensor;
pub mod value;

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
mod exports;
#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
mod simd;
