//! The `global_`, `scratch_` and `flat_` instructions.

use super::ignore_cache_policy;
use super::transfer::{Format, Transfer};
use crate::decode::{Assembly, Decoded, Operand, Place, Unsupported};
use crate::isa::value::{Kind, Uniform};
use crate::isa::{Execute, Staging};
use crate::lanes::{LANES, for_lanes_around, join, lanes_where};
use crate::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::simd;
use crate::wave::{Vgpr, Wave};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Segment {
    Global,
    Scratch,
    /// Each lane's address says where it points.
    Flat,
}

/// The sum of a scalar base, an immediate, and none, one or two vector registers.
struct Address {
    base: Uniform,
    immediate: u64,
    vector: Option<Vgpr>,
    wide: bool,
}

impl Address {
    fn new(vector: Operand, assembly: &mut Assembly<'_>) -> Decoded<Self> {
        let base = assembly
            .operands
            .pop_front()
            .map(|base| Uniform::new(base, Kind::B64));
        Ok(Self {
            base: base.transpose()?.unwrap_or(Uniform::ZERO),
            immediate: assembly.number("offset")?.unwrap_or(0) as u64,
            vector: (vector.place != Place::Nothing)
                .then(|| vector.vgpr())
                .transpose()?,
            wide: vector.count == 2,
        })
    }

    #[inline(always)]
    fn compute(&self, wave: &Wave, addresses: &mut [u64; LANES]) {
        let base = self.base.pair(wave).wrapping_add(self.immediate);
        let Some(vector) = self.vector else {
            return addresses.fill(base);
        };
        let (low, high) = (wave.vgpr(vector), wave.vgpr(vector.plus(1)));
        let high_mask = if self.wide { u32::MAX } else { 0 };
        for_lanes_around(
            wave.exec(),
            #[inline(always)]
            |lane| {
                addresses[lane] = base.wrapping_add(join(low[lane], high[lane] & high_mask));
            },
        );
    }
}

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    let mut parts = name.splitn(3, '_');
    let segment = match parts.next() {
        Some("global") => Segment::Global,
        Some("scratch") => Segment::Scratch,
        Some("flat") => Segment::Flat,
        _ => return Err(Unsupported::Mnemonic),
    };
    let (vector, transfer) = match (parts.next(), parts.next()) {
        (Some("load"), Some(format)) => {
            let transfer = Transfer::load(Format::parse(format, assembly.arch)?, assembly)?;
            (assembly.operand()?, transfer)
        }
        (Some("store"), Some(format)) => {
            let format = Format::parse(format, assembly.arch)?;
            (assembly.operand()?, Transfer::store(format, assembly)?)
        }
        (Some("atomic"), Some(operation)) => {
            let returns = assembly.flag("glc") || assembly.flag("sc0");
            let old_to = if returns {
                Some(assembly.operand()?.vgpr()?)
            } else {
                None
            };
            (
                assembly.operand()?,
                Transfer::atomic(operation, old_to, assembly)?,
            )
        }
        _ => return Err(Unsupported::Mnemonic),
    };
    let address = Address::new(vector, assembly)?;
    ignore_cache_policy(assembly);

    Ok(simd::instruction(
        #[inline(always)]
        move |wave, context| {
            let Staging {
                addresses, data, ..
            } = &mut *context.staging;
            let exec = wave.exec();
            address.compute(wave, addresses);
            let (shared, private) = match segment {
                Segment::Global => (0, 0),
                Segment::Scratch => (0, exec),
                Segment::Flat => (
                    lanes_where(exec, |lane| addresses[lane] >> 32 == SHARED_APERTURE >> 32),
                    lanes_where(exec, |lane| addresses[lane] >> 32 == PRIVATE_APERTURE >> 32),
                ),
            };
            transfer.prepare(wave, &mut data[0]);
            transfer.access(
                context.global,
                &mut context.observer,
                exec & !shared & !private,
                addresses,
                data,
            )?;
            transfer.access(context.lds, &mut context.observer, shared, addresses, data)?;
            transfer.access(
                &mut wave.scratch,
                &mut context.observer,
                private,
                addresses,
                data,
            )?;
            transfer.complete(wave, &mut data[1]);
            Ok(())
        },
    ))
}
