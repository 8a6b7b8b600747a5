//! A short cut for a page in which no two accesses have come near to racing: it only lists them.
//!
//! Most memory is only read, or written once, or updated by the wave that has read it. That needs no
//! clocks and no entry for each line. A ledger keeps three bits for each word, which show that a new
//! access meets nothing, and six bytes for each run. At the first doubt it *closes*: its runs become
//! entries of `shadow`, as if they had gone there at once, and the page stays there.
//!
//! Each read has a *reader*: its workgroup, or in LDS its wave. Where only barriers order waves, whoever
//! writes a word that two readers have read races with one of them. The word is then *settled*, and no
//! further read of it is listed. Other code gets that only in a crowded page, as it does in `shadow`.
//!
//! Atomics whose results are unused race with each other no more than reads do. So a page may have those
//! in the place of reads.

use std::ops::Range;

use super::issues::{Issue, Issues};
use super::runs::{LEDGER_PAGE, Run, Spacing};
use super::shadow::{CROWDED, Kind, LINE, Stamp};
use crate::lanes::low_bits;

/// The pages of global memory take turns among so many locks. A scattered access needs them all.
pub(super) const STRIPES: usize = 8;
const WORD: u64 = 4;
/// Enough for two readers of each word, lane by lane, and little enough for four times the page.
const MAX_WEIGHT: u32 = 2400;
/// Where runs meet, the list is searched if it is no longer than this.
const MAX_SEARCHED: u32 = 64;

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
        Self::of(
            run.first_lane,
            run.count,
            run.address.wrapping_sub(page),
            issue,
        )
    }

    #[inline(always)]
    fn of(first_lane: usize, count: u64, offset: u64, issue: usize) -> Self {
        let offset = offset.wrapping_add(LEDGER_PAGE / 2);
        let bits = first_lane as u64 | (count - 1) << 6 | offset << 12 | (issue as u64) << 25;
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

/// Who makes a read.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    number: u32,
    /// The length of a ledger from which settled words count as such.
    settles_from: u32,
}

impl Reader {
    #[inline(always)]
    pub(super) fn new(number: u64, two_suffice: bool) -> Option<Self> {
        let crowded = CROWDED as u32 * (LEDGER_PAGE / LINE) as u32;
        Some(Self {
            number: number.try_into().ok()?,
            settles_from: if two_suffice { 0 } else { crowded },
        })
    }
}

/// An access, as ledgers take it.
pub(super) struct Visit<'a, I> {
    pub(super) issue: Issue,
    pub(super) issues: &'a mut I,
    /// That of `issue`, or the one that it will get when it [is needed](Self::enter).
    pub(super) number: usize,
    pub(super) is_entered: bool,
    /// `None` if a flag may have ordered it after another's read.
    pub(super) reader: Option<Reader>,
    /// The low bits of a stamp's time that are not its workgroup's.
    pub(super) epoch_bits: u32,
}

impl<I: Issues> Visit<'_, I> {
    /// Whether records have room for its number.
    #[inline(always)]
    pub(super) fn can_be_listed(&self) -> bool {
        self.number < Record::ISSUES
    }

    /// Some ledger has listed it.
    #[inline(always)]
    pub(super) fn enter(&mut self) {
        if !std::mem::replace(&mut self.is_entered, true) {
            self.issues.add(self.issue);
        }
    }
}

/// What [`Ledger::add_lane`] needs of a visit whose lanes access aligned words.
pub(super) struct LaneAccess {
    pub(super) kind: Kind,
    /// A low bit for each of a lane's words.
    pub(super) words: u64,
    /// The last place in a mask at which those fit.
    pub(super) last_first: u64,
    pub(super) number: usize,
}

/// A bit in each mask for 64 words.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Words {
    /// Those that are written, read in part, or read by no [`Reader`].
    doubtful: u64,
    /// Those that the highest reader so far has read, and those that another has. Both bits stay set
    /// once they are.
    by_highest: u64,
    by_lower: u64,
    highest_reader: u32,
}

impl Words {
    #[inline(always)]
    fn read(&mut self, mask: u64, reader: u32) {
        // No branch, since the order of readers cannot be predicted.
        let (highest, lower, known) = (self.by_highest, self.by_lower, self.highest_reader);
        let all_if = |holds: bool| u64::from(holds).wrapping_neg();
        let [overtakes, leads] = [reader > known, reader >= known].map(all_if);
        self.by_highest = highest & (lower | !overtakes) | mask & leads;
        self.by_lower = lower | highest & overtakes | mask & !leads;
        self.highest_reader = reader.max(known);
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// How many more entries than records it would make if it closed, roughly.
    surplus: u32,
    records: Vec<Record>,
    /// Of all that are no stores, if there are any.
    read_kind: Option<Kind>,
    words: [Words; (LEDGER_PAGE / WORD / 64) as usize],
}

impl Ledger {
    pub(super) fn clear(&mut self) {
        self.records.clear();
        (self.surplus, self.read_kind, self.words) = Default::default();
    }

    #[inline(always)]
    fn length(&self) -> u32 {
        self.records.len() as u32
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.records.len() < self.records.capacity()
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
        let bytes = start.max(page) - page..(end - page).min(LEDGER_PAGE);
        self.add_masked(page, run, (bytes, pattern, is_of_words), visit)
    }

    /// The same for whole words with no gap, in one page.
    #[inline(always)]
    pub(super) fn add_words(&mut self, run: &Run, visit: &mut Visit<'_, impl Issues>) -> bool {
        let start = run.address % LEDGER_PAGE;
        let bytes = start
            ..start + (run.count - 1) * u64::from(run.spacing.stride) + u64::from(run.spacing.size);
        self.add_masked(page_of(run.address), run, (bytes, u64::MAX, true), visit)
    }

    /// Of the page's `bytes`, the run touches the words of `pattern`, and all of each if it `is_of_words`.
    #[inline(always)]
    fn add_masked(
        &mut self,
        page: u64,
        run: &Run,
        (bytes, pattern, is_of_words): (Range<u64>, u64, bool),
        visit: &mut Visit<'_, impl Issues>,
    ) -> bool {
        let (first, last) = (bytes.start / WORD, (bytes.end - 1) / WORD);
        let masks = (first / 64..last / 64 + 1).map(|group| {
            let from = if group == first / 64 { first % 64 } else { 0 };
            let to = if group == last / 64 { last % 64 } else { 63 };
            (
                group as usize % 16,
                pattern & u64::MAX << from & u64::MAX >> (63 - to),
            )
        });

        let kind = visit.issue.stamp.kind();
        let is_store = kind.is_store();
        if !is_store && *self.read_kind.get_or_insert(kind) != kind {
            return false;
        }
        let reader = visit.reader.filter(|_| is_of_words && !is_store);
        let (mut doubtful, mut read, mut unsettled) = (0, 0, 0);
        for (group, mask) in masks.clone() {
            let words = &self.words[group];
            doubtful |= mask & words.doubtful;
            read |= mask & (words.by_highest | words.by_lower);
            unsettled |= mask & !(words.by_highest & words.by_lower);
        }
        if (doubtful != 0 || is_store && read != 0) && !self.tolerates(page, run.extent(), visit) {
            return false;
        }
        if unsettled == 0 && reader.is_some_and(|it| self.length() >= it.settles_from) {
            return true;
        }

        self.surplus += ((bytes.end - bytes.start) / LINE) as u32 * 4;
        let is_full = !self.has_room() && !self.grow();
        if is_full || self.length() + self.surplus >= MAX_WEIGHT {
            return false;
        }
        visit.enter();
        self.records.push(Record::new(run, page, visit.number));
        for (group, mask) in masks {
            match reader {
                None => self.words[group].doubtful |= mask,
                Some(reader) => self.words[group].read(mask, reader.number),
            }
        }
        true
    }

    /// Whether a lane's read needs nothing.
    #[inline(always)]
    pub(super) fn is_settled(&self, address: u64, access: &LaneAccess, reader: Reader) -> bool {
        let first = address % LEDGER_PAGE / WORD;
        let group = &self.words[first as usize / 64];
        // No store to a settled word is ever listed.
        let unsettled = !(group.by_highest & group.by_lower);
        self.length() >= reader.settles_from
            && self.read_kind == Some(access.kind)
            && first % 64 <= access.last_first
            && (unsettled >> (first % 64)) & access.words == 0
    }

    /// The short way for one lane's store, or its read if there is a `reader`. Says whether it has listed
    /// it. If not, that is for [`Self::add`].
    #[inline(always)]
    pub(super) fn add_lane(
        &mut self,
        lane: usize,
        address: u64,
        access: &LaneAccess,
        reader: Option<Reader>,
    ) -> bool {
        let (first, has_room) = (address % LEDGER_PAGE / WORD, self.has_room());
        let (mask, group) = (
            access.words << (first % 64),
            &mut self.words[first as usize / 64],
        );
        let is_doubtful = match reader {
            None => mask & (group.doubtful | group.by_highest | group.by_lower) != 0,
            Some(_) => mask & group.doubtful != 0 || self.read_kind != Some(access.kind),
        };
        let is_cut = first % 64 > access.last_first;
        if is_doubtful || is_cut || !has_room {
            return false;
        }
        self.records
            .push(Record::of(lane, 1, address % LEDGER_PAGE, access.number));
        match reader {
            None => group.doubtful |= mask,
            Some(reader) => group.read(mask, reader.number),
        }
        true
    }

    /// Says whether it could. Doubling would waste too much.
    #[cold]
    fn grow(&mut self) -> bool {
        let length = self.records.len();
        let more = (length / 3).max(32).min(MAX_WEIGHT as usize - length);
        self.records.reserve_exact(more);
        more != 0
    }

    /// Whether all that may overlap `bytes` is sure not to race with the visit, nor to be overwritten by it.
    #[inline(never)]
    fn tolerates(&self, page: u64, bytes: Range<u64>, visit: &Visit<'_, impl Issues>) -> bool {
        let new = visit.issue.stamp;
        let wave = |stamp: Stamp| (stamp.time() >> visit.epoch_bits, stamp.wave());
        self.length() <= MAX_SEARCHED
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
