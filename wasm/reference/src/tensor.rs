//! Section 3, Tensors.

use crate::notation::round;

/// A matrix's description.
#[repr(C)]
pub struct Matrix {
    pub rows: usize,
    pub width: usize,
    /// 32, 64 or 128.
    pub group: usize,
    pub exponent: i32,
    /// 8, or 4 if a record holds indices into `levels`.
    code_bits: usize,
    levels: Levels,
}

/// Sixteen codes, as bytes.
pub type Levels = [u8; 16];

impl Matrix {
    pub fn groups(&self) -> usize {
        self.width.div_ceil(self.group)
    }

    pub fn levels(&self) -> Option<&Levels> {
        (self.code_bits == 4).then_some(&self.levels)
    }

    pub fn record_bytes(&self) -> usize {
        2 + 2 * self.groups() + (self.width * self.code_bits).div_ceil(8)
    }

    pub fn shift(&self, row_exponent: i16) -> i32 {
        (self.exponent - i32::from(row_exponent)).clamp(0, 62)
    }

    pub fn row<'a>(&'a self, record: &'a [u8]) -> Row<'a> {
        let (words, codes) = record.split_at(2 + 2 * self.groups());
        let (words, _) = words.as_chunks();
        Row { shift: self.shift(i16::from_le_bytes(words[0])), scales: &words[1..], codes, matrix: self }
    }
}

/// A row's record, taken apart.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub shift: i32,
    scales: &'a [[u8; 2]],
    codes: &'a [u8],
    matrix: &'a Matrix,
}

impl<'a> Row<'a> {
    /// Each group's scale, and the bytes that hold its codes.
    pub fn groups(self) -> impl Iterator<Item = (i16, &'a [u8])> {
        let bytes = self.matrix.group * self.matrix.code_bits / 8;
        self.scales.iter().map(|&scale| i16::from_le_bytes(scale)).zip(self.codes.chunks(bytes))
    }

    /// Writes the row's weights to the start of `buffer`, and returns them.
    pub fn weights(self, buffer: &mut [i32]) -> &[i32] {
        let buffer = &mut buffer[..self.matrix.width];
        for ((scale, bytes), weights) in self.groups().zip(buffer.chunks_mut(self.matrix.group)) {
            for (column, y) in weights.iter_mut().enumerate() {
                *y = weight(code(bytes, column, self.matrix.levels()), scale);
            }
        }
        buffer
    }
}

/// An even column's index is the low half of its byte.
pub fn code(bytes: &[u8], column: usize, levels: Option<&Levels>) -> u8 {
    match levels {
        Some(levels) => levels[usize::from(bytes[column / 2] >> (4 * (column % 2)) & 15)],
        None => bytes[column],
    }
}

/// |weight| ≤ 2^7·2^15 = 2^22.
pub fn weight(code: u8, scale: i16) -> i32 {
    i32::from(code as i8) * i32::from(scale)
}

/// A function's values from −16 to 16 in steps of 1/64, in Q24.
pub type Curve = [i32; 2049];

/// The function at x·2^e. |curve| ≤ 2^24.
pub fn curve(points: &Curve, x: i64, e: i32) -> i64 {
    // |x| < 2^31, so a shift to the left by 23 fits, and takes any x but 0 past the curve's end.
    let t = round(x, (-(e + 18)).max(-23)).clamp(-(1 << 22), (1 << 22) - 1) + (1 << 22); // Q18, below 2^23
    let k = (t >> 12) as usize;
    let (low, high) = (i64::from(points[k]), i64::from(points[k + 1]));
    low + round((high - low) * (t & 4095), 12) // the product is below 2^19·2^12
}
