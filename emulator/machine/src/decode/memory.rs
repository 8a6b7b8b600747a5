//! Loads, stores and atomics.
//!
//! A [`Transfer`] is what is moved between registers and memory, and a [`Route`] how the addresses
//! are formed. Any vector route takes any transfer.

use super::operand::{Kind, Uniform, Word};
use super::syntax::{Assembly, Decoded, Operand, Unsupported};
use crate::target::{Sgpr, Vgpr};

#[derive(Clone, Debug)]
pub(crate) struct MemoryOp {
    pub(crate) route: Route,
    /// It has the cache policy that an atomic or volatile access would have.
    pub(crate) is_coherent: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Route {
    Scalar(ScalarLoad),
    Flat(FlatAccess),
    Lds(LdsAccess),
    Buffer(BufferAccess),
}

/// From the sum of `base`, `offset` and `immediate`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScalarLoad {
    pub(crate) to: Sgpr,
    /// In bytes. One or two are extended to a register.
    pub(crate) size: usize,
    pub(crate) signed: bool,
    /// An address, or a buffer resource.
    pub(crate) base: Sgpr,
    pub(crate) is_buffer: bool,
    pub(crate) offset: Uniform,
    pub(crate) immediate: u64,
}

/// At the sum of a scalar base, an immediate, and none, one or two vector registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FlatAccess {
    pub(crate) transfer: Transfer,
    pub(crate) segment: Segment,
    pub(crate) base: Uniform,
    pub(crate) immediate: u64,
    pub(crate) vector: Option<Vgpr>,
    pub(crate) is_vector_wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Global,
    Scratch,
    /// Each lane's address says where it points.
    Flat,
}

#[derive(Clone, Debug)]
pub(crate) struct LdsAccess {
    pub(crate) address: Vgpr,
    /// One or two, each with its offset from the address.
    pub(crate) transfers: Vec<(Transfer, u32)>,
}

/// Through the four scalar registers from `resource` on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferAccess {
    pub(crate) transfer: Transfer,
    pub(crate) resource: Sgpr,
    pub(crate) index: Option<Vgpr>,
    pub(crate) offset: Option<Vgpr>,
    pub(crate) scalar_offset: Uniform,
    pub(crate) immediate: u32,
}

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

/// Which part of the register a load or store of less than 32 bits uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Low,
    High,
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

impl Route {
    /// The registers that say where the access goes.
    pub(crate) fn address_words(&self) -> impl Iterator<Item = Word> {
        let vector = |register: Option<Vgpr>, count| register.map(|it| (Word::Vector(it), count));
        let scalar = |uniform: Uniform, count| Some((uniform.into(), count));
        let parts = match *self {
            Self::Scalar(load) => [
                scalar(
                    Uniform::Register(load.base),
                    if load.is_buffer { 4 } else { 2 },
                ),
                scalar(load.offset, 1),
                None,
                None,
            ],
            Self::Flat(flat) => [
                vector(flat.vector, 1 + usize::from(flat.is_vector_wide)),
                scalar(
                    flat.base,
                    if flat.segment == Segment::Scratch {
                        1
                    } else {
                        2
                    },
                ),
                None,
                None,
            ],
            Self::Lds(ref lds) => [vector(Some(lds.address), 1), None, None, None],
            Self::Buffer(buffer) => [
                vector(buffer.index, 1),
                vector(buffer.offset, 1),
                scalar(Uniform::Register(buffer.resource), 4),
                scalar(buffer.scalar_offset, 1),
            ],
        };
        parts
            .into_iter()
            .flatten()
            .flat_map(|(first, count)| first.run(count))
    }
}

impl Format {
    /// `name` is what follows `load_` or `store_`: `sbyte_d16_hi`, `d16_hi_i8`, `dwordx2`, `b64`.
    fn named(name: &str, asm: &Assembly<'_>) -> Decoded<Self> {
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
    fn named(name: &str) -> Decoded<Self> {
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

    fn load(format: Format, to: Operand) -> Decoded<Self> {
        Ok(Self::Load {
            to: to.vgpr()?,
            format,
        })
    }

    fn store(mut format: Format, data: Operand) -> Decoded<Self> {
        if data.high_half {
            format.part = Part::High;
        }
        Ok(Self::Store {
            from: data.vgpr()?,
            format,
        })
    }

    /// Of a flat or buffer instruction, where a compare-and-swap has both of its values in `data`.
    fn atomic(atomic: Atomic, data: Operand, old_to: Option<Vgpr>) -> Decoded<Self> {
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

/// The cache policy. There are no caches here, so only the checks and atomics take note of it.
struct Policy {
    is_coherent: bool,
    /// Of an atomic: it gives the old value.
    returns: bool,
}

impl Policy {
    fn take(asm: &mut Assembly<'_>) -> Self {
        let [glc, sc0, sc1, dlc, ..] =
            ["glc", "sc0", "sc1", "dlc", "slc", "scc", "nt"].map(|bit| asm.flag(bit));
        let hint = asm.value("th").unwrap_or_default();
        let has_scope = asm.value("scope").is_some_and(|scope| scope != "SCOPE_CU");
        Self {
            is_coherent: glc || sc0 || sc1 || dlc || has_scope,
            returns: glc || sc0 || hint.ends_with("_RETURN"),
        }
    }
}

pub(super) fn decode(asm: &mut Assembly<'_>) -> Decoded<MemoryOp> {
    let (prefix, name) = asm.mnemonic.split_once('_').ok_or(Unsupported::Mnemonic)?;
    if prefix == "v" || prefix == "s" && !name.contains("load_") {
        return Err(Unsupported::Mnemonic);
    }
    let Policy {
        is_coherent,
        returns,
    } = Policy::take(asm);
    let route = match prefix {
        "s" => Route::Scalar(scalar_load(name, asm)?),
        "global" => Route::Flat(flat(Segment::Global, name, returns, asm)?),
        "scratch" => Route::Flat(flat(Segment::Scratch, name, returns, asm)?),
        "flat" => Route::Flat(flat(Segment::Flat, name, returns, asm)?),
        "ds" => Route::Lds(lds(name, asm)?),
        "buffer" => Route::Buffer(buffer(name, returns, asm)?),
        _ => return Err(Unsupported::Mnemonic),
    };
    Ok(MemoryOp { route, is_coherent })
}

fn offset(name: &str, asm: &mut Assembly<'_>) -> Decoded<i64> {
    Ok(asm.number(name)?.unwrap_or(0))
}

fn scalar_load(name: &str, asm: &mut Assembly<'_>) -> Decoded<ScalarLoad> {
    let Some((kind @ ("" | "buffer_"), format)) = name.split_once("load_") else {
        return Err(Unsupported::Mnemonic);
    };
    let Format { size, signed, .. } = Format::named(format, asm)?;
    let (to, base, immediate) = (asm.sgpr()?, asm.sgpr()?, offset("offset", asm)? as u64);
    let (offset, immediate) = match asm.uniform(Kind::B32)? {
        Uniform::Constant(value) => (Uniform::ZERO, immediate.wrapping_add(value)),
        register => (register, immediate),
    };
    Ok(ScalarLoad {
        to,
        size,
        signed,
        base,
        is_buffer: !kind.is_empty(),
        offset,
        immediate,
    })
}

fn flat(
    segment: Segment,
    name: &str,
    returns: bool,
    asm: &mut Assembly<'_>,
) -> Decoded<FlatAccess> {
    let (vector, transfer) = match name.split_once('_') {
        Some(("load", format)) => {
            let transfer = Transfer::load(Format::named(format, asm)?, asm.operand()?)?;
            (asm.operand()?, transfer)
        }
        Some(("store", format)) => {
            let format = Format::named(format, asm)?;
            (asm.operand()?, Transfer::store(format, asm.operand()?)?)
        }
        Some(("atomic", name)) => {
            let (atomic, old_to) = (
                Atomic::named(name)?,
                returns.then(|| asm.vgpr()).transpose()?,
            );
            (
                asm.operand()?,
                Transfer::atomic(atomic, asm.operand()?, old_to)?,
            )
        }
        _ => return Err(Unsupported::Mnemonic),
    };
    let base = asm.operands.pop_front();
    Ok(FlatAccess {
        transfer,
        segment,
        base: base.map_or(Ok(Uniform::ZERO), |base| base.uniform(Kind::B64))?,
        immediate: offset("offset", asm)? as u64,
        vector: vector.optional_vgpr()?,
        is_vector_wide: vector.count == 2,
    })
}

fn buffer(name: &str, returns: bool, asm: &mut Assembly<'_>) -> Decoded<BufferAccess> {
    let transfer = match name.split_once('_') {
        Some(("load", format)) => Transfer::load(Format::named(format, asm)?, asm.operand()?)?,
        Some(("store", format)) => Transfer::store(Format::named(format, asm)?, asm.operand()?)?,
        Some(("atomic", name)) => {
            let (atomic, data) = (Atomic::named(name)?, asm.operand()?);
            Transfer::atomic(atomic, data, returns.then_some(data.vgpr()?))?
        }
        _ => return Err(Unsupported::Mnemonic),
    };
    let vector = asm.operand()?.optional_vgpr()?;
    let (is_indexed, has_offset) = (asm.flag("idxen"), asm.flag("offen"));
    Ok(BufferAccess {
        transfer,
        resource: asm.sgpr()?,
        index: vector.filter(|_| is_indexed),
        offset: vector
            .filter(|_| has_offset)
            .map(|first| first.plus(is_indexed.into())),
        scalar_offset: asm.uniform(Kind::B32)?,
        immediate: offset("offset", asm)? as u32,
    })
}

fn lds(name: &str, asm: &mut Assembly<'_>) -> Decoded<LdsAccess> {
    // gfx11's `load_2addr_stride64_b32` is gfx9's `read2st64_b32`.
    let name = name.replace("_2addr", "2").replace("_stride64", "st64");
    let (verb, rest) = name.split_once('_').ok_or(Unsupported::Mnemonic)?;
    let (address, transfers) = match verb.trim_end_matches("st64") {
        "read" | "load" => {
            let transfer = Transfer::load(Format::named(rest, asm)?, asm.operand()?)?;
            (asm.vgpr()?, vec![transfer])
        }
        "write" | "store" => {
            let format = Format::named(rest, asm)?;
            (asm.vgpr()?, vec![Transfer::store(format, asm.operand()?)?])
        }
        "read2" | "load2" => {
            let (format, to) = (Format::named(rest, asm)?, asm.vgpr()?);
            let loads = [to, to.plus(format.size / 4)].map(|to| Transfer::Load { to, format });
            (asm.vgpr()?, loads.into())
        }
        "write2" | "store2" => {
            let (format, address) = (Format::named(rest, asm)?, asm.vgpr()?);
            let mut store = || Transfer::store(format, asm.operand()?);
            (address, vec![store()?, store()?])
        }
        _ => lds_atomic(&name, asm).map(|(address, transfer)| (address, vec![transfer]))?,
    };
    let transfers = match transfers[..] {
        // The offsets of a pair count elements, or runs of 64 elements.
        [first, second] => {
            let scale = first.size() as u32 * if verb.ends_with("st64") { 64 } else { 1 };
            vec![
                (first, offset("offset0", asm)? as u32 * scale),
                (second, offset("offset1", asm)? as u32 * scale),
            ]
        }
        _ => vec![(transfers[0], offset("offset", asm)? as u32)],
    };
    Ok(LdsAccess { address, transfers })
}

fn lds_atomic(name: &str, asm: &mut Assembly<'_>) -> Decoded<(Vgpr, Transfer)> {
    let atomic = Atomic::named(&name.replace("_rtn", ""))?;
    let old_to = name.contains("_rtn").then(|| asm.vgpr()).transpose()?;
    let (address, first) = (asm.vgpr()?, asm.vgpr()?);
    let second = asm
        .operands
        .pop_front()
        .map_or(Ok(first), |operand| operand.vgpr())?;
    let transfer = Transfer::Atomic {
        size: if name.ends_with("64") { 8 } else { 4 },
        atomic,
        // Before gfx11, the value to compare with comes first.
        operands: if name.starts_with("cmpst_") {
            [second, first]
        } else {
            [first, second]
        },
        old_to,
    };
    Ok((address, transfer))
}
