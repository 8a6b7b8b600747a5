//! Values of up to 32 bits that are packed into a lane's registers, and may lie across two.

use crate::lanes::{Row, join, low_bits, split};

/// `word` gives each register's value by its number.
pub(super) fn element(word: impl Fn(usize) -> u32, bit: usize, width: usize) -> u32 {
    let (first, last) = (bit / 32, (bit + width - 1) / 32);
    (join(word(first), word(last)) >> (bit % 32) & low_bits(width as u32)) as u32
}

pub(super) fn set_element(rows: &mut [Row], lane: usize, bit: usize, width: usize, value: u32) {
    let [masks, values] = [low_bits(width as u32), value.into()].map(|it| split(it << (bit % 32)));
    for ((row, mask), value) in rows[bit / 32..].iter_mut().zip(masks).zip(values) {
        row[lane] = row[lane] & !mask | value & mask;
    }
}
