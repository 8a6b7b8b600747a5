//! Loads, stores and atomics.
//!
//! A [`Transfer`] is what is moved between registers and memory, and a [`Route`] how the addresses
//! are formed. Any vector route takes any transfer.

mod route;
mod transfer;

pub(crate) use route::{
    BufferAccess, Counter, FlatAccess, LdsAccess, Route, ScalarLoad, Segment, StridedAccess,
};
pub(crate) use transfer::{Atomic, Format, IN_TRANSIT, Part, Transfer, Transposition};

use super::operand::{Kind, Uniform};
use super::syntax::{Assembly, Decoded, Place, Unsupported};
use crate::target::{Sgpr, Vgpr};

#[derive(Clone, Debug)]
pub(crate) struct MemoryOp {
    pub(crate) route: Route,
    /// It has the cache policy that an atomic or volatile access would have.
    pub(crate) is_coherent: bool,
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
    // Before gfx942 it is a modifier, and for buffers it still is.
    let into_lds = (name.strip_prefix("load_lds_"))
        .or_else(|| name.strip_prefix("load_").filter(|_| asm.flag("lds")));
    if let Some(format) = into_lds {
        return Ok(MemoryOp {
            route: load_into_lds(prefix, format, asm)?,
            // Its policy is for speed, since no lane could act on the value.
            is_coherent: false,
        });
    }
    let route = match (prefix, name) {
        ("s", _) => Route::Scalar(scalar_load(name, asm)?),
        _ if name.contains("_addtid") => Route::Strided(by_lane(prefix == "ds", name, asm)?),
        ("ds", "append") => Route::Counter(counter(Atomic::Add, asm)?),
        ("ds", "consume") => Route::Counter(counter(Atomic::Sub, asm)?),
        ("ds", _) => Route::Lds(lds(name, asm)?),
        ("buffer", _) => Route::Buffer(buffer(name, returns, asm)?),
        (_, "load_block") => Route::Block(flat(prefix, "load_b32", returns, asm)?),
        (_, "store_block") => Route::Block(flat(prefix, "store_b32", returns, asm)?),
        _ => Route::Flat(flat(prefix, name, returns, asm)?),
    };
    Ok(MemoryOp { route, is_coherent })
}

fn load_into_lds(prefix: &str, format: &str, asm: &mut Assembly<'_>) -> Decoded<Route> {
    asm.operands.push_front(Place::Vector(IN_TRANSIT).into());
    let name = format!("load_{format}");
    let (load, immediate) = match prefix {
        "buffer" => buffer(&name, false, asm).map(|it| (Route::Buffer(it), it.immediate.into()))?,
        _ => flat(prefix, &name, false, asm).map(|it| (Route::Flat(it), it.immediate))?,
    };
    let mut format = Format::named(format, asm)?;
    // Bytes and halves are extended to a word, and three words take the room of four.
    (format.size, format.signed) = (format.size.max(4), false);
    let store = StridedAccess {
        transfer: Transfer::Store {
            from: IN_TRANSIT,
            format,
        },
        is_lds: true,
        base: Uniform::Register(Sgpr::M0),
        mask: (asm.features.lds_size.next_power_of_two() - 4).into(),
        immediate,
        stride: format.size.next_power_of_two() as u64,
    };
    Ok(Route::IntoLds(load.into(), store))
}

/// The `addtid` forms, which take a word for each lane.
fn by_lane(is_lds: bool, name: &str, asm: &mut Assembly<'_>) -> Decoded<StridedAccess> {
    let (format, register) = (Format::named("b32", asm)?, asm.operand()?);
    let (base, mask) = match is_lds {
        true => (Uniform::Register(Sgpr::M0), 0xffff),
        false => (asm.uniform(Kind::B64)?, u64::MAX),
    };
    Ok(StridedAccess {
        transfer: match name.starts_with("load") || name.starts_with("read") {
            true => Transfer::load(format, register)?,
            false => Transfer::store(format, register)?,
        },
        is_lds,
        base,
        mask,
        immediate: offset("offset", asm)? as u64,
        stride: 4,
    })
}

fn counter(atomic: Atomic, asm: &mut Assembly<'_>) -> Decoded<Counter> {
    Ok(Counter {
        transfer: Transfer::Atomic {
            size: 4,
            atomic,
            operands: [IN_TRANSIT; 2],
            old_to: Some(asm.vgpr()?),
        },
        address: offset("offset", asm)? as u32,
    })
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

fn flat(prefix: &str, name: &str, returns: bool, asm: &mut Assembly<'_>) -> Decoded<FlatAccess> {
    let segment = match prefix {
        "global" => Segment::Global,
        "scratch" => Segment::Scratch,
        "flat" => Segment::Flat,
        _ => return Err(Unsupported::Mnemonic),
    };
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
        layout: asm.features.buffers,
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
