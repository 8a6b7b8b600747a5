//! The untyped `buffer_` instructions, which address memory through a 128-bit resource.
//!
//! Older GPUs reach their stack this way, through the one swizzled resource that the machine hands out.

use hipsan_abi::gpus::BufferLayout;

use super::transfer::{access, complete, prepare};
use crate::decode::{BufferAccess, Transfer};
use crate::execute::context::{Context, Execute, Staging, vectorised};
use crate::execute::watcher::{Event, Moved, Watch, Watcher};
use crate::fault::{Cause, Step};
use crate::lanes::{LANES, Row, lanes_where, low_bits};
use crate::memory::{Access, Data, Space};
use crate::target::{PRIVATE_APERTURE, Sgpr};
use crate::wave::Wave;

pub(super) struct Resource {
    pub(super) base: u64,
    stride: u64,
    /// Two bits, of which the lower one is about caches before gfx11.
    swizzle: u64,
    records: u64,
    /// The last word.
    flags: u32,
}

/// Beyond these, loads give zero and stores are dropped.
struct Range {
    indices: u64,
    /// Of the offset from the scalar one.
    bytes: u64,
}

impl Resource {
    #[inline(always)]
    pub(super) fn read(wave: &Wave, first: Sgpr) -> Self {
        let bits = wave.pair(first);
        Self {
            base: bits & low_bits(48),
            stride: bits >> 48 & 0x3fff,
            swizzle: bits >> 62,
            records: wave.sgpr(first.plus(2)).into(),
            flags: wave.sgpr(first.plus(3)),
        }
    }

    /// In bytes.
    pub(super) fn size(&self) -> u64 {
        self.records * self.stride.max(1)
    }

    #[inline(always)]
    fn is_stack(&self) -> bool {
        self.swizzle >= 2 && self.base >> 32 == PRIVATE_APERTURE >> 48
    }

    fn range(&self, op: &BufferAccess, scalar_offset: u64) -> Result<Range, Cause> {
        const ANY: u64 = u64::MAX;
        let flags = |first: u32, width: u32| u64::from(self.flags >> first) & low_bits(width);
        let (format, swizzle, stride_scale) = match op.layout {
            BufferLayout::Gfx9 => (flags(15, 4), self.swizzle & 2, 0),
            BufferLayout::Gfx10 => (flags(12, 7), self.swizzle & 2, 0),
            BufferLayout::Gfx11 => (flags(12, 6), self.swizzle, flags(18, 2)),
        };
        let adds_lane = flags(23, 1);
        if swizzle | adds_lane | (stride_scale * self.stride) != 0 {
            let what =
                "buffers that swizzle, add the lane's number or scale their stride".to_owned();
            return Err(Cause::Unsupported { what });
        }
        let raw = (ANY, self.records.saturating_sub(scalar_offset));
        let (indices, bytes) = match (op.layout, flags(28, 2)) {
            // Without a format, a resource is not bound.
            _ if format == 0 => (0, 0),
            (BufferLayout::Gfx9, _) if op.index.is_some() && self.stride != 0 => {
                (self.records, ANY)
            }
            (BufferLayout::Gfx9, _) => raw,
            (_, 0) => (self.records, self.stride),
            (_, 1) => (self.records, ANY),
            (_, 2) => (if self.records == 0 { 0 } else { ANY }, ANY),
            _ => raw,
        };
        Ok(Range { indices, bytes })
    }
}

pub(super) fn compile(op: BufferAccess) -> Execute {
    vectorised(
        #[inline(always)]
        move |_, wave, context, mut watch| {
            let Staging {
                addresses, data, ..
            } = &mut *context.staging;
            let (exec, transfer) = (wave.exec(), &op.transfer);
            let resource = Resource::read(wave, op.resource);
            let scalar_offset = u64::from(wave.uniform(op.scalar_offset));
            let base = resource.base + scalar_offset;
            let mut offsets = op.offset.map_or(Row::ZERO, |register| *wave.vgpr(register));
            offsets.update(|offset| offset.wrapping_add(op.immediate));
            prepare(transfer, wave, &mut data[0]);
            if resource.is_stack() {
                // The scalar part counts the bytes of the whole wave.
                let frame = u64::from(base as u32) / wave.size() as u64;
                for lane in 0..LANES {
                    addresses[lane] = frame + u64::from(offsets[lane]);
                }
                access(
                    transfer,
                    &mut wave.scratch,
                    context.takes_short_cuts,
                    &mut watch,
                    exec,
                    addresses,
                    data,
                )?;
            } else {
                let range = resource.range(&op, scalar_offset)?;
                let indices = op.index.map_or(&Row::ZERO, |register| wave.vgpr(register));
                for lane in 0..LANES {
                    addresses[lane] = base
                        + u64::from(indices[lane]) * resource.stride
                        + u64::from(offsets[lane]);
                }
                let indexed = lanes_where(exec, |lane| u64::from(indices[lane]) < range.indices);
                let having = |bytes: usize| {
                    lanes_where(indexed, |lane| {
                        u64::from(offsets[lane]) + bytes as u64 <= range.bytes
                    })
                };
                let inside = having(transfer.size());
                if let Some(watcher) = watch.as_mut().filter(|_| inside != exec) {
                    let access = Access {
                        lanes: exec & !inside,
                        addresses,
                        size: transfer.size(),
                    };
                    tell_of_negative_offsets(*watcher, transfer, access, &offsets, &data[0]);
                }
                let is_divisible =
                    transfer.size() > 4 && !matches!(transfer, Transfer::Atomic { .. });
                data[1] = [Row::ZERO; 4];
                if is_divisible && inside != indexed && inside != having(4) {
                    word_by_word(transfer, &having, context, watch)?;
                } else {
                    access(
                        transfer,
                        context.global,
                        context.takes_short_cuts,
                        &mut watch,
                        inside,
                        addresses,
                        data,
                    )?;
                }
            }
            complete(transfer, wave, &mut context.staging.data[1]);
            Ok(())
        },
    )
}

/// `dropped` has the lanes that are out of range.
#[inline(never)]
fn tell_of_negative_offsets(
    watcher: &mut dyn Watcher,
    transfer: &Transfer,
    dropped: Access<'_>,
    offsets: &Row,
    outgoing: &Data,
) {
    /// Programs turn lanes off with offsets from 2^31 on, which is twice as far below zero.
    const LEAST: i32 = -(1 << 30);
    let lanes = lanes_where(dropped.lanes, |lane| {
        (LEAST..0).contains(&(offsets[lane] as i32))
    });
    if lanes != 0 {
        let addresses = &dropped
            .addresses
            .map(|address| address.wrapping_sub(1 << 32));
        watcher.wrapped(&Event {
            space: Space::Global,
            access: Access {
                lanes,
                addresses,
                ..dropped
            },
            shape: None,
            moved: Moved::Vector(transfer),
            outgoing,
        });
    }
}

/// Each word of a load or store is in range or not. `having` gives the lanes that have so many bytes in it.
#[cold]
#[inline(never)]
fn word_by_word(
    transfer: &Transfer,
    having: &dyn Fn(usize) -> u64,
    context: &mut Context<'_, '_>,
    mut watch: Watch<'_>,
) -> Step {
    let Staging {
        addresses, data, ..
    } = &mut *context.staging;
    let [outgoing, incoming] = data;
    let words = outgoing.iter().zip(incoming).take(transfer.size() / 4);
    for (word, (outgoing, incoming)) in words.enumerate() {
        let (piece, lanes) = (transfer.word(word), having(4 * word + 4));
        let mut own = [[*outgoing; 4], [Row::ZERO; 4]];
        access(
            &piece,
            context.global,
            context.takes_short_cuts,
            &mut watch,
            lanes,
            addresses,
            &mut own,
        )?;
        *incoming = own[1][0];
        addresses.iter_mut().for_each(|address| *address += 4);
    }
    Ok(())
}
