//! The types of operands, and where their values are.

use crate::target::{Sgpr, Vgpr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// No operand in this position.
    Absent,
    /// SCC for a scalar instruction, and the lane's bit of a mask for a vector one.
    Flag,
    B16,
    F16,
    /// bfloat16.
    Bf16,
    B32,
    F32,
    /// Two halves in one register.
    F16Pair,
    B64,
    I64,
    F64,
}

impl Kind {
    #[inline(always)]
    pub(crate) fn is_wide(self) -> bool {
        matches!(self, Self::B64 | Self::I64 | Self::F64)
    }

    #[inline(always)]
    pub(crate) fn is_narrow(self) -> bool {
        matches!(self, Self::B16 | Self::F16 | Self::Bf16)
    }

    /// Whether a result can be scaled and clamped.
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F16Pair | Self::F32 | Self::F64)
    }

    /// In bits.
    pub(crate) fn width(self) -> u32 {
        match self {
            _ if self.is_wide() => 64,
            _ if self.is_narrow() => 16,
            _ => 32,
        }
    }
}

/// An operand that is the same in every lane.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Uniform {
    Register(Sgpr),
    Constant(u64),
}

impl Uniform {
    pub(crate) const ZERO: Self = Self::Constant(0);
}

/// Where the low 32 bits of an operand are. A constant has the high ones too.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Word {
    Vector(Vgpr),
    Scalar(Sgpr),
    Constant(u64),
}

impl Word {
    /// The word that lies `count` further on.
    #[inline(always)]
    pub(crate) fn plus(self, count: usize) -> Self {
        match self {
            Self::Vector(first) => Self::Vector(first.plus(count)),
            Self::Scalar(first) => Self::Scalar(first.plus(count)),
            Self::Constant(bits) => Self::Constant(bits.unbounded_shr(32 * count as u32)),
        }
    }

    /// This word and those after it, `count` in all.
    pub(crate) fn run(self, count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| self.plus(index))
    }
}

impl From<Uniform> for Word {
    fn from(uniform: Uniform) -> Self {
        match uniform {
            Uniform::Register(register) => Self::Scalar(register),
            Uniform::Constant(bits) => Self::Constant(bits),
        }
    }
}
