//! Where the earlier accesses are kept: for each page in a `ledger`, or once that has closed in the
//! lines of `shadow`.

use std::ops::Range;

use rustc_hash::FxHashMap;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;

use super::issues::Issues;
use super::ledger::{LEDGER_PAGE, LaneAccess, Ledger, Reader, STRIPES, Visit, page_of};
use super::order::Released;
use super::page_map::PageMap;
use super::runs::{Run, Runs};
use super::shadow::{Entry, LINE, Line};
use crate::execute::Event;
use crate::lanes::{lanes_of, low_bits};
use crate::memory::{Access, Shape};
use crate::simd::vectorised;

/// The lines of global memory are made in pieces for this many bytes.
pub(super) const PAGE: u64 = 1024;

pub(super) type Page = [Line; (PAGE / LINE) as usize];
/// By the address of a word, or of a smaller flag.
pub(super) type Flags = FxHashMap<u64, Released>;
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
        let mut listed = lanes;
        for lane in lanes_of(lanes) {
            let address = address_of(lane);
            let is_listed = match self.ledger(page_of(address)) {
                Some(ledger) => ledger.add_lane(lane, address, &access, reader()),
                None => false,
            };
            if !is_listed {
                listed &= !(1 << lane);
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

pub(super) fn stripe_of(address: u64) -> usize {
    (address / LEDGER_PAGE) as usize % STRIPES
}

/// A part of global memory. A wave holds its lock from before an access until after it, so the
/// shadow sees accesses in the order in which memory does.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Stripe {
    pub(super) ledgers: PageMap,
    /// By their numbers. Only where the ledger has closed.
    pub(super) pages: FxHashMap<u64, Box<Page>>,
    pub(super) flags: Flags,
}

impl Stripe {
    #[cold]
    fn close(&mut self, page: u64, issues: &impl Issues, heir: Heir<'_>) {
        let Some(ledger) = self.ledgers.entry(page, || None).take() else {
            return;
        };
        for (address, entry) in entries_of(&ledger, page, issues) {
            let lines = self.pages.entry(address / PAGE).or_default();
            let line = &mut lines[(address % PAGE / LINE) as usize];
            heir(line, entry);
            line.inherit(entry);
        }
    }

    /// Of the bytes of `block` in the page that starts at `page`.
    pub(super) fn forget(&mut self, page: u64, block: &Range<u64>, issues: &impl Issues) {
        if self.ledgers.contains(page) {
            self.close(page, issues, &|_, _| {});
        }
        for number in page / PAGE..(page + LEDGER_PAGE) / PAGE {
            let lines = self
                .pages
                .get_mut(&number)
                .into_iter()
                .flat_map(|it| it.iter_mut());
            for (line, start) in lines.zip((number * PAGE..).step_by(LINE as usize)) {
                let below = |address: u64| low_bits(address.saturating_sub(start).min(LINE) as u32);
                line.forget(below(block.end) & !below(block.start));
            }
        }
    }

    /// Like [`entries_of`], for a page whose ledger has closed.
    pub(super) fn entries_in(&self, page: u64) -> impl Iterator<Item = (u64, Entry)> + '_ {
        let numbers = page / PAGE..page / PAGE + LEDGER_PAGE / PAGE;
        let pieces = numbers.filter_map(|number| Some((number, self.pages.get(&number)?)));
        let lines = pieces.flat_map(|(number, lines)| {
            (0..)
                .map(move |it| number * PAGE + it * LINE)
                .zip(lines.iter())
        });
        lines.flat_map(|(address, line)| line.entries().iter().map(move |&it| (address, it)))
    }

    /// In bytes.
    pub(super) fn size(&self) -> usize {
        let of_page =
            |page: &Page| size_of::<Page>() + page.iter().map(Line::spilled_size).sum::<usize>();
        self.ledgers.size()
            + self.pages.capacity() * size_of::<(u64, usize)>()
            + self.pages.values().map(|it| of_page(it)).sum::<usize>()
    }
}

/// It is held for nanoseconds. To let go of one that can sleep would take as long again.
pub(super) type StripeLock = SpinMutex<Stripe, Yield>;

/// Global memory, as far as one workgroup holds its locks.
pub(super) struct Global<'a> {
    stripes: &'a [StripeLock; STRIPES],
    held: [Option<SpinMutexGuard<'a, Stripe, Yield>>; STRIPES],
    /// A bit for each that is held.
    holds: u64,
}

impl<'a> Global<'a> {
    pub(super) fn new(stripes: &'a [StripeLock; STRIPES]) -> Self {
        Self {
            stripes,
            held: Default::default(),
            holds: 0,
        }
    }

    /// Takes those that have a bit in `stripes`, in rising order. None is held.
    #[inline(always)]
    pub(super) fn lock(&mut self, stripes: u64) {
        self.holds = stripes;
        for stripe in lanes_of(self.holds) {
            self.held[stripe % STRIPES] = Some(self.stripes[stripe % STRIPES].lock());
        }
    }

    #[inline(always)]
    pub(super) fn unlock(&mut self) {
        for stripe in lanes_of(std::mem::take(&mut self.holds)) {
            self.held[stripe % STRIPES] = None;
        }
    }

    /// `None` unless it is held.
    #[inline(always)]
    pub(super) fn stripe(&mut self, address: u64) -> Option<&mut Stripe> {
        self.held[stripe_of(address)].as_deref_mut()
    }
}

/// A bit for each stripe that `event` touches.
pub(super) fn stripes_of(event: &Event<'_>, runs: Runs) -> u64 {
    let Access {
        lanes,
        addresses,
        size,
    } = event.access;
    match event.shape {
        Some(shape) if runs.are_many() => stripes_of_lanes(shape, lanes, size),
        _ => runs.fold(0, |stripes, (lane, count)| {
            let last = addresses[lane + count as usize - 1].saturating_add(size as u64 - 1);
            stripes | 1 << stripe_of(addresses[lane]) | 1 << stripe_of(last)
        }),
    }
}

vectorised! {
    /// A bit for each stripe that `lanes` touch.
    pub(super) fn stripes_of_lanes(simd, shape: &Shape<'_>, lanes: u64, size: usize) -> u64 {
        let (offsets, skew, size) = (shape.offsets, shape.within.start as u32, size as u32);
        let bit = |address: u32| 1 << (address / LEDGER_PAGE as u32 % STRIPES as u32);
        let bits = simd.union_of(lanes, |lane| {
            let first = offsets[lane].wrapping_add(skew);
            bit(first) | bit(first.wrapping_add(size - 1))
        });
        bits.into_iter().fold(0, |all, bits| all | bits).into()
    }
}

impl Store for Global<'_> {
    #[inline(always)]
    fn peek(&self, page: u64) -> Option<&Ledger> {
        self.held[stripe_of(page)].as_ref()?.ledgers.peek(page)
    }

    #[inline(always)]
    fn ledger(&mut self, page: u64) -> Option<&mut Ledger> {
        let ledgers = &mut self.stripe(page)?.ledgers;
        ledgers.entry(page, || Some(Box::default())).as_deref_mut()
    }

    #[inline(always)]
    fn lines(&mut self, address: u64, issues: &impl Issues, heir: Heir<'_>) -> &mut [Line] {
        let Some(stripe) = self.stripe(address) else {
            return &mut [];
        };
        if !stripe.pages.contains_key(&(address / PAGE)) {
            stripe.close(page_of(address), issues, heir);
        }
        &mut stripe.pages.entry(address / PAGE).or_default()[(address % PAGE / LINE) as usize..]
    }
}
