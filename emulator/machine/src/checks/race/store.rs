//! Where the earlier accesses are kept: for each page in a `ledger`, or once that has closed in the
//! lines of `shadow`.

use std::ops::Range;

use rustc_hash::FxHashMap;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;

use super::issues::Issues;
use super::ledger::{LEDGER_PAGE, Ledger, Visit, page_of};
use super::order::Released;
use super::runs::{Run, Runs};
use super::shadow::{Entry, Kind, LINE, Line};
use crate::execute::Event;
use crate::lanes::{Row, has_lane, lanes_of, low_bits};
use crate::memory::Access;
use crate::simd::vectorised;

/// The lines of global memory are made in pieces for this many bytes.
pub(super) const PAGE: u64 = 1024;
pub(super) const STRIPES: usize = 16;

pub(super) type Page = [Line; (PAGE / LINE) as usize];
/// By the address of a word, or of a smaller flag.
pub(super) type Flags = FxHashMap<u64, Released>;
/// Is told of a line before each entry that a ledger leaves to it.
pub(super) type Heir<'a> = &'a dyn Fn(&Line, Entry);

/// Addresses are flat.
pub(super) trait Store {
    /// Of the page that starts at `page`. `None` if it has closed.
    fn ledger(&mut self, page: u64) -> Option<&mut Ledger>;

    /// From the line at `address` on. Closes that one's ledger. Empty if there is no such memory.
    fn lines(&mut self, address: u64, issues: &impl Issues, heir: Heir<'_>) -> &mut [Line];

    /// Gives the ledgers what they take. Appends the rest to `unlisted`, each with the page in which it counts.
    #[inline(always)]
    fn list(
        &mut self,
        event: &Event<'_>,
        runs: Runs,
        visit: &mut Visit<'_, impl Issues>,
        unlisted: &mut Vec<(u64, Run)>,
    ) {
        let (kind, size) = (visit.issue.stamp.kind(), u64::from(runs.spacing.size));
        let may_be_listed = !visit.is_strict && (kind == Kind::Read || kind.is_store());
        let is_of_words =
            may_be_listed && size.is_multiple_of(4) && event.shape.is_some_and(|it| it.is_aligned);
        for run in runs.of(event) {
            if is_of_words && run.count == 1 && run.address % LINE + size <= LINE {
                let (page, run) = (page_of(run.address), Run { count: 1, ..run });
                let is_listed = match self.ledger(page) {
                    Some(ledger) => ledger.add_lane(&run, kind.is_store(), visit),
                    None => false,
                };
                if !is_listed {
                    unlisted.push((page, run));
                }
                continue;
            }
            let Range { start, end } = run.extent();
            let mut page = page_of(start);
            while page < end {
                let ledger = if may_be_listed {
                    self.ledger(page)
                } else {
                    None
                };
                let is_listed = match ledger {
                    Some(ledger) => ledger.add(page, &run, visit),
                    None => false,
                };
                if !is_listed {
                    unlisted.push((page, run));
                }
                page = page.saturating_add(LEDGER_PAGE);
            }
        }
    }
}

/// The entries that `ledger` stands for, each with its line's address.
pub(super) fn entries_of<'a>(
    ledger: &'a Ledger,
    page: u64,
    issues: &'a impl Issues,
) -> impl Iterator<Item = (u64, Entry)> + 'a {
    let runs = ledger.runs(page, issues);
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
    /// By their pages' addresses. `None` for one that has closed.
    pub(super) ledgers: FxHashMap<u64, Option<Box<Ledger>>>,
    /// By their numbers. Only where the ledger has closed.
    pub(super) pages: FxHashMap<u64, Box<Page>>,
    pub(super) flags: Flags,
}

impl Stripe {
    #[cold]
    fn close(&mut self, page: u64, issues: &impl Issues, heir: Heir<'_>) {
        let Some(ledger) = self.ledgers.insert(page, None).flatten() else {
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
        if self.ledgers.contains_key(&page) {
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
        let ledgers = self.ledgers.values().flatten().map(|it| it.size());
        (self.pages.capacity() + self.ledgers.capacity()) * size_of::<(u64, usize)>()
            + self
                .pages
                .values()
                .map(|it| of_page(it))
                .chain(ledgers)
                .sum::<usize>()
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

    /// Takes the stripes of `event`, in rising order. None is held.
    #[inline(always)]
    pub(super) fn lock(&mut self, event: &Event<'_>, runs: Runs) {
        let Access {
            addresses, size, ..
        } = event.access;
        self.holds = match event.shape {
            Some(shape) if runs.len() > 4 => stripes_of(
                shape.offsets,
                shape.within.start as u32,
                event.access.lanes,
                size as u32,
            ),
            _ => runs.fold(0, |stripes, (lane, count)| {
                let last = addresses[lane + count as usize - 1].wrapping_add(size as u64 - 1);
                stripes | 1 << stripe_of(addresses[lane]) | 1 << stripe_of(last)
            }),
        };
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

vectorised! {
    /// A bit for each stripe that `lanes` touch, at their offsets plus `skew`.
    fn stripes_of(simd, offsets: &Row, skew: u32, lanes: u64, size: u32) -> u64 {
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
    fn ledger(&mut self, page: u64) -> Option<&mut Ledger> {
        let ledgers = &mut self.stripe(page)?.ledgers;
        ledgers
            .entry(page)
            .or_insert_with(|| Some(Box::default()))
            .as_deref_mut()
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

/// A workgroup's LDS. A barrier orders all accesses to it, so only those since the last one count.
pub(super) struct Local {
    pages: Vec<LocalPage>,
    /// A bit for each page that has been accessed, and for each whose ledger has closed.
    used: u64,
    closed: u64,
}

#[derive(Default)]
struct LocalPage {
    ledger: Ledger,
    /// Empty until it first closes.
    lines: Vec<Line>,
}

impl Local {
    pub(super) fn new(size: u32) -> Self {
        let pages = u64::from(size).div_ceil(LEDGER_PAGE);
        Self {
            pages: Vec::from_iter((0..pages).map(|_| LocalPage::default())),
            used: 0,
            closed: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        for page in lanes_of(std::mem::take(&mut self.used)) {
            self.pages[page].ledger.clear();
        }
        for page in lanes_of(std::mem::take(&mut self.closed)) {
            self.pages[page].lines.iter_mut().for_each(Line::clear);
        }
    }
}

impl Store for Local {
    #[inline(always)]
    fn ledger(&mut self, page: u64) -> Option<&mut Ledger> {
        let number = (page as u32 / LEDGER_PAGE as u32) as usize;
        let page = self.pages.get_mut(number)?;
        self.used |= 1 << number;
        (!has_lane(self.closed, number)).then_some(&mut page.ledger)
    }

    #[inline(always)]
    fn lines(&mut self, address: u64, issues: &impl Issues, _: Heir<'_>) -> &mut [Line] {
        let number = (address as u32 / LEDGER_PAGE as u32) as usize;
        let Some(LocalPage { ledger, lines }) = self.pages.get_mut(number) else {
            return &mut [];
        };
        let index = |address: u64| (address % LEDGER_PAGE / LINE) as usize;
        if !has_lane(self.closed, number) {
            self.closed |= 1 << number;
            lines.resize((LEDGER_PAGE / LINE) as usize, Line::default());
            for (address, entry) in entries_of(ledger, page_of(address), issues) {
                lines[index(address)].inherit(entry);
            }
        }
        &mut lines[index(address)..]
    }
}
