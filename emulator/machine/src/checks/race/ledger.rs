//! A short cut for a page in which no two accesses have come near to racing: it only lists them.
//!
//! Most memory is only read, or written once, or updated by the wave that has read it. That needs no
//! clocks and no entry for each line. A ledger keeps three bits for each word, which show that a new
//! access meets nothing, and six bytes for each run. At the first doubt it *closes*: its runs become
//! entries of `shadow`, as if they had gone there at once, and the page stays there.
//!
//! Each read has a *reader*: its workgroup, or in LDS its wave. Where only barriers order waves, whoever
//! writes a word that two readers have read races with one of them. So no further read of it is listed.

use std::cmp::Ordering;
use std::ops::Range;

use super::issues::{Issue, Issues};
use super::runs::{Run, Spacing};
use super::shadow::{LINE, Stamp};
use crate::lanes::low_bits;

pub(super) const LEDGER_PAGE: u64 = 4096;
const WORD: u64 = 4;
/// Enough for two readers of each word, lane by lane, and little enough for four times the page.
const MAX_WEIGHT: u32 = 2400;
/// Where runs meet, the list is searched if it is no longer than this.
const MAX_SEARCHED: usize = 64;

pub(super) fn page_of(address: u64) -> u64 {
    address & !(LEDGER_PAGE - 1)
}

/// A run. From the lowest bit up: its first lane, its further lanes, its address from half a page before
/// the ledger's, and its issue.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Record(u32, u16);

impl Record {
    const ISSUES: usize = 1 << 23;

    #[inline(always)]
    fn new(run: &Run, page: u64, issue: usize) -> Self {
        let offset = run.address.wrapping_sub(page).wrapping_add(LEDGER_PAGE / 2);
        let bits =
            run.first_lane as u64 | (run.count - 1) << 6 | offset << 12 | (issue as u64) << 25;
        Self(bits as u32, (bits >> 32) as u16)
    }

    #[inline(always)]
    fn open(self, page: u64, issues: &impl Issues) -> (Run, Stamp) {
        let bits = u64::from(self.0) | u64::from(self.1) << 32;
        let Issue { stamp, spacing } = issues.get((bits >> 25) as usize);
        let run = Run {
            address: (bits >> 12 & low_bits(13))
                .wrapping_add(page)
                .wrapping_sub(LEDGER_PAGE / 2),
            first_lane: bits as usize % 64,
            count: (bits >> 6) % 64 + 1,
            spacing,
        };
        (run, stamp)
    }
}

/// A plain load or store, as ledgers take it.
pub(super) struct Visit<'a, I> {
    pub(super) issue: Issue,
    pub(super) issues: &'a mut I,
    /// Of `issue`, once a ledger has needed it.
    pub(super) number: Option<usize>,
    /// `None` where two readers do not stand for all others.
    pub(super) reader: Option<u32>,
    /// The low bits of a stamp's time that are not its workgroup's.
    pub(super) epoch_bits: u32,
    /// Then lanes may race with each other, and nothing is listed.
    pub(super) is_strict: bool,
}

/// A bit in each mask for 64 words.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Words {
    /// Those that are written, or read in part.
    doubtful: u64,
    /// Those that the highest reader so far has read, and those that another has. Both bits stay set
    /// once they are.
    by_highest: u64,
    by_lower: u64,
    highest_reader: u32,
}

impl Words {
    #[inline(always)]
    fn read(&mut self, mask: u64, reader: Option<u32>) {
        let (highest, lower) = (self.by_highest, self.by_lower);
        [self.by_highest, self.by_lower] = match reader.map(|it| it.cmp(&{ self.highest_reader })) {
            Some(Ordering::Greater) => [highest & lower | mask, highest | lower],
            Some(Ordering::Equal) => [highest | mask, lower],
            Some(Ordering::Less) | None => [highest, lower | mask],
        };
        self.highest_reader = reader.unwrap_or(0).max(self.highest_reader);
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// About how many entries it would make if it closed.
    weight: u32,
    records: Vec<Record>,
    words: [Words; (LEDGER_PAGE / WORD / 64) as usize],
}

impl Ledger {
    pub(super) fn clear(&mut self) {
        self.records.clear();
        (self.weight, self.words) = Default::default();
    }

    /// In bytes.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.records.capacity() * size_of::<Record>()
    }

    /// Oldest first. They may reach beyond `page`, which is the ledger's address.
    pub(super) fn runs<'a>(
        &'a self,
        page: u64,
        issues: &'a impl Issues,
    ) -> impl Iterator<Item = (Run, Stamp)> + 'a {
        self.records.iter().map(move |it| it.open(page, issues))
    }

    /// Takes the part of `run` that lies in `page`. If it returns false, it must close.
    #[inline(always)]
    pub(super) fn add(&mut self, page: u64, run: &Run, visit: &mut Visit<'_, impl Issues>) -> bool {
        let (Range { start, end }, Spacing { size, stride }) = (run.extent(), run.spacing);
        let is_gapless = run.count == 1 || size >= stride;
        let ends = if is_gapless {
            start | end
        } else {
            run.address | u64::from(size)
        };
        let is_of_words = ends.is_multiple_of(WORD);
        let pattern = if is_of_words {
            run.pattern(WORD as u32)
        } else {
            u64::MAX
        };
        let first = start.saturating_sub(page) / WORD;
        let last = ((end - page).min(LEDGER_PAGE) - 1) / WORD;
        let masks = (first / 64..last / 64 + 1).map(|group| {
            let from = if group == first / 64 { first % 64 } else { 0 };
            let to = if group == last / 64 { last % 64 } else { 63 };
            (
                group as usize % 16,
                pattern & u64::MAX << from & u64::MAX >> (63 - to),
            )
        });

        let is_store = visit.issue.stamp.kind().is_store();
        let (mut doubtful, mut read, mut unsettled) = (0, 0, 0);
        for (group, mask) in masks.clone() {
            let words = &self.words[group];
            doubtful |= mask & words.doubtful;
            read |= mask & (words.by_highest | words.by_lower);
            unsettled |= mask & !(words.by_highest & words.by_lower);
        }
        if (doubtful != 0 || is_store && read != 0) && !self.tolerates(page, start..end, visit) {
            return false;
        }
        if !is_store && unsettled == 0 {
            return true;
        }

        let lines = if run.count > 1 {
            (end - start) / LINE
        } else {
            0
        };
        let is_listed = self.list(page, run, 1 + 4 * lines as u32, visit);
        for (group, mask) in masks {
            match is_store || !is_of_words {
                true => self.words[group].doubtful |= mask,
                false => self.words[group].read(mask, visit.reader),
            }
        }
        is_listed
    }

    /// The same for a single lane's aligned words, which lie in one line. If it returns false, it must close too.
    #[inline(always)]
    pub(super) fn add_lane(
        &mut self,
        run: &Run,
        is_store: bool,
        visit: &mut Visit<'_, impl Issues>,
    ) -> bool {
        let first = run.address % LEDGER_PAGE / WORD;
        let mask = low_bits(u32::from(run.spacing.size) / WORD as u32) << (first % 64);
        let words = &mut self.words[first as usize / 64];
        let Words {
            doubtful,
            by_highest,
            by_lower,
            ..
        } = *words;
        let taken = if is_store {
            doubtful | by_highest | by_lower
        } else {
            doubtful
        };
        if mask & taken != 0 {
            return self.add_doubtful_lane(run, visit);
        }
        match is_store {
            true => words.doubtful |= mask,
            false if mask & !(by_highest & by_lower) == 0 => return true,
            false => words.read(mask, visit.reader),
        }
        self.list(page_of(run.address), run, 1, visit)
    }

    #[cold]
    #[inline(never)]
    fn add_doubtful_lane(&mut self, run: &Run, visit: &mut Visit<'_, impl Issues>) -> bool {
        self.add(page_of(run.address), run, visit)
    }

    #[inline(always)]
    fn list(
        &mut self,
        page: u64,
        run: &Run,
        weight: u32,
        visit: &mut Visit<'_, impl Issues>,
    ) -> bool {
        let number = *visit
            .number
            .get_or_insert_with(|| visit.issues.add(visit.issue));
        self.weight += weight;
        if self.weight > MAX_WEIGHT || number >= Record::ISSUES {
            return false;
        }
        if self.records.len() == self.records.capacity() {
            self.grow();
        }
        self.records.push(Record::new(run, page, number));
        true
    }

    /// Doubling would waste too much.
    #[cold]
    fn grow(&mut self) {
        let length = self.records.len();
        let more = (length / 4).max(32);
        self.records
            .reserve_exact(more.min(MAX_WEIGHT as usize - length));
    }

    /// Whether all that may overlap `bytes` is sure not to race with the visit, nor to be overwritten by it.
    #[inline(never)]
    fn tolerates(&self, page: u64, bytes: Range<u64>, visit: &Visit<'_, impl Issues>) -> bool {
        let new = visit.issue.stamp;
        let wave = |stamp: Stamp| (stamp.time() >> visit.epoch_bits, stamp.wave());
        self.records.len() <= MAX_SEARCHED
            && self.runs(page, &*visit.issues).all(|(run, old)| {
                let Range { start, end } = run.extent();
                match [old, new].map(|it| it.kind().is_store()) {
                    _ if end <= bytes.start || bytes.end <= start => true,
                    [false, false] => true,
                    [true, true] => false,
                    _ => wave(old) == wave(new),
                }
            })
    }
}
