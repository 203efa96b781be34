//! The module's exports. Each does some items of a task; unless it says otherwise, an item is a row of the batch.

mod attention;
mod linear;
mod operands;
mod seal;

use crate::operations::{self, Constant};
use crate::simd::linear::{PANEL_ROWS, unpack};
use crate::tensor::Curve;
use operands::{Address, SCRATCH_BYTES, Slot, StoredMatrix, Vector, WIDEST_ROW, Work};
use wasm_bindgen as _;

/// The working space that each thread needs.
#[unsafe(no_mangle)]
extern "C" fn scratch_bytes() -> usize {
    SCRATCH_BYTES
}

#[unsafe(no_mangle)]
extern "C" fn embed(work: &Work, tokens: Address, stored: &StoredMatrix, in_panels: bool, output: &Slot) {
    let (weights, words) = work.scratch::<([i32; WIDEST_ROW], [[u8; 2]; WIDEST_ROW])>();
    output.fill(work, |row, digits| {
        let token = tokens.get(row);
        assert!(token < stored.matrix.rows);
        let record = match in_panels {
            true => unpack(&stored.matrix, stored.panel(token), token % PANEL_ROWS, words),
            false => stored.records(token, 1),
        };
        operations::embed(&stored.matrix, record, weights, digits)
    });
}

#[unsafe(no_mangle)]
extern "C" fn constant(work: &Work, vector: &Vector, output: &Slot) {
    output.fill(work, |_, digits| operations::constant(vector.value(), digits));
}

#[unsafe(no_mangle)]
extern "C" fn slice(work: &Work, x: &Slot, start: usize, output: &Slot) {
    output.fill(work, |row, digits| operations::slice(x.value(row), start, digits));
}

#[unsafe(no_mangle)]
extern "C" fn add(work: &Work, x: &Slot, z: &Slot, output: &Slot) {
    output.fill(work, |row, digits| operations::add(x.value(row), z.value(row), digits));
}

#[unsafe(no_mangle)]
extern "C" fn scale(work: &Work, x: &Slot, factor: &Constant, output: &Slot) {
    output.fill(work, |row, digits| operations::scale(x.value(row), factor, digits));
}

#[unsafe(no_mangle)]
extern "C" fn norm(work: &Work, x: &Slot, part: usize, epsilon: &Constant, gain: Option<&Vector>, output: &Slot) {
    let (gain, buffer) = (gain.map(Vector::value), work.scratch::<[i32; WIDEST_ROW]>());
    output.fill(work, |row, digits| operations::norm(x.value(row), part, epsilon, gain, buffer, digits));
}

#[unsafe(no_mangle)]
extern "C" fn rope(work: &Work, x: &Slot, positions: Address, frequencies: Address, count: usize, output: &Slot) {
    let (frequencies, buffer) = (frequencies.range(0, count), work.scratch::<[i64; WIDEST_ROW]>());
    output.fill(work, |row, y| operations::rope::rope(x.value(row), positions.get(row), frequencies, buffer, y));
}

#[unsafe(no_mangle)]
extern "C" fn gate(work: &Work, x: &Slot, z: &Slot, curve: &Curve, output: &Slot) {
    let buffer = work.scratch::<[i64; WIDEST_ROW]>();
    output.fill(work, |row, digits| operations::gate(x.value(row), z.value(row), curve, buffer, digits));
}

#[unsafe(no_mangle)]
extern "C" fn logits(work: &Work, x: &Slot, curve: Option<&Curve>, factor: i32, output: &Slot) {
    output.fill(work, |row, digits| operations::logits(x.value(row), curve.map(|curve| (curve, factor)), digits));
}
