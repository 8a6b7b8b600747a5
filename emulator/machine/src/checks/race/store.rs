//! Where the earlier accesses are kept: for each page in a `ledger`, or once that has closed in the
//! lines of `shadow`. `global` and `local` each have a store.

use super::issues::Issues;
use super::ledger::{LaneAccess, Ledger, Reader, Visit, page_of};
use super::runs::{LEDGER_PAGE, Run, Runs};
use super::shadow::{Entry, Line};
use crate::lanes::{lanes_of, low_bits};

/// Is told of a line before each entry that a ledger leaves to it.
pub(super) type Heir<'a> = &'a dyn Fn(&Line, Entry);

/// An access that ledgers may take.
#[derive(Clone, Copy)]
pub(super) enum Offer {
    /// One run of whole words with no gap, in one page.
    Words(Run),
    /// With whether all addresses are those of words.
    Runs(Runs, bool),
}

/// Addresses are flat.
pub(super) trait Store {
    /// Of the page that starts at `page`. `None` if it has closed.
    fn ledger(&mut self, page: u64) -> Option<&mut Ledger>;

    /// The same, where that takes no time. Otherwise it may give `None`.
    fn peek(&self, page: u64) -> Option<&Ledger>;

    /// From the line at `address` on. Closes that one's ledger. Empty if there is no such memory.
    fn lines(&mut self, address: u64, issues: &impl Issues, heir: Heir<'_>) -> &mut [Line];

    /// Gives the ledgers what they take of an access. Appends the rest to `refused`, each with the page
    /// in which it counts. `address_of` gives a lane's.
    #[inline(always)]
    fn list(
        &mut self,
        offer: Offer,
        address_of: impl Fn(usize) -> u64 + Copy,
        visit: &mut Visit<'_, impl Issues>,
        refused: &mut Vec<(u64, Run)>,
    ) {
        match offer {
            Offer::Words(run) => {
                let page = page_of(run.address);
                let is_listed = match self.ledger(page) {
                    Some(ledger) if visit.can_be_listed() => ledger.add_words(&run, visit),
                    _ => false,
                };
                if !is_listed {
                    refuse(page, run, refused);
                }
            }
            Offer::Runs(runs, is_aligned) => {
                self.list_runs(runs, is_aligned, address_of, visit, refused)
            }
        }
    }

    #[inline(never)]
    fn list_runs(
        &mut self,
        mut runs: Runs,
        is_aligned: bool,
        address_of: impl Fn(usize) -> u64 + Copy,
        visit: &mut Visit<'_, impl Issues>,
        refused: &mut Vec<(u64, Run)>,
    ) {
        let size = runs.spacing.size;
        if is_aligned && size.is_multiple_of(4) && runs.singles() != 0 && visit.can_be_listed() {
            let (kind, words) = (visit.issue.stamp.kind(), low_bits(u32::from(size) / 4));
            let access = LaneAccess {
                kind,
                words,
                last_first: words.leading_zeros().into(),
                number: visit.number,
            };
            let lanes = runs.singles();
            let [settled, listed] = match visit.reader {
                _ if kind.is_store() => [0, self.list_lanes(lanes, access, address_of, || None)],
                Some(reader) => {
                    let settled = self.settled_lanes(lanes, &access, address_of, reader);
                    [
                        settled,
                        self.list_lanes(lanes & !settled, access, address_of, move || Some(reader)),
                    ]
                }
                None => [0; 2],
            };
            if listed != 0 {
                visit.enter();
            }
            runs.leave_out(settled | listed);
        }
        for run in runs.at(address_of) {
            for page in run.pages() {
                let is_listed = match self.ledger(page) {
                    Some(ledger) if visit.can_be_listed() => ledger.add(page, &run, visit),
                    _ => false,
                };
                if !is_listed {
                    refuse(page, run, refused);
                }
            }
        }
    }

    /// With no store among them, the host overlaps these lookups, and fetches what the rest then need.
    #[inline(never)]
    fn settled_lanes(
        &self,
        lanes: u64,
        access: &LaneAccess,
        address_of: impl Fn(usize) -> u64,
        reader: Reader,
    ) -> u64 {
        let mut settled = 0;
        for lane in lanes_of(lanes) {
            let address = address_of(lane);
            if let Some(ledger) = self.peek(page_of(address)) {
                settled |= u64::from(ledger.is_settled(address, access, reader)) << lane;
            }
        }
        settled
    }

    /// Gives those of `lanes` that [`Ledger::add_lane`] has taken. `reader` is a function so that loads and
    /// stores each get a loop.
    #[inline(never)]
    fn list_lanes(
        &mut self,
        lanes: u64,
        access: LaneAccess,
        address_of: impl Fn(usize) -> u64,
        reader: impl Fn() -> Option<Reader>,
    ) -> u64 {
        let (mut listed, mut left) = (lanes, lanes_of(lanes).map(|lane| (lane, address_of(lane))));
        let mut next = left.next();
        while let Some((_, first)) = next {
            let mut ledger = self.ledger(page_of(first));
            while let Some((lane, address)) = next.filter(|it| page_of(it.1) == page_of(first)) {
                let is_listed = match &mut ledger {
                    Some(ledger) => ledger.add_lane(lane, address, &access, reader()),
                    None => false,
                };
                if !is_listed {
                    listed &= !(1 << lane);
                }
                next = left.next();
            }
        }
        listed
    }
}

#[inline(never)]
pub(super) fn refuse(page: u64, run: Run, refused: &mut Vec<(u64, Run)>) {
    refused.extend(run.parts().map(|part| (page, part)));
}

/// The entries that `ledger` stands for, each with its line's address.
pub(super) fn entries_of<'a>(
    ledger: &'a Ledger,
    page: u64,
    issues: &'a impl Issues,
) -> impl Iterator<Item = (u64, Entry)> + 'a {
    let runs = ledger.runs(page, issues);
    let runs = runs.flat_map(|(run, stamp)| run.parts().map(move |part| (part, stamp)));
    runs.flat_map(move |(run, stamp)| run.entries(stamp, page..page.saturating_add(LEDGER_PAGE)))
}
