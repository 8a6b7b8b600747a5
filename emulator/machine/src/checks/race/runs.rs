//! Cuts a wave's access into runs of lanes whose addresses are a stride apart.

use std::ops::Range;

use super::shadow::{Entry, LINE, Stamp};
use crate::checks::sieves;
use crate::execute::Event;
use crate::lanes::{LANES, low_bits};

/// Gives the first lane and the length of each run.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    starts: u64,
    /// The lanes that go on from the one before.
    continuing: u64,
    pub(super) spacing: Spacing,
}

/// What the runs of one access have in common.
#[derive(Clone, Copy)]
pub(super) struct Spacing {
    /// Of each lane's access.
    pub(super) size: u8,
    /// A power of two. Each lane of a longer run has one cell of this many bytes, of a grid from 0.
    pub(super) stride: u8,
}

impl Runs {
    /// Of neighbours with one address, only one is kept: for a store, the one whose value stays.
    /// If `is_strict`, every lane is a run.
    #[inline(always)]
    pub(super) fn new(event: &Event<'_>, is_store: bool, is_strict: bool) -> Self {
        let (lanes, size) = (event.access.lanes, event.access.size as u32);
        let mut runs = Self {
            starts: lanes,
            continuing: 0,
            spacing: Spacing {
                size: size as u8,
                stride: size.next_power_of_two() as u8,
            },
        };
        let paired = lanes & lanes << 1;
        let Some(shape) = event.shape.filter(|_| !is_strict && paired != 0) else {
            return runs;
        };
        let second = paired.trailing_zeros() as usize % LANES;
        let step = shape.offsets[second].wrapping_sub(shape.offsets[second - 1]);
        if step.is_power_of_two() && u64::from(step) < LINE && (step >= size || !is_store) {
            runs.spacing.stride = step as u8;
        }
        let (stride, skew) = (u32::from(runs.spacing.stride), shape.within.start as u32);
        let room = stride - size.min(stride);
        let fits = skew.wrapping_add(shape.offsets[second]) & (stride - 1) <= room;
        let [same, next] = match shape.step {
            Some(0) => [paired, 0],
            Some(step) if step == stride && fits => [0, paired],
            Some(_) => return runs,
            None => sieves::steps(shape.offsets, skew, paired, stride, room),
        };
        let kept = lanes & !if is_store { same >> 1 } else { same };
        runs.continuing = next & kept & kept << 1;
        if stride < size {
            // The lanes overlap, and the last reaches beyond its cell.
            runs.continuing &= runs.continuing >> 1;
        }
        runs.starts = kept & !runs.continuing;
        runs
    }

    pub(super) fn len(&self) -> u32 {
        self.starts.count_ones()
    }

    #[inline(always)]
    pub(super) fn of(self, event: &Event<'_>) -> impl Iterator<Item = Run> {
        let (space, addresses, spacing) = (event.space, event.access.addresses, self.spacing);
        self.map(move |(first_lane, count)| Run {
            address: space.flat(addresses[first_lane]),
            first_lane,
            count,
            spacing,
        })
    }
}

impl Iterator for Runs {
    type Item = (usize, u64);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let lane = (self.starts != 0).then(|| self.starts.trailing_zeros() as usize % LANES)?;
        self.starts &= self.starts - 1;
        Some((
            lane,
            u64::from((self.continuing >> lane >> 1).trailing_ones()) + 1,
        ))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The first lane's, and flat.
    pub(super) address: u64,
    pub(super) first_lane: usize,
    pub(super) count: u64,
    pub(super) spacing: Spacing,
}

impl Run {
    /// The lanes' cells, or the bytes of a single lane.
    #[inline(always)]
    pub(super) fn extent(&self) -> Range<u64> {
        let stride = u64::from(self.spacing.stride);
        let (start, length) = match self.count {
            1 => (self.address, self.spacing.size.into()),
            count => (self.address & !(stride - 1), count * stride),
        };
        start..start.saturating_add(length)
    }

    /// A bit for each of 64 units of so many bytes, from an aligned one on, that the run would touch
    /// if it covered them all. It touches a unit wholly or not at all.
    #[inline(always)]
    pub(super) fn pattern(&self, unit: u32) -> u64 {
        let [size, stride] = [self.spacing.size, self.spacing.stride].map(u32::from);
        if self.count == 1 || size >= stride {
            return u64::MAX;
        }
        let mut pattern = low_bits(size / unit) << ((self.address as u32 & (stride - 1)) / unit);
        for width in (stride / unit).ilog2()..u64::BITS.ilog2() {
            pattern |= pattern << (1 << width);
        }
        pattern
    }

    /// The lane that has this byte, or would have it if the run went that far.
    #[inline(always)]
    pub(super) fn lane_at(&self, address: u64) -> usize {
        let cells =
            address.wrapping_sub(self.extent().start) >> self.spacing.stride.trailing_zeros();
        let further = if self.count > 1 { cells as usize } else { 0 };
        self.first_lane.wrapping_add(further) % LANES
    }

    /// The address of each line that it touches within `bounds`, and its entry there.
    #[inline(always)]
    pub(super) fn entries(
        self,
        stamp: Stamp,
        bounds: Range<u64>,
    ) -> impl Iterator<Item = (u64, Entry)> {
        let (Range { start, end }, pattern) = (self.extent(), self.pattern(1));
        let lines = start.max(bounds.start) / LINE..end.min(bounds.end).div_ceil(LINE);
        lines.map(move |number| {
            let line = number * LINE;
            let below = |address: u64| low_bits(address.saturating_sub(line).min(LINE) as u32);
            let entry = Entry {
                bytes: pattern & below(end) & !below(start),
                stamp: stamp.with_lane(self.lane_at(line), self.count > 1),
            };
            (line, entry)
        })
    }
}
