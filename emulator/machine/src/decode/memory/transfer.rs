//! What an access moves between registers and memory.

use crate::decode::syntax::{Assembly, Decoded, Operand, Unsupported};
use crate::target::Vgpr;

/// Stands for the registers that a load into LDS does without: its load fills them, and its store
/// empties them. It lies beyond those of any wave.
pub(crate) const IN_TRANSIT: Vgpr = Vgpr(512);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Transfer {
    Load {
        to: Vgpr,
        format: Format,
    },
    Store {
        from: Vgpr,
        format: Format,
    },
    Atomic {
        size: usize,
        atomic: Atomic,
        /// The same twice, if it takes only one.
        operands: [Vgpr; 2],
        old_to: Option<Vgpr>,
    },
}

/// The size and extension that a load or store's mnemonic names.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(crate) size: usize,
    pub(crate) signed: bool,
    pub(crate) part: Part,
    /// Of a load into half of a register.
    pub(crate) clears_other_half: bool,
}

/// Which part of the registers a load or store uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Low,
    High,
    /// All, but each lane gets elements that others have loaded.
    Transposed(Transposition),
}

/// What a group of lanes has loaded is dealt out to them, one element to each in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Transposition {
    /// Of an element, in bits.
    pub(crate) width: u8,
    /// In a group.
    pub(super) lanes: u8,
}

impl Transposition {
    /// For each element of `lane`, which has `size` bytes: its first bit, the lane that loaded it, and
    /// its first bit there.
    pub(crate) fn sources(self, size: usize, lane: usize) -> impl Iterator<Item = [usize; 3]> {
        let (width, lanes, bits) = (usize::from(self.width), usize::from(self.lanes), 8 * size);
        (0..bits).step_by(width).map(move |bit| {
            let in_group = bit * lanes + lane % lanes * width;
            [bit, lane - lane % lanes + in_group / bits, in_group % bits]
        })
    }
}

/// What a read-modify-write makes of the old value and its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomic {
    Swap,
    /// Stores the first operand if the old value equals the second.
    CompareAndSwap,
    /// The same, comparing them as floats.
    FloatCompareAndSwap,
    And,
    Or,
    Xor,
    /// Clears the bits of the first operand, and sets those of the second.
    MaskOr,
    Add,
    Sub,
    SubRev,
    /// Stops at zero.
    SubSaturating,
    /// Does nothing if it would go below zero.
    SubIfEnough,
    /// Wraps around at the operand.
    Increment,
    Decrement,
    MinSigned,
    MaxSigned,
    MinUnsigned,
    MaxUnsigned,
    FloatAdd,
    FloatMin,
    FloatMax,
    HalfPairAdd,
    BrainPairAdd,
}

impl Format {
    /// `name` is what follows `load_` or `store_`: `sbyte_d16_hi`, `d16_hi_i8`, `dwordx2`, `b64`.
    pub(super) fn named(name: &str, asm: &Assembly<'_>) -> Decoded<Self> {
        let transposed = |width, lanes| Part::Transposed(Transposition { width, lanes });
        let (name, mut part) = match name {
            "b64_tr_b4" => ("b64", transposed(4, 16)),
            "b96_tr_b6" => ("b96", transposed(6, 16)),
            "b64_tr_b8" => ("b64", transposed(8, 16)),
            "b64_tr_b16" => ("b64", transposed(16, 16)),
            "tr_b64" => ("b64", transposed(8, 8)),
            "tr_b128" => ("b128", transposed(16, 8)),
            _ => (name, Part::Whole),
        };
        let mut element = None;
        for word in name.split('_') {
            match word {
                "d16" => part = Part::Low,
                "hi" => part = Part::High,
                _ if element.is_none() => element = Some(word),
                _ => return Err(Unsupported::Mnemonic),
            }
        }
        let (size, signed) = match element.unwrap_or_default() {
            "ubyte" | "byte" | "u8" | "b8" => (1, false),
            "sbyte" | "i8" => (1, true),
            "ushort" | "short" | "u16" | "b16" => (2, false),
            "sshort" | "i16" => (2, true),
            "dword" | "b32" => (4, false),
            "dwordx2" | "b64" => (8, false),
            "dwordx3" | "b96" => (12, false),
            "dwordx4" | "b128" => (16, false),
            // Only scalar loads are so wide.
            "dwordx8" | "b256" => (32, false),
            "dwordx16" | "b512" => (64, false),
            _ => return Err(Unsupported::Mnemonic),
        };
        Ok(Self {
            size,
            signed,
            part,
            clears_other_half: asm.features.has_xnack_and_ecc,
        })
    }
}

impl Atomic {
    /// `name` is what follows `atomic_` or `ds_`, in any GPU's spelling: `smin_x2`, `min_num_f32`.
    pub(super) fn named(name: &str) -> Decoded<Self> {
        let name = name.strip_suffix("_x2").unwrap_or(name);
        let (verb, class) = name.rsplit_once('_').unwrap_or((name, "u"));
        Ok(
            match (verb, class.trim_end_matches(|c: char| c.is_ascii_digit())) {
                ("add", "f") => Self::FloatAdd,
                ("min" | "min_num", "f") | ("fmin", _) => Self::FloatMin,
                ("max" | "max_num", "f") | ("fmax", _) => Self::FloatMax,
                ("cmpswap" | "cmpst" | "cmpstore", "f") | ("fcmpswap", _) => {
                    Self::FloatCompareAndSwap
                }
                ("pk_add", "f") => Self::HalfPairAdd,
                ("pk_add", "bf") => Self::BrainPairAdd,
                (_, "f" | "bf") => return Err(Unsupported::Mnemonic),
                ("smin", _) | ("min", "i") => Self::MinSigned,
                ("smax", _) | ("max", "i") => Self::MaxSigned,
                ("umin" | "min", _) => Self::MinUnsigned,
                ("umax" | "max", _) => Self::MaxUnsigned,
                ("add", _) => Self::Add,
                ("sub", _) => Self::Sub,
                ("rsub", _) => Self::SubRev,
                ("csub" | "sub_clamp", _) => Self::SubSaturating,
                ("cond_sub", _) => Self::SubIfEnough,
                ("and", _) => Self::And,
                ("or", _) => Self::Or,
                ("xor", _) => Self::Xor,
                ("mskor", _) => Self::MaskOr,
                ("inc", _) => Self::Increment,
                ("dec", _) => Self::Decrement,
                ("swap" | "wrxchg" | "storexchg", _) => Self::Swap,
                ("cmpswap" | "cmpst" | "cmpstore", _) => Self::CompareAndSwap,
                _ => return Err(Unsupported::Mnemonic),
            },
        )
    }
}

impl Transfer {
    /// In bytes, for each lane.
    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        match *self {
            Self::Load { format, .. } | Self::Store { format, .. } => format.size,
            Self::Atomic { size, .. } => size,
        }
    }

    /// Of a load or a store: the same, of its word number `index` alone.
    pub(crate) fn word(mut self, index: usize) -> Self {
        if let Self::Load { to: first, format }
        | Self::Store {
            from: first,
            format,
        } = &mut self
        {
            (*first, format.size) = (first.plus(index), 4);
        }
        self
    }

    pub(super) fn load(format: Format, to: Operand) -> Decoded<Self> {
        Ok(Self::Load {
            to: to.vgpr()?,
            format,
        })
    }

    pub(super) fn store(mut format: Format, data: Operand) -> Decoded<Self> {
        if data.high_half {
            format.part = Part::High;
        }
        Ok(Self::Store {
            from: data.vgpr()?,
            format,
        })
    }

    /// Of a flat or buffer instruction, where a compare-and-swap has both of its values in `data`.
    pub(super) fn atomic(atomic: Atomic, data: Operand, old_to: Option<Vgpr>) -> Decoded<Self> {
        let words = match atomic {
            Atomic::CompareAndSwap | Atomic::FloatCompareAndSwap => data.count / 2,
            _ => data.count,
        };
        Ok(Self::Atomic {
            size: words * 4,
            atomic,
            operands: [data.vgpr()?, data.vgpr()?.plus(data.count - words)],
            old_to,
        })
    }
}
