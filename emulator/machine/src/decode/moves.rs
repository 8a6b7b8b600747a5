//! Instructions that move values between lanes or registers, or depend on the lane's number.

use super::operand::{Kind, Uniform, Word};
use super::syntax::{Assembly, Decoded, Unsupported};
use crate::lanes::LANES;
use crate::target::{Sgpr, Vgpr};

#[derive(Clone, Debug)]
pub(crate) enum Move {
    /// Without `lane`, from the first that is enabled.
    ReadLane {
        to: Sgpr,
        from: Vgpr,
        lane: Option<Uniform>,
    },
    WriteLane {
        to: Vgpr,
        from: Uniform,
        lane: Uniform,
    },
    /// Each lane adds the bits of `mask` that stand for lower lanes. Its bit 0 is `first_lane`'s.
    CountLanes {
        to: Vgpr,
        mask: Word,
        addend: Word,
        first_lane: u32,
    },
    /// Exchanges `bits` of two registers, each shifted left by its number.
    Swap { sides: [(Vgpr, u32); 2], bits: u32 },
    /// Exchanges the second register's value in each lane that lacks the bit `distance` with the
    /// first's in the lane that has it.
    SwapLanes {
        registers: [Vgpr; 2],
        distance: usize,
        if_disabled: IfDisabled,
    },
    /// A move whose source, destination or both lie M0 registers further on.
    Relative {
        to: Vgpr,
        from: Word,
        moves: [bool; 2],
    },
    /// The same for `count` scalar registers.
    RelativeScalar {
        to: Sgpr,
        from: Uniform,
        count: usize,
        moves: [bool; 2],
    },
    /// Each lane takes the value of another.
    Gather {
        to: Vgpr,
        from: Vgpr,
        pattern: Pattern,
    },
}

/// Which lane each lane reads. Unless said otherwise, it takes zero from one that is disabled.
#[derive(Clone, Debug)]
pub(crate) enum Pattern {
    /// The one that its own address names, at four bytes a lane.
    Pull {
        address: Vgpr,
        offset: u32,
        reads_disabled_lanes: bool,
    },
    /// The last one whose address names it.
    Push {
        address: Vgpr,
        offset: u32,
    },
    Fixed(Box<[u8; LANES]>),
    /// Any of a row of 16 lanes.
    Rows {
        /// Four bits for each lane of a row in two scalars, or each lane's own in a vector register.
        selectors: [Word; 2],
        /// 16 if each row reads its neighbour, and else 0.
        other_row: usize,
        if_disabled: IfDisabled,
    },
}

/// What a lane gets that reads a disabled one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfDisabled {
    Read,
    Zero,
    /// Its own old value.
    Keep,
}

impl IfDisabled {
    /// From the bits `fi` and `bound_ctrl`.
    fn new(reads: bool, zeroes: bool) -> Self {
        match (reads, zeroes) {
            (true, _) => Self::Read,
            (false, true) => Self::Zero,
            (false, false) => Self::Keep,
        }
    }
}

impl Pattern {
    /// Whether a lane that gets no other's value keeps its own.
    pub(crate) fn keeps_old_values(&self) -> bool {
        matches!(
            self,
            Self::Rows {
                if_disabled: IfDisabled::Keep,
                ..
            }
        )
    }

    /// The register in which each lane says what it reads or who reads it.
    pub(crate) fn steered_by(&self) -> Option<Vgpr> {
        match *self {
            Self::Pull { address, .. }
            | Self::Push { address, .. }
            | Self::Rows {
                selectors: [Word::Vector(address), _],
                ..
            } => Some(address),
            Self::Fixed(_) | Self::Rows { .. } => None,
        }
    }
}

pub(super) fn decode(asm: &mut Assembly<'_>) -> Decoded<Move> {
    let name = asm.mnemonic;
    Ok(match name {
        "v_readfirstlane_b32" | "v_readlane_b32" => Move::ReadLane {
            to: asm.sgpr()?,
            from: asm.vgpr()?,
            lane: (name == "v_readlane_b32")
                .then(|| asm.uniform(Kind::B32))
                .transpose()?,
        },
        "v_writelane_b32" => Move::WriteLane {
            to: asm.vgpr()?,
            from: asm.uniform(Kind::B32)?,
            lane: asm.uniform(Kind::B32)?,
        },
        "v_mbcnt_lo_u32_b32" | "v_mbcnt_hi_u32_b32" => Move::CountLanes {
            to: asm.vgpr()?,
            mask: word(asm)?,
            addend: word(asm)?,
            first_lane: if name.contains("_hi_") { 32 } else { 0 },
        },
        "v_swap_b32" | "v_swap_b16" => {
            let mut side = || {
                let operand = asm.operand()?;
                Ok((operand.vgpr()?, 16 * u32::from(operand.high_half)))
            };
            Move::Swap {
                sides: [side()?, side()?],
                bits: if name.ends_with("16") {
                    0xffff
                } else {
                    u32::MAX
                },
            }
        }
        "v_movrels_b32" | "v_movreld_b32" | "v_movrelsd_b32" => Move::Relative {
            to: asm.vgpr()?,
            from: word(asm)?,
            moves: [name != "v_movreld_b32", name != "v_movrels_b32"],
        },
        "s_movrels_b32" | "s_movrels_b64" | "s_movreld_b32" | "s_movreld_b64" => {
            let (kind, count) = if name.ends_with("64") {
                (Kind::B64, 2)
            } else {
                (Kind::B32, 1)
            };
            Move::RelativeScalar {
                to: asm.sgpr()?,
                from: asm.uniform(kind)?,
                count,
                moves: [name.contains("rels"), name.contains("reld")],
            }
        }
        "v_permlane16_b32"
        | "v_permlanex16_b32"
        | "v_permlane16_var_b32"
        | "v_permlanex16_var_b32" => {
            let (to, from, first) = (asm.vgpr()?, asm.vgpr()?, word(asm)?);
            let second = if name.contains("_var_") {
                first
            } else {
                word(asm)?
            };
            let [reads, zeroes, ..] = asm.bits("op_sel", false)?;
            let pattern = Pattern::Rows {
                selectors: [first, second],
                other_row: if name.contains("x16") { 16 } else { 0 },
                if_disabled: IfDisabled::new(reads, zeroes),
            };
            Move::Gather { to, from, pattern }
        }
        "v_permlane16_swap_b32" | "v_permlane32_swap_b32" => Move::SwapLanes {
            registers: [asm.vgpr()?, asm.vgpr()?],
            distance: if name.contains("16") { 16 } else { 32 },
            if_disabled: IfDisabled::new(
                asm.number("fi")? == Some(1),
                asm.number("bound_ctrl")?.is_some(),
            ),
        },
        "ds_bpermute_b32" | "ds_bpermute_fi_b32" | "ds_permute_b32" => {
            let (to, address, from) = (asm.vgpr()?, asm.vgpr()?, asm.vgpr()?);
            let offset = asm.number("offset")?.unwrap_or(0) as u32;
            let pattern = match name {
                "ds_permute_b32" => Pattern::Push { address, offset },
                _ => Pattern::Pull {
                    address,
                    offset,
                    reads_disabled_lanes: name.contains("_fi_"),
                },
            };
            Move::Gather { to, from, pattern }
        }
        "ds_swizzle_b32" => {
            let (to, from, code) = (asm.vgpr()?, asm.vgpr()?, usize::from(asm.immediate()));
            let mut sources = [0; LANES];
            for (lane, source) in sources.iter_mut().enumerate() {
                *source = swizzle(code, lane).ok_or(Unsupported::Operands)? as u8;
            }
            let pattern = Pattern::Fixed(sources.into());
            Move::Gather { to, from, pattern }
        }
        _ => return Err(Unsupported::Mnemonic),
    })
}

fn word(asm: &mut Assembly<'_>) -> Decoded<Word> {
    Ok(asm.operand()?.word(Kind::B32))
}

/// The lane that `lane` reads under a `ds_swizzle` pattern. The FFT patterns give `None`.
fn swizzle(pattern: usize, lane: usize) -> Option<usize> {
    let (and, or, xor) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
    match pattern >> 12 {
        0..=7 => Some(lane & 32 | (lane & and | or) ^ xor),
        8..=11 => Some(lane & !3 | pattern >> (lane % 4 * 2) & 3),
        12 | 13 => {
            let rotated = if pattern & 0x400 == 0 {
                lane + or
            } else {
                lane + 32 - or
            };
            Some(lane & 32 | lane & and | rotated & !and & 31)
        }
        _ => None,
    }
}
