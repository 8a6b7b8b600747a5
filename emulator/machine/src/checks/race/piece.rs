//! Hands a run to the shadow line by line, and reports its races.

use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::side_table::Tag;

use super::excuses::{Excuse, Pair};
use super::issues::Issues;
use super::plain_flags;
use super::runs::{LEDGER_PAGE, Run};
use super::shadow::{Entry, Judge, Kind, LINE, Policy, Relation, Stamp};
use super::shared::report;
use super::store::Store;
use super::view::View;
use crate::checks::launch::CheckedLaunch;
use crate::execute::Event;
use crate::finding::{Finding, Moment, moment};
use crate::lanes::LANES;
use crate::lock;
use crate::memory::Data;

/// The part of one run that lies in one line.
pub(super) struct Piece<'a, 'peek> {
    pub(super) launch: &'a CheckedLaunch<'a>,
    pub(super) view: View<'a>,
    pub(super) event: &'a Event<'a>,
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
        let heir = self.view.heir();
        let mut lines = [].iter_mut();
        for (address, mut entry) in self
            .run
            .entries(self.view.stamp, page..page.saturating_add(LEDGER_PAGE))
        {
            if lines.len() == 0 {
                lines = store.lines(address, issues, &heir).iter_mut();
            }
            let Some(line) = lines.next() else { return };
            self.line = address;
            // Of a widened atomic's bytes, only those that it changes are known to be its own.
            if self.view.at.tag == Some(Tag::NarrowAtomic) {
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

    /// The excuse that a race with this access could turn out to have.
    fn possible_excuse(&self, earlier: Stamp) -> Option<(Pair, Excuse)> {
        let (read, write) = match (earlier.kind(), self.view.stamp.kind()) {
            (Kind::Read, _) => (earlier, self.view.stamp),
            (_, Kind::Read) => (self.view.stamp, earlier),
            _ => return None,
        };
        let is_near = self.relation(earlier) == Relation::SameWorkgroup;
        let excuse = match write.kind().is_store() {
            true => (self.view.has_copies && is_near).then_some(Excuse::Copy)?,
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
            ..self.view.at.moment(self.event.act(), lane)
        };
        let site = lock(&self.view.shared.sites).0[earlier.stamp.site()].clone();
        // Where the access began is not kept. Most are aligned.
        let (size, unit) = (
            site.size,
            1 << site.size.max(1).min(site.stride.max(1)).trailing_zeros(),
        );
        let group = self.launch.kernel.dispatch.group(
            self.view.group_and_epoch(earlier.stamp).0,
            self.view.at.group.lanes,
        );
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
        let sites = [self.view.stamp.site(), earlier.stamp.site()];
        let role = |site: usize| lock(&self.view.shared.sites).0[site].role;
        if plain_flags::agree(sites.map(role)) {
            return;
        }
        let describe = || self.describe(problem, earlier);
        match (
            &self.view.shared.excuses,
            self.possible_excuse(earlier.stamp),
        ) {
            (Some(excuses), Some((pair, excuse))) => excuses.hold(pair, excuse, describe),
            _ => report(self.launch, sites, describe),
        }
    }
}

impl Judge for Piece<'_, '_> {
    #[inline(always)]
    fn relation(&self, earlier: Stamp) -> Relation {
        self.view.relation(earlier)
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
        let (group, epoch) = self.view.group_and_epoch(write.stamp);
        if !self.view.order.sees(group, write.stamp.wave(), epoch) {
            self.report(Problem::MissingAcquire, write);
        }
    }

    fn beside_atomic(&mut self, earlier: Entry, relation: Relation) {
        let stamps = [self.view.stamp, earlier.stamp];
        if let Some(problem) = self.view.shared.reaches.problem(stamps, relation) {
            self.report(problem, earlier);
        }
    }

    fn met(&self, read: Stamp) {
        self.view.met(read);
    }
}
