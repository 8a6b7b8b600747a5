//! Cuts a wave's access into pieces that the shadow takes, and reports their races.

use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};

use super::Shared;
use super::order::Order;
use super::shadow::{Entry, Judge, LINE, Relation, Stamp};
use crate::checks::event::{Event, Position};
use crate::checks::{Finding, LaunchChecks, Moment, lock};
use crate::lanes::{LANES, low_bits};
use crate::memory::{Access, Data, Space};
use crate::simd;

/// Gives the first lane and the length of each run of lanes that access consecutive elements.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    starts: u64,
    /// The lanes that go on from the one before.
    continuing: u64,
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
        if is_strict || lanes.is_power_of_two() {
            return Self {
                starts: lanes,
                continuing: 0,
            };
        }
        let [same, next] = simd::steps(addresses, lanes, size as u64);
        let kept = lanes & !if is_store { same >> 1 } else { same };
        // An element's lane is worked out from its place in a line.
        let first = addresses[lanes.trailing_zeros() as usize % LANES];
        let are_aligned = size.is_power_of_two() && first.is_multiple_of(size as u64);
        let continuing = if are_aligned {
            next & kept & kept << 1
        } else {
            0
        };
        Self {
            starts: kept & !continuing,
            continuing,
        }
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
    pub(super) launch: &'a LaunchChecks<'a>,
    pub(super) shared: &'a Shared,
    pub(super) order: &'a Order,
    pub(super) is_strict: bool,
    pub(super) at: &'a Position,
    pub(super) event: &'a Event<'a>,
    pub(super) stamp: Stamp,
    /// Until `old` is filled.
    pub(super) peek: Option<&'peek mut dyn FnMut(&mut Data)>,
    pub(super) old: &'a mut Data,
    /// In flat addresses, as is `line`.
    pub(super) run: Range<u64>,
    pub(super) first_lane: usize,
    pub(super) line: u64,
}

impl Piece<'_, '_> {
    fn group_and_epoch(&self, stamp: Stamp) -> (u64, u32) {
        let bits = self.shared.epoch_bits;
        (stamp.time() >> bits, (stamp.time() & low_bits(bits)) as u32)
    }

    /// The lane that accesses this byte, and the address at which it starts.
    fn element_at(&self, address: u64) -> (usize, u64) {
        let size = self.event.access.size as u64;
        let index = (address - self.run.start) / size;
        (
            self.first_lane + index as usize,
            self.run.start + index * size,
        )
    }

    fn describe(&self, earlier: Entry) -> Finding {
        let byte = u64::from(earlier.bytes.trailing_zeros());
        let (lane, address) = self.element_at(self.line + byte);
        let present = Moment {
            size: self.event.access.size as u32,
            address,
            ..self.at.moment(self.event.act(), lane)
        };
        let site = lock(&self.shared.sites).0[earlier.stamp.site()].clone();
        let size = site.size.max(1);
        let group = self
            .launch
            .dispatch
            .group(self.group_and_epoch(earlier.stamp).0, self.at.group.lanes);
        let (wave, lane) = (
            earlier.stamp.wave(),
            earlier.stamp.lane((byte / size) as usize),
        );
        let other = Moment {
            size: size as u32,
            address: self.line
                + if size.is_power_of_two() {
                    byte / size * size
                } else {
                    byte
                },
            ..Moment::new(
                site.act.unwrap_or(Act::Write),
                group,
                wave,
                lane,
                site.stack,
            )
        };
        Finding {
            subject: match self.event.space {
                Space::Lds => self.launch.layout.subject_at((self.line + byte) as u32),
                _ => self.launch.checks.global_subject(self.line + byte),
            },
            ..Finding::new(Problem::Race, vec![present, other])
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
                || earlier.lane(0) == self.first_lane
                || earlier.time() != self.stamp.time()
        } else {
            self.order.knows(wave, group, earlier.wave(), epoch)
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
        let end = self.run.end.min(self.line.saturating_add(LINE));
        let (mut lane, mut address) = self.element_at(self.run.start.max(self.line));
        let mut changed = 0;
        while address < end {
            let bytes = self.event.changed_bytes(lane, self.old);
            changed |= match address.checked_sub(self.line) {
                Some(offset) => bytes << offset,
                None => bytes >> (self.line - address),
            };
            (lane, address) = (
                lane + 1,
                address.saturating_add(self.event.access.size as u64),
            );
        }
        changed
    }

    #[cold]
    fn race(&mut self, earlier: Entry) {
        let sites = [self.stamp.site() as u64, earlier.stamp.site() as u64];
        let pair = [sites[0].min(sites[1]), sites[0].max(sites[1])];
        // How often two accesses meet in the shadow does depend on the order, so it is not counted.
        self.launch
            .findings
            .add((Problem::Race, pair), 0, || self.describe(earlier));
    }
}
