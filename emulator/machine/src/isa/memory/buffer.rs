//! The untyped `buffer_` instructions, which address memory through a 128-bit resource.
//!
//! gfx90a reaches its stack this way, through the one swizzled resource that the machine hands out.

use super::ignore_cache_policy;
use super::transfer::{Format, Transfer};
use crate::decode::{Assembly, Decoded, Place, Unsupported};
use crate::fault::Cause;
use crate::isa::value::{Kind, Uniform};
use crate::isa::{Execute, Staging};
use crate::lanes::{LANES, Row, lanes_where, low_bits};
use crate::memory::PRIVATE_APERTURE;
use crate::simd;
use crate::wave::{Sgpr, Wave};

struct Resource {
    base: u64,
    stride: u64,
    swizzled: bool,
    records: u64,
}

impl Resource {
    #[inline(always)]
    fn read(wave: &Wave, first: Sgpr) -> Self {
        let bits = wave.pair(first);
        let records = wave.sgpr(first.plus(2)).into();
        Self {
            base: bits & low_bits(48),
            stride: bits >> 48 & 0x3fff,
            swizzled: bits >> 63 != 0,
            records,
        }
    }
}

fn transfer(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Transfer> {
    match name
        .strip_prefix("buffer_")
        .and_then(|rest| rest.split_once('_'))
    {
        Some(("load", format)) => Transfer::load(Format::parse(format, assembly.arch)?, assembly),
        Some(("store", format)) => Transfer::store(Format::parse(format, assembly.arch)?, assembly),
        Some(("atomic", operation)) => {
            let returns = assembly.flag("glc") || assembly.flag("sc0");
            let data = assembly
                .operands
                .front()
                .ok_or(Unsupported::Operands)?
                .vgpr()?;
            Transfer::atomic(operation, returns.then_some(data), assembly)
        }
        _ => Err(Unsupported::Mnemonic),
    }
}

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    let transfer = transfer(name, assembly)?;
    let vector = assembly.operand()?;
    let vector = (vector.place != Place::Nothing)
        .then(|| vector.vgpr())
        .transpose()?;
    let resource = assembly.operand()?.sgpr()?;
    let scalar_offset = Uniform::new(assembly.operand()?, Kind::B32)?;
    let immediate = assembly.number("offset")?.unwrap_or(0) as u32;
    let (indexed, offset_enabled) = (assembly.flag("idxen"), assembly.flag("offen"));
    let index = vector.filter(|_| indexed);
    let offset = vector
        .filter(|_| offset_enabled)
        .map(|first| first.plus(indexed.into()));
    ignore_cache_policy(assembly);

    Ok(simd::instruction(
        #[inline(always)]
        move |wave, context| {
            let Staging {
                addresses, data, ..
            } = &mut *context.staging;
            let (exec, resource) = (wave.exec(), Resource::read(wave, resource));
            let base = resource.base + u64::from(scalar_offset.word(wave));
            let mut offsets = offset.map_or(Row::ZERO, |register| *wave.vgpr(register));
            offsets.update(|offset| offset.wrapping_add(immediate));
            transfer.prepare(wave, &mut data[0]);
            if resource.swizzled {
                if resource.base >> 32 != PRIVATE_APERTURE >> 48 {
                    return Err(Cause::Unsupported {
                        what: "swizzled buffers".to_owned(),
                    }
                    .into());
                }
                // The scalar part counts the bytes of the whole wave.
                let frame = u64::from(base as u32) / wave.size() as u64;
                for lane in 0..LANES {
                    addresses[lane] = frame + u64::from(offsets[lane]);
                }
                transfer.access(
                    &mut wave.scratch,
                    &mut context.observer,
                    exec,
                    addresses,
                    data,
                )?;
            } else {
                let indices = index.map_or(&Row::ZERO, |register| wave.vgpr(register));
                for lane in 0..LANES {
                    addresses[lane] = base
                        + u64::from(indices[lane]) * resource.stride
                        + u64::from(offsets[lane]);
                }
                // Beyond the resource's size, loads give zero and stores are dropped.
                let inside = if indexed && resource.stride != 0 {
                    lanes_where(exec, |lane| u64::from(indices[lane]) < resource.records)
                } else {
                    lanes_where(exec, |lane| {
                        addresses[lane] - resource.base + transfer.size() as u64 <= resource.records
                    })
                };
                data[1] = [Row::ZERO; 4];
                transfer.access(
                    context.global,
                    &mut context.observer,
                    inside,
                    addresses,
                    data,
                )?;
            }
            transfer.complete(wave, &mut data[1]);
            Ok(())
        },
    ))
}
