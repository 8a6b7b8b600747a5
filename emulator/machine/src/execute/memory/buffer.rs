//! The untyped `buffer_` instructions, which address memory through a 128-bit resource.
//!
//! Older GPUs reach their stack this way, through the one swizzled resource that the machine hands out.

use super::transfer::{access, complete, prepare};
use crate::decode::BufferAccess;
use crate::execute::context::{Execute, Staging, vectorised};
use crate::fault::Cause;
use crate::lanes::{LANES, Row, lanes_where, low_bits};
use crate::target::{PRIVATE_APERTURE, Sgpr};
use crate::wave::Wave;

pub(super) struct Resource {
    pub(super) base: u64,
    stride: u64,
    swizzled: bool,
    records: u64,
}

impl Resource {
    #[inline(always)]
    pub(super) fn read(wave: &Wave, first: Sgpr) -> Self {
        let bits = wave.pair(first);
        let records = wave.sgpr(first.plus(2)).into();
        Self {
            base: bits & low_bits(48),
            stride: bits >> 48 & 0x3fff,
            swizzled: bits >> 63 != 0,
            records,
        }
    }

    /// In bytes.
    pub(super) fn size(&self) -> u64 {
        self.records * self.stride.max(1)
    }
}

pub(super) fn compile(op: BufferAccess) -> Execute {
    vectorised(
        #[inline(always)]
        move |wave, context, mut watch| {
            let Staging {
                addresses, data, ..
            } = &mut *context.staging;
            let (exec, transfer) = (wave.exec(), &op.transfer);
            let resource = Resource::read(wave, op.resource);
            let base = resource.base + u64::from(wave.uniform(op.scalar_offset));
            let mut offsets = op.offset.map_or(Row::ZERO, |register| *wave.vgpr(register));
            offsets.update(|offset| offset.wrapping_add(op.immediate));
            prepare(transfer, wave, &mut data[0]);
            if resource.swizzled {
                if resource.base >> 32 != PRIVATE_APERTURE >> 48 {
                    let what = "swizzled buffers".to_owned();
                    return Err(Cause::Unsupported { what }.into());
                }
                // The scalar part counts the bytes of the whole wave.
                let frame = u64::from(base as u32) / wave.size() as u64;
                for lane in 0..LANES {
                    addresses[lane] = frame + u64::from(offsets[lane]);
                }
                access(
                    transfer,
                    &mut wave.scratch,
                    &mut watch,
                    exec,
                    addresses,
                    data,
                )?;
            } else {
                let indices = op.index.map_or(&Row::ZERO, |register| wave.vgpr(register));
                for lane in 0..LANES {
                    addresses[lane] = base
                        + u64::from(indices[lane]) * resource.stride
                        + u64::from(offsets[lane]);
                }
                // Beyond the resource's size, loads give zero and stores are dropped.
                let inside = if op.index.is_some() && resource.stride != 0 {
                    lanes_where(exec, |lane| u64::from(indices[lane]) < resource.records)
                } else {
                    lanes_where(exec, |lane| {
                        addresses[lane] - resource.base + transfer.size() as u64 <= resource.records
                    })
                };
                data[1] = [Row::ZERO; 4];
                access(
                    transfer,
                    context.global,
                    &mut watch,
                    inside,
                    addresses,
                    data,
                )?;
            }
            complete(transfer, wave, &mut data[1]);
            Ok(())
        },
    )
}
