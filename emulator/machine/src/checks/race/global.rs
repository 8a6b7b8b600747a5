//! The earlier accesses to global memory, and the locks under which a workgroup reaches them.

use std::ops::Range;

use rustc_hash::FxHashMap;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;

use super::issues::Issues;
use super::ledger::{Ledger, STRIPES, page_of};
use super::order::Flags;
use super::page_map::PageMap;
use super::runs::{LEDGER_PAGE, Runs};
use super::shadow::{Entry, LINE, Line, bytes_in_line};
use super::store::{Heir, Store, entries_of};
use crate::execute::Event;
use crate::lanes::lanes_of;
use crate::memory::{Access, Shape};
use crate::simd::vectorised;

/// Lines are made in pieces for this many bytes.
const PAGE: u64 = 1024;

type Page = [Line; (PAGE / LINE) as usize];

pub(super) fn stripe_of(address: u64) -> usize {
    (address / LEDGER_PAGE) as usize % STRIPES
}

/// A part of global memory. A wave holds its lock from before a store or an atomic until after it, so the
/// shadow sees those in the order in which memory does.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Stripe {
    pub(super) ledgers: PageMap,
    /// By their numbers. Only where the ledger has closed.
    pages: FxHashMap<u64, Box<Page>>,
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
                line.forget(bytes_in_line(start, block));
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
