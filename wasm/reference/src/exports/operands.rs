//! What the host passes to an export. Each struct is a run of 32-bit words, which src/engine/wasm/tasks.ts writes in
//! the same order.
//!
//! All of the safety argument is here. The host owns the layout, and promises that an address is aligned and has room
//! for what its struct describes, and that an output overlaps no input. Two items of a task never write the same
//! byte. Any bytes are valid for the types that are laid over memory: they hold only integers.

use crate::cache::{BLOCK, Block, block_words};
use crate::simd::linear::{PANEL_ROWS, Stripe};
use crate::tensor::Matrix;
use crate::value::Value;
use core::ops::Range;

/// An unsigned offset into the memory. A matrix can pass 2 GiB, which is too long for a slice, so rows are cut first.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Address(usize);

impl Address {
    /// Elements `start` to `start + length` of the array here.
    pub fn range<'a, T>(self, start: usize, length: usize) -> &'a [T] {
        // SAFETY: the host's promise.
        unsafe { core::slice::from_raw_parts((self.0 + start * size_of::<T>()) as *const T, length) }
    }

    pub fn range_mut<'a, T>(self, start: usize, length: usize) -> &'a mut [T] {
        // SAFETY: the host's promise.
        unsafe { core::slice::from_raw_parts_mut((self.0 + start * size_of::<T>()) as *mut T, length) }
    }

    pub fn get<T: Copy>(self, index: usize) -> T {
        self.range(index, 1)[0]
    }

    pub fn get_mut<'a, T>(self, index: usize) -> &'a mut T {
        &mut self.range_mut(index, 1)[0]
    }
}

pub const WIDEST_ROW: usize = 1 << 17;
pub const SCRATCH_BYTES: usize = 2 << 20;

/// One thread's share of a task.
#[repr(C)]
pub struct Work {
    start: usize,
    end: usize,
    pub thread: usize,
    scratch: Address,
}

impl Work {
    pub fn items(&self) -> Range<usize> {
        self.start..self.end
    }

    /// The thread's working space, holding whatever was left there. An export takes it at most once.
    pub fn scratch<'a, T>(&self) -> &'a mut T {
        const { assert!(size_of::<T>() <= SCRATCH_BYTES) };
        self.scratch.get_mut(0)
    }
}

/// One value for each row of the batch.
#[repr(C)]
pub struct Slot {
    digits: Address,
    exponents: Address,
    pub width: usize,
}

impl Slot {
    pub fn value(&self, row: usize) -> Value<'_> {
        Value { digits: self.digits.range(row * self.width, self.width), exponent: self.exponents.get(row) }
    }

    pub fn digits_mut<'a>(&self, row: usize, start: usize, length: usize) -> &'a mut [i32] {
        self.digits.range_mut(row * self.width + start, length)
    }

    pub fn set_exponent(&self, row: usize, exponent: i32) {
        *self.exponents.get_mut(row) = exponent;
    }

    /// Sets each of the work's rows to what `operation` gives for it.
    pub fn fill(&self, work: &Work, mut operation: impl FnMut(usize, &mut [i32]) -> i32) {
        for row in work.items() {
            self.set_exponent(row, operation(row, self.digits_mut(row, 0, self.width)));
        }
    }
}

#[repr(C)]
pub struct Vector {
    digits: Address,
    width: usize,
    exponent: i32,
}

impl Vector {
    pub fn value(&self) -> Value<'_> {
        Value { digits: self.digits.range(0, self.width), exponent: self.exponent }
    }
}

/// A matrix with its bytes: panels for the SIMD kernels, and plain records for all others.
#[repr(C)]
pub struct StoredMatrix {
    bytes: Address,
    pub matrix: Matrix,
}

impl StoredMatrix {
    pub fn records(&self, start: usize, count: usize) -> &[u8] {
        self.bytes.range(start * self.matrix.record_bytes(), count * self.matrix.record_bytes())
    }

    /// The panel that holds `row`.
    pub fn panel(&self, row: usize) -> &[Stripe] {
        self.bytes.range(row / PANEL_ROWS * self.stripes(), self.stripes())
    }

    pub fn panel_mut<'a>(&self, row: usize) -> &'a mut [Stripe] {
        self.bytes.range_mut(row / PANEL_ROWS * self.stripes(), self.stripes())
    }

    fn stripes(&self) -> usize {
        self.matrix.record_bytes().div_ceil(2)
    }
}

/// A cache, as the rows of one batch see it.
#[repr(C)]
pub struct Cache {
    pub heads: usize,
    pub head_width: usize,
    pub rows: usize,
    positions: Address,
    /// For each row, where its page table starts in `pages`.
    tables: Address,
    pages: Address,
    /// For each page number, its address.
    directory: Address,
}

impl Cache {
    pub fn position(&self, row: usize) -> usize {
        self.positions.get(row)
    }

    pub fn block<'a>(&self, row: usize, block: usize, head: usize) -> Block<&'a [i16]> {
        let words = block_words(self.head_width);
        Block::new(self.page(row, block).range(head * words, words), self.head_width, <[i16]>::split_at)
    }

    /// The block of the row's own position.
    pub fn block_mut<'a>(&self, row: usize, head: usize) -> Block<&'a mut [i16]> {
        let (page, words) = (self.page(row, self.position(row) / BLOCK), block_words(self.head_width));
        Block::new(page.range_mut(head * words, words), self.head_width, <[i16]>::split_at_mut)
    }

    fn page(&self, row: usize, block: usize) -> Address {
        self.directory.get(self.pages.get(self.tables.get::<usize>(row) + block))
    }
}
