//! Cuts a wave's access into pieces that the shadow takes, and reports their races.

use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};

use super::excuses::{Excuse, Pair};
use super::order::Order;
use super::plain_flags;
use super::shadow::{Entry, Judge, Kind, LINE, Relation, Stamp};
use super::shared::{Shared, report};
use crate::checks::checker::Position;
use crate::checks::launch::CheckedLaunch;
use crate::checks::sieves;
use crate::execute::Event;
use crate::finding::{Finding, Moment, moment};
use crate::lanes::{LANES, low_bits};
use crate::lock;
use crate::memory::{Access, Data};

/// Gives the first lane and the length of each run of lanes whose addresses are a stride apart.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    starts: u64,
    /// The lanes that go on from the one before.
    continuing: u64,
    /// A power of two. Each lane of a longer run has one cell of this many bytes, of a grid from 0.
    pub(super) stride: u64,
}

impl Runs {
    /// Of neighbours with one address, only one is kept: for a store, the one whose value stays.
    /// If `is_strict`, every lane is a run.
    pub(super) fn new(access: Access<'_>, is_store: bool, is_strict: bool) -> Self {
        let Access {
            lanes,
            addresses,
            size,
        } = access;
        let (size, paired) = (size as u64, lanes & lanes >> 1);
        if is_strict || paired == 0 {
            return Self {
                starts: lanes,
                continuing: 0,
                stride: size.next_power_of_two(),
            };
        }
        let first = paired.trailing_zeros() as usize % (LANES - 1);
        let step = addresses[first + 1].wrapping_sub(addresses[first]);
        let is_stride = step.is_power_of_two() && step < LINE && (step >= size || !is_store);
        let stride = if is_stride {
            step
        } else {
            size.next_power_of_two()
        };

        let [same, next] = sieves::steps(addresses, lanes, stride, size.min(stride));
        let kept = lanes & !if is_store { same >> 1 } else { same };
        let mut continuing = next & kept & kept << 1;
        if stride < size {
            // The lanes overlap, and the last reaches beyond its cell.
            continuing &= continuing >> 1;
        }
        Self {
            starts: kept & !continuing,
            continuing,
            stride,
        }
    }

    /// Whether no two of `lanes` can have one address, since they make one run.
    pub(super) fn is_one_ramp_of(&self, lanes: u64) -> bool {
        self.starts.is_power_of_two() && self.starts | self.continuing == lanes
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

/// The part of one run that lies in one line.
pub(super) struct Piece<'a, 'peek> {
    pub(super) launch: &'a CheckedLaunch<'a>,
    pub(super) shared: &'a Shared,
    pub(super) order: &'a Order,
    pub(super) is_strict: bool,
    pub(super) may_show: Option<Excuse>,
    /// Whether [`Excuse::Copy`] applies to this memory and code.
    pub(super) has_copies: bool,
    pub(super) at: &'a Position,
    pub(super) event: &'a Event<'a>,
    pub(super) stamp: Stamp,
    /// Until `old` is filled.
    pub(super) peek: Option<&'peek mut dyn FnMut(&mut Data)>,
    pub(super) old: &'a mut Data,
    pub(super) stride: u64,
    pub(super) run: Run,
    /// A flat address.
    pub(super) line: u64,
}

#[derive(Default)]
pub(super) struct Run {
    first_lane: usize,
    is_ramp: bool,
    /// In flat addresses: the lanes' cells, or the bytes of a single lane.
    pub(super) extent: Range<u64>,
    /// The bytes of a line that are accessed, where the run covers it.
    pattern: u64,
}

impl Piece<'_, '_> {
    /// Becomes the first piece of the run of `count` lanes from `lane` on.
    #[inline(always)]
    pub(super) fn start_run(&mut self, first_lane: usize, count: u64) {
        let (size, stride) = (self.event.access.size as u64, self.stride);
        let address = self.address_of(first_lane);
        let (start, length, pattern) = match count {
            1 => (address, size, u64::MAX),
            _ => {
                let offset = address & (stride - 1);
                let mut pattern = low_bits(size.min(stride) as u32) << offset;
                for width in stride.ilog2()..LINE.ilog2() {
                    pattern |= pattern << (1 << width);
                }
                (address - offset, count * stride, pattern)
            }
        };
        self.line = start & !(LINE - 1);
        self.run = Run {
            first_lane,
            is_ramp: count > 1,
            extent: start..start.saturating_add(length),
            pattern,
        };
    }

    #[inline(always)]
    pub(super) fn entry(&self) -> Entry {
        let Run {
            extent,
            pattern,
            is_ramp,
            ..
        } = &self.run;
        let below = |address: u64| low_bits(address.saturating_sub(self.line).min(LINE) as u32);
        Entry {
            bytes: pattern & below(extent.end) & !below(extent.start),
            stamp: self.stamp.with_lane(self.lane_at(self.line), *is_ramp),
        }
    }

    fn address_of(&self, lane: usize) -> u64 {
        self.event
            .space
            .flat(self.event.access.addresses[lane % LANES])
    }

    /// The lane that has this byte, or would have it if the run went that far.
    #[inline(always)]
    fn lane_at(&self, address: u64) -> usize {
        let cells = address.wrapping_sub(self.run.extent.start) >> self.stride.trailing_zeros();
        self.run
            .first_lane
            .wrapping_add(if self.run.is_ramp { cells as usize } else { 0 })
            % LANES
    }

    fn group_and_epoch(&self, stamp: Stamp) -> (u64, u32) {
        let bits = self.shared.epoch_bits;
        (stamp.time() >> bits, (stamp.time() & low_bits(bits)) as u32)
    }

    /// The excuse that a race with this access could turn out to have.
    fn possible_excuse(&self, earlier: Stamp) -> Option<(Pair, Excuse)> {
        let (read, write) = match (earlier.kind(), self.stamp.kind()) {
            (Kind::Read, _) => (earlier, self.stamp),
            (_, Kind::Read) => (self.stamp, earlier),
            _ => return None,
        };
        let is_near = self.relation(earlier) == Relation::SameWorkgroup;
        let excuse = match write.kind().is_store() {
            true => (self.has_copies && is_near).then_some(Excuse::Copy)?,
            false => Excuse::Guess,
        };
        let (read, write) = (read.site(), write.site());
        Some((Pair { read, write }, excuse))
    }

    fn describe(&self, problem: Problem, earlier: Entry) -> Finding {
        let byte = u64::from(earlier.bytes.trailing_zeros());
        let lane = self.lane_at(self.line + byte);
        let present = Moment {
            size: self.event.access.size as u32,
            address: self.address_of(lane),
            ..self.at.moment(self.event.act(), lane)
        };
        let site = lock(&self.shared.sites).0[earlier.stamp.site()].clone();
        // Where the access began is not kept. Most are aligned.
        let (size, unit) = (
            site.size,
            1 << site.size.max(1).min(site.stride.max(1)).trailing_zeros(),
        );
        let group = self
            .launch
            .kernel
            .dispatch
            .group(self.group_and_epoch(earlier.stamp).0, self.at.group.lanes);
        let (wave, lane) = (
            earlier.stamp.wave(),
            earlier.stamp.lane((byte / site.stride.max(1)) as usize),
        );
        let other = Moment {
            size: size as u32,
            address: self.line + byte / unit * unit,
            ..moment(
                site.act.unwrap_or(Act::Write),
                group,
                wave,
                lane,
                site.stack,
            )
        };
        Finding {
            subject: self.launch.subject_at(self.event.space, self.line + byte),
            ..Finding::new(problem, vec![present, other])
        }
    }

    #[cold]
    fn report(&self, problem: Problem, earlier: Entry) {
        let sites = [self.stamp.site(), earlier.stamp.site()];
        let role = |site: usize| lock(&self.shared.sites).0[site].role;
        if plain_flags::agree(sites.map(role)) {
            return;
        }
        let describe = || self.describe(problem, earlier);
        match (&self.shared.excuses, self.possible_excuse(earlier.stamp)) {
            (Some(excuses), Some((pair, excuse))) => excuses.hold(pair, excuse, describe),
            _ => report(self.launch, sites, describe),
        }
    }
}

impl Judge for Piece<'_, '_> {
    #[inline(always)]
    fn relation(&self, earlier: Stamp) -> Relation {
        let ((group, epoch), wave) = (self.group_and_epoch(earlier), self.at.wave);
        let is_near = group == self.at.group.index;
        let is_ordered = if is_near && earlier.wave() == wave {
            !self.is_strict
                || earlier.lane(0) == self.run.first_lane
                || earlier.time() != self.stamp.time()
        } else {
            self.order.knows(wave, group, earlier.wave(), epoch)
                || earlier.kind() == Kind::Read
                    && self.order.knows_reads(wave, group, earlier.wave(), epoch)
        };
        match (is_ordered, is_near) {
            (true, _) => Relation::Ordered,
            (false, true) => Relation::SameWorkgroup,
            (false, false) => Relation::OtherWorkgroup,
        }
    }

    fn changed(&mut self) -> u64 {
        if let Some(peek) = self.peek.take() {
            peek(self.old);
        }
        let Range { start, end } = self.run.extent;
        let last = end.min(self.line.saturating_add(LINE)) - 1;
        let mut changed = 0;
        for lane in self.lane_at(start.max(self.line))..=self.lane_at(last) {
            let (address, bytes) = (
                self.address_of(lane),
                self.event.changed_bytes(lane, self.old),
            );
            changed |= match address.checked_sub(self.line) {
                Some(offset) => bytes << offset,
                None => bytes >> (self.line - address),
            };
        }
        changed
    }

    fn race(&mut self, earlier: Entry) {
        self.report(Problem::Race, earlier);
    }

    #[inline(always)]
    fn read_after(&mut self, write: Entry) {
        let (group, epoch) = self.group_and_epoch(write.stamp);
        if !self.order.sees(group, write.stamp.wave(), epoch) {
            self.report(Problem::MissingAcquire, write);
        }
    }

    fn beside_atomic(&mut self, earlier: Entry, relation: Relation) {
        let stamps = [self.stamp, earlier.stamp];
        if let Some(problem) = self.shared.reaches.problem(stamps, relation) {
            self.report(problem, earlier);
        }
    }

    fn met(&self, read: Stamp) {
        let (Some(excuses), Some(excuse)) = (&self.shared.excuses, self.may_show) else {
            return;
        };
        let is_shown = match excuse {
            Excuse::Guess => read.wave() == self.at.wave,
            Excuse::Copy => read.wave() != self.at.wave && read.site() == self.stamp.site(),
        };
        if is_shown && self.group_and_epoch(read).0 == self.at.group.index {
            excuses.show(read.site(), excuse);
        }
    }
}
