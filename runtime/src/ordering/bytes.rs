//! A set of the bytes of one tile.

use std::ops::Range;

use hipsan_abi::footprint::{Bits, TILE};

const ALL: Bits = [u64::MAX; _];

/// Most are whole, and take no memory.
pub(super) struct Bytes(Option<Box<Bits>>);

impl Bytes {
    pub(super) fn new(bits: &Bits) -> Self {
        Self((*bits != ALL).then(|| Box::new(*bits)))
    }

    /// The address of each tile that `range` reaches into, with its part.
    pub(super) fn tiles_of(range: Range<u64>) -> impl Iterator<Item = (u64, Self)> {
        let end = if range.is_empty() { 0 } else { range.end };
        let tiles = (range.start / TILE * TILE..end).step_by(TILE as usize);
        tiles.map(move |tile| (tile, Self::within(tile, &range)))
    }

    pub(super) fn within(tile: u64, range: &Range<u64>) -> Self {
        if range.start <= tile && tile.saturating_add(TILE) <= range.end {
            return Self(None);
        }
        Self::new(&std::array::from_fn(|word| {
            let below = |address: u64| {
                let count = address.saturating_sub(tile + 64 * word as u64).min(64);
                !u64::MAX.unbounded_shl(count as u32)
            };
            below(range.end) & !below(range.start)
        }))
    }

    fn bits(&self) -> &Bits {
        self.0.as_deref().unwrap_or(&ALL)
    }

    /// The offset of the first byte that both have.
    pub(super) fn first_shared(&self, other: &Self) -> Option<u64> {
        let shared = self.bits().iter().zip(other.bits()).map(|(a, b)| a & b);
        let (word, bits) = shared.enumerate().find(|&(_, bits)| bits != 0)?;
        Some(64 * word as u64 + u64::from(bits.trailing_zeros()))
    }

    pub(super) fn first(&self) -> u64 {
        self.first_shared(self).unwrap_or(0)
    }

    pub(super) fn add(&mut self, other: &Self) {
        *self = Self::new(&std::array::from_fn(|word| {
            self.bits()[word] | other.bits()[word]
        }));
    }

    /// Says whether any is left.
    pub(super) fn remove(&mut self, other: &Self) -> bool {
        if other.0.is_none() {
            return false;
        }
        let left: Bits = std::array::from_fn(|word| self.bits()[word] & !other.bits()[word]);
        let is_any_left = left != [0; _];
        if is_any_left {
            *self = Self::new(&left);
        }
        is_any_left
    }
}
