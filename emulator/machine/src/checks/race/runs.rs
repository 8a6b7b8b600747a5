//! Cuts a wave's access into runs of lanes whose addresses are a stride apart.

use std::ops::Range;

use super::shadow::{Entry, LINE, Stamp, bytes_in_line};
use crate::checks::sieves;
use crate::lanes::{LANES, low_bits};
use crate::memory::Shape;

/// Each has a ledger. No run is longer.
pub(super) const LEDGER_PAGE: u64 = 4096;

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

impl Spacing {
    /// As the first two neighbours among `lanes` suggest.
    #[inline(always)]
    pub(super) fn new(shape: Option<&Shape<'_>>, lanes: u64, size: usize, is_store: bool) -> Self {
        let paired = lanes & lanes >> 1;
        let first = (paired.trailing_zeros() as usize).min(LANES - 2);
        let step = match shape {
            Some(&Shape {
                step: Some(step), ..
            }) if paired != 0 => step as usize,
            Some(Shape { offsets, .. }) if paired != 0 => {
                offsets[first + 1].wrapping_sub(offsets[first]) as usize
            }
            _ => 0,
        };
        let is_stride =
            step.is_power_of_two() && step < LINE as usize && (step >= size || !is_store);
        Self {
            size: size as u8,
            stride: if is_stride {
                step
            } else {
                size.next_power_of_two()
            } as u8,
        }
    }
}

impl Runs {
    /// Of neighbours with one address, only one is kept: for a store, the one whose value stays.
    /// With no shape, every lane is a run.
    #[inline(always)]
    pub(super) fn new(shape: Option<&Shape<'_>>, lanes: u64, size: usize, is_store: bool) -> Self {
        let mut runs = Self {
            starts: lanes,
            continuing: 0,
            spacing: Spacing::new(shape, lanes, size, is_store),
        };
        let (paired, size) = (lanes & lanes << 1, size as u32);
        let Some(shape) = shape.filter(|_| paired != 0) else {
            return runs;
        };
        let second = paired.trailing_zeros() as usize % LANES;
        let (stride, skew) = (u32::from(runs.spacing.stride), shape.within.start as u32);
        let room = stride - size.min(stride);
        let fits = skew.wrapping_add(shape.offsets[second]) & (stride - 1) <= room;
        let is_far =
            |lane: usize| u64::from(shape.offsets[lane].abs_diff(shape.offsets[lane - 1])) > LINE;
        let [same, next] = match shape.step {
            Some(0) => [paired, 0],
            Some(step) if step == stride && fits => [0, paired],
            Some(_) => return runs,
            // Where the first two and the last two lie far apart, the rest hardly make runs.
            None if !is_store && [second, paired.ilog2() as usize].into_iter().all(is_far) => {
                return runs;
            }
            None => sieves::steps(shape.offsets, skew, paired, stride, room),
        };
        let kept = lanes & !if is_store { same >> 1 } else { same };
        runs.continuing = next & kept & kept << 1;
        runs.starts = kept & !runs.continuing;
        runs
    }

    /// Whether there are more than two.
    #[inline(always)]
    pub(super) fn are_many(&self) -> bool {
        let but_one = self.starts & self.starts.wrapping_sub(1);
        but_one & but_one.wrapping_sub(1) != 0
    }

    /// The lanes that are runs by themselves.
    #[inline(always)]
    pub(super) fn singles(&self) -> u64 {
        self.starts & !(self.continuing >> 1)
    }

    #[inline(always)]
    pub(super) fn leave_out(&mut self, singles: u64) {
        self.starts &= !singles;
    }

    /// `address_of` gives a lane's flat address.
    #[inline(always)]
    pub(super) fn at(self, address_of: impl Fn(usize) -> u64) -> impl Iterator<Item = Run> {
        let spacing = self.spacing;
        self.map(move |(first_lane, count)| Run {
            address: address_of(first_lane),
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
    /// The lanes' cells and what the last reaches beyond its own, or the bytes of a single lane.
    #[inline(always)]
    pub(super) fn extent(&self) -> Range<u64> {
        let [size, stride] = [self.spacing.size, self.spacing.stride].map(u64::from);
        let (start, length) = match self.count {
            1 => (self.address, size),
            count => (
                self.address & !(stride - 1),
                (count - 1) * stride + stride.max(size),
            ),
        };
        start..start.saturating_add(length)
    }

    /// One or two that lines can take. Where lanes overlap, each has only its cell but the last.
    #[inline(always)]
    pub(super) fn parts(self) -> impl Iterator<Item = Self> {
        let Spacing { size, stride } = self.spacing;
        let last = (stride < size && self.count > 1).then(|| Self {
            address: self.address + (self.count - 1) * u64::from(stride),
            first_lane: self.first_lane + self.count as usize - 1,
            count: 1,
            ..self
        });
        let others = last.map_or(self, |_| Self {
            count: self.count - 1,
            spacing: Spacing {
                size: stride,
                stride,
            },
            ..self
        });
        [others].into_iter().chain(last)
    }

    /// The addresses of the one or two pages that it touches.
    #[inline(always)]
    pub(super) fn pages(&self) -> impl Iterator<Item = u64> + use<> {
        let Range { start, end } = self.extent();
        (start / LEDGER_PAGE..(end - 1) / LEDGER_PAGE + 1).map(|number| number * LEDGER_PAGE)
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

    /// For one of its [parts](Self::parts): the address of each line that it touches within `bounds`, and its entry there.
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
            let entry = Entry {
                bytes: pattern & bytes_in_line(line, &(start..end)),
                stamp: stamp.with_lane(self.lane_at(line), self.count > 1),
            };
            (line, entry)
        })
    }
}
