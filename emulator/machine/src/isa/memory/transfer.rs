//! What a vector memory instruction moves between registers and memory, wherever it points.

use super::atomic::{self, Change, Effect};
use crate::arch::Arch;
use crate::checks::{Event, Moved, Observer};
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::fault::Step;
use crate::lanes::{LANES, join};
use crate::memory::{Access, Data, Memory};
use crate::wave::{Vgpr, Wave};

/// Which part of the register a load or store of less than 32 bits uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Low,
    High,
}

/// The size and extension that a load or store's mnemonic names.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(super) size: usize,
    pub(crate) signed: bool,
    pub(crate) part: Part,
    /// With SRAM ECC, which we present on Instinct, a half-register load clears the other half.
    pub(crate) clears_other_half: bool,
}

impl Format {
    /// `name` is what follows `load_` or `store_`: `sbyte_d16_hi`, `d16_hi_i8`, `dwordx2`, `b64`.
    pub(super) fn parse(name: &str, arch: Arch) -> Decoded<Self> {
        let (mut part, mut element) = (Part::Whole, None);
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
            _ => return Err(Unsupported::Mnemonic),
        };
        Ok(Self {
            size,
            signed,
            part,
            clears_other_half: !arch.is_rdna(),
        })
    }
}

#[derive(Clone, Copy)]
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
        change: Change,
        effect: Effect,
        operands: [Vgpr; 2],
        old_to: Option<Vgpr>,
    },
}

impl Transfer {
    /// Takes the next operand as the destination.
    pub(super) fn load(format: Format, assembly: &mut Assembly<'_>) -> Decoded<Self> {
        Ok(Self::Load {
            to: assembly.operand()?.vgpr()?,
            format,
        })
    }

    /// Takes the next operand as the data.
    pub(super) fn store(mut format: Format, assembly: &mut Assembly<'_>) -> Decoded<Self> {
        let data = assembly.operand()?;
        if data.high_half {
            format.part = Part::High;
        }
        Ok(Self::Store {
            from: data.vgpr()?,
            format,
        })
    }

    /// Takes the next operand as the data of a flat or buffer atomic. A compare-and-swap has both
    /// of its values there.
    pub(super) fn atomic(
        name: &str,
        old_to: Option<Vgpr>,
        assembly: &mut Assembly<'_>,
    ) -> Decoded<Self> {
        let data = assembly.operand()?;
        let words = if name.starts_with("cmpswap") {
            data.count / 2
        } else {
            data.count
        };
        let change = atomic::change(name, words == 2).ok_or(Unsupported::Mnemonic)?;
        let operands = [data.vgpr()?, data.vgpr()?.plus(data.count - words)];
        Ok(Self::Atomic {
            size: words * 4,
            change,
            effect: atomic::effect(name),
            operands,
            old_to,
        })
    }

    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        match *self {
            Self::Load { format, .. } | Self::Store { format, .. } => format.size,
            Self::Atomic { size, .. } => size,
        }
    }

    /// First step: copies what goes to memory out of the registers.
    #[inline(always)]
    pub(super) fn prepare(&self, wave: &Wave, outgoing: &mut Data) {
        match *self {
            Self::Load { .. } => {}
            Self::Store { from, format } => {
                for (index, row) in outgoing[..format.size.div_ceil(4)].iter_mut().enumerate() {
                    *row = *wave.vgpr(from.plus(index));
                }
                if format.part == Part::High {
                    outgoing[0].update(|value| value >> 16);
                }
            }
            Self::Atomic { size, operands, .. } => {
                for (pair, operand) in outgoing.chunks_mut(2).zip(operands) {
                    pair[0] = *wave.vgpr(operand);
                    pair[1].0 = if size == 8 {
                        wave.vgpr(operand.plus(1)).0
                    } else {
                        [0; LANES]
                    };
                }
            }
        }
    }

    /// Second step, once for each kind of memory that some lane points to.
    #[inline(always)]
    pub(super) fn access<M: Memory>(
        &self,
        memory: &mut M,
        observer: &mut Option<&mut Observer<'_>>,
        lanes: u64,
        addresses: &[u64; LANES],
        [outgoing, incoming]: &mut [Data; 2],
    ) -> Step {
        if lanes == 0 {
            return Ok(());
        }
        let access = Access {
            lanes,
            addresses,
            size: self.size(),
        };
        let event = |outgoing| Event {
            space: M::SPACE,
            access,
            moved: Moved::Vector(self),
            outgoing,
        };
        if let Some(observer) = observer {
            observer.access(&event(outgoing), memory);
        }
        let outcome = match *self {
            Self::Load { .. } => memory.load(access, incoming),
            Self::Store { .. } => memory.store(access, outgoing),
            Self::Atomic { change, .. } => {
                let operand = |first: usize, lane: usize| {
                    join(outgoing[first][lane], outgoing[first + 1][lane])
                };
                memory.update(
                    access,
                    &|lane, old| change(old, operand(0, lane), operand(2, lane)),
                    incoming,
                )
            }
        };
        if let Some(observer) = observer {
            observer.accessed(&event(outgoing), outcome.is_ok().then_some(incoming));
        }
        outcome
    }

    /// Last step: copies what came from memory into the registers.
    #[inline(always)]
    pub(super) fn complete(&self, wave: &mut Wave, incoming: &mut Data) {
        let to = match *self {
            Self::Load { to, format } => {
                if format.signed {
                    let unused = 32 - 8 * format.size;
                    incoming[0].update(|value| ((value as i32) << unused >> unused) as u32);
                }
                if format.part != Part::Whole {
                    let shift = if format.part == Part::High { 16 } else { 0 };
                    let kept = if format.clears_other_half {
                        0
                    } else {
                        !(0xffff << shift)
                    };
                    for (new, old) in incoming[0].iter_mut().zip(wave.vgpr(to).iter()) {
                        *new = (*new & 0xffff) << shift | old & kept;
                    }
                }
                to
            }
            Self::Atomic {
                old_to: Some(to), ..
            } => to,
            _ => return,
        };
        let exec = wave.exec();
        for (index, row) in incoming[..self.size().div_ceil(4)].iter().enumerate() {
            wave.vgpr_mut(to.plus(index)).blend(row, exec);
        }
    }
}
