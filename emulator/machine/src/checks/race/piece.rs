//! Hands a run to the shadow line by line, and reports its races.

use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::side_table::Tag;

use super::excuses::{Excuse, Pair};
use super::issues::Issues;
use super::ledger::LEDGER_PAGE;
use super::order::Order;
use super::plain_flags;
use super::runs::Run;
use super::shadow::{Entry, Judge, Kind, LINE, Line, Policy, Relation, Stamp};
use super::shared::{Shared, report};
use super::store::Store;
use crate::checks::checker::Position;
use crate::checks::launch::CheckedLaunch;
use crate::execute::Event;
use crate::finding::{Finding, Moment, moment};
use crate::lanes::{LANES, low_bits};
use crate::lock;
use crate::memory::Data;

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
    pub(super) run: Run,
    /// A flat address.
    pub(super) line: u64,
}

impl Piece<'_, '_> {
    /// Enters the part of its run that lies in `page`.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        page: u64,
        store: &mut impl Store,
        issues: &impl Issues,
        policy: Policy,
    ) {
        let (shared, has_copies) = (self.shared, self.has_copies);
        let heir = |line: &Line, entry: Entry| {
            if has_copies {
                shared.show_copies(line, entry);
            }
        };
        let mut lines = [].iter_mut();
        for (address, mut entry) in self
            .run
            .entries(self.stamp, page..page.saturating_add(LEDGER_PAGE))
        {
            if lines.len() == 0 {
                lines = store.lines(address, issues, &heir).iter_mut();
            }
            let Some(line) = lines.next() else { return };
            self.line = address;
            // Of a widened atomic's bytes, only those that it changes are known to be its own.
            if self.at.tag == Some(Tag::NarrowAtomic) {
                entry.bytes &= self.changed();
            }
            if entry.bytes != 0 {
                line.access(entry, policy, self);
            }
        }
    }

    fn address_of(&self, lane: usize) -> u64 {
        self.event
            .space
            .flat(self.event.access.addresses[lane % LANES])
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
        let lane = self.run.lane_at(self.line + byte);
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
        let Range { start, end } = self.run.extent();
        let last = end.min(self.line.saturating_add(LINE)) - 1;
        let mut changed = 0;
        for lane in self.run.lane_at(start.max(self.line))..=self.run.lane_at(last) {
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
