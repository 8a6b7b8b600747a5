//! How earlier accesses look from the present one.

use super::excuses::Excuse;
use super::issues::Issues;
use super::order::Order;
use super::runs::{LEDGER_PAGE, Run};
use super::shadow::{Entry, Judge, Kind, Line, Policy, Relation, Stamp};
use super::shared::Shared;
use super::store::Store;
use crate::checks::checker::Position;
use crate::lanes::low_bits;

pub(super) struct View<'a> {
    pub(super) shared: &'a Shared,
    pub(super) order: &'a Order,
    pub(super) at: &'a Position,
    pub(super) stamp: Stamp,
    /// Under `--strict`, the lane that makes it.
    pub(super) own_lane: Option<usize>,
    pub(super) may_show: Option<Excuse>,
    /// Whether [`Excuse::Copy`] applies to this memory and code.
    pub(super) has_copies: bool,
}

impl<'a> View<'a> {
    pub(super) fn group_and_epoch(&self, stamp: Stamp) -> (u64, u32) {
        let bits = self.shared.epoch_bits;
        (stamp.time() >> bits, (stamp.time() & low_bits(bits)) as u32)
    }

    /// For a ledger that closes.
    pub(super) fn heir(&self) -> impl Fn(&Line, Entry) + use<'a> {
        let (shared, has_copies) = (self.shared, self.has_copies);
        move |line: &Line, entry: Entry| {
            if has_copies {
                shared.show_copies(line, entry);
            }
        }
    }

    /// Enters the part of a plain read that lies in `page`. Says whether it could, which takes lines that
    /// have had nothing else.
    #[inline(always)]
    pub(super) fn enter_quiet_read(
        &mut self,
        (page, run): (u64, Run),
        store: &mut impl Store,
        issues: &impl Issues,
        policy: Policy,
    ) -> bool {
        let (heir, mut lines) = (self.heir(), [].iter_mut());
        for (address, entry) in run.entries(self.stamp, page..page.saturating_add(LEDGER_PAGE)) {
            if lines.len() == 0 {
                lines = store.lines(address, issues, &heir).iter_mut();
            }
            match lines.next() {
                Some(line) if line.has_only_reads() => line.access(entry, policy, self),
                _ => return false,
            }
        }
        true
    }
}

/// By itself it judges only a read among reads, so nothing races.
impl Judge for View<'_> {
    #[inline(always)]
    fn relation(&self, earlier: Stamp) -> Relation {
        let ((group, epoch), wave) = (self.group_and_epoch(earlier), self.at.wave);
        let is_near = group == self.at.group.index;
        let is_ordered = if is_near && earlier.wave() == wave {
            self.own_lane.is_none_or(|lane| earlier.lane(0) == lane)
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

    fn changed(&mut self) -> u64 {
        0
    }

    fn race(&mut self, _: Entry) {}

    fn read_after(&mut self, _: Entry) {}

    fn beside_atomic(&mut self, _: Entry, _: Relation) {}
}
