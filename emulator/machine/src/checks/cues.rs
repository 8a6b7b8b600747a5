//! A summary of instructions, by which a checker says which of them it follows.

use std::ops::BitOr;

use crate::decode::{Control, Op, Word};

const VECTOR_BITS: usize = 190;
const WAIT_BIT: usize = 190;
const ANY_BIT: usize = 191;
const FIRST_SCALAR_BIT: usize = 192;

/// A set of traits that an instruction can have: that it reads a register, or waits. Registers that are
/// far apart share one, so a checker may be told of more than it has asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Cues([u64; 4]);

impl Cues {
    pub(crate) const NONE: Self = Self([0; _]);
    /// Every instruction has it.
    pub(super) const ANY: Self = Self::bit(ANY_BIT);
    /// It waits for loads, or ends its wave.
    pub(super) const WAIT: Self = Self::bit(WAIT_BIT);

    const fn bit(number: usize) -> Self {
        let mut cues = Self::NONE;
        cues.0[number / 64] = 1 << (number % 64);
        cues
    }

    pub(super) fn of(op: &Op) -> Self {
        let mut cues = match op {
            Op::Control(Control::Wait(_) | Control::End) => Self::ANY | Self::WAIT,
            _ => Self::ANY,
        };
        // A mask of lanes takes two registers at most.
        op.for_each_read(2, &mut |first, count| {
            cues = cues | Self::of_reading(first, count);
        });
        cues
    }

    pub(super) fn of_reading(first: Word, count: usize) -> Self {
        let bit = |offset: usize| match first {
            Word::Vector(it) => Self::bit((usize::from(it.0) + offset) % VECTOR_BITS),
            Word::Scalar(it) => Self::bit(FIRST_SCALAR_BIT + (usize::from(it.0) + offset) % 64),
            Word::Constant(_) => Self::NONE,
        };
        (0..count).map(bit).fold(Self::NONE, BitOr::bitor)
    }

    #[inline(always)]
    pub(crate) fn meets(&self, other: &Self) -> bool {
        (0..4).fold(0, |all, word| all | self.0[word] & other.0[word]) != 0
    }

    #[inline(always)]
    pub(super) fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }
}

impl BitOr for Cues {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}
