//! Counts of what a dispatch executed.

use std::ops::AddAssign;

use crate::decode::Unit;

/// Instructions count once for each wave that executes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub(crate) waves: u64,
    pub(crate) by_unit: [u64; 4],
    pub(crate) shadow: [u64; 2],
}

impl Statistics {
    pub fn waves(&self) -> u64 {
        self.waves
    }

    pub fn instructions(&self) -> u64 {
        self.by_unit.iter().sum()
    }

    /// Every `s_` instruction.
    pub fn scalar(&self) -> u64 {
        self.by_unit[Unit::Scalar as usize]
    }

    /// Every `global_`, `flat_`, `scratch_` and `buffer_` instruction.
    pub fn vector_memory(&self) -> u64 {
        self.by_unit[Unit::VectorMemory as usize]
    }

    /// The most bytes that the race check has kept about global memory at the end of a launch.
    pub fn race_shadow(&self) -> u64 {
        self.shadow[0]
    }

    /// The same for the init check.
    pub fn init_shadow(&self) -> u64 {
        self.shadow[1]
    }

    /// Every `ds_` instruction.
    pub fn lds(&self) -> u64 {
        self.by_unit[Unit::Lds as usize]
    }
}

impl AddAssign for Statistics {
    fn add_assign(&mut self, other: Self) {
        self.waves += other.waves;
        self.shadow = [0, 1].map(|check| self.shadow[check].max(other.shadow[check]));
        for (total, count) in self.by_unit.iter_mut().zip(other.by_unit) {
            *total += count;
        }
    }
}

/// Up to 65,535 instructions of each unit, in a form that one addition adds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally(u64);

impl Tally {
    pub(crate) fn of(unit: Unit) -> Self {
        Self(1 << (16 * unit as u32))
    }
}

impl AddAssign for Tally {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl AddAssign<Tally> for Statistics {
    fn add_assign(&mut self, tally: Tally) {
        for (unit, total) in self.by_unit.iter_mut().enumerate() {
            *total += tally.0 >> (16 * unit) & 0xffff;
        }
    }
}
