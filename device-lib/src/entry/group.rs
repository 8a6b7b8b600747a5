//! Goes through the accesses that one call asks about, and reports and counts the bad ones.

use hipsan_abi::access::{AccessEntry, Alignment, Row};

use super::{report, site_location};
use crate::judge::Ruling;
use crate::object::Object;
use crate::report::Event;
use crate::target::{self, settle, settle_uniform, settle_word};
use crate::view::{View, binding};

#[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
unsafe extern "C" {
    static __hipsan_accesses: [Row; 0];
}

/// # Safety
/// The module's table has such a row.
#[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
#[inline(always)]
pub(super) unsafe fn row(number: u32) -> Row {
    let table = (&raw const __hipsan_accesses).cast::<Row>();
    // SAFETY: the caller vouches for the number.
    unsafe { *target::in_constant_memory(table).wrapping_add(number as usize) }
}

/// Accesses that are about to be made. Only `start` and `length` may differ between lanes.
#[derive(Clone, Copy)]
pub(super) struct Group {
    first_row: u32,
    start: u64,
    length: Option<u64>,
}

impl Group {
    /// # Safety
    /// `first_row` is that of one of the module's accesses, and the same in every lane.
    #[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
    #[inline(always)]
    pub(super) unsafe fn new(first_row: u32, start: u64, length: Option<u64>) -> Self {
        let first_row = target::uniform(u64::from(first_row)) as u32;
        Self {
            first_row,
            start,
            length,
        }
    }

    /// Also gives the number of the last row.
    #[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
    #[inline(always)]
    pub(super) fn fold<T>(self, mut sum: T, add: impl Fn(T, Attempt) -> T) -> (T, u32) {
        let (mut number, mut start) = (self.first_row, self.start);
        loop {
            // SAFETY: `new`'s caller vouches for the first row, and each says if another follows.
            let (access, is_last) = AccessEntry::from_row(unsafe { row(number) });
            // The start and the address take turns in one pair of registers.
            let address = settle_word(start.wrapping_add(access.offset.into()));
            let attempt = Attempt {
                address,
                length: self.length.unwrap_or(access.length.into()),
                site: access.site,
                alignment: access.alignment,
            };
            sum = add(sum, attempt);
            if is_last {
                return (sum, number);
            }
            (number, start) = (number + 1, address.wrapping_sub(access.offset.into()));
        }
    }

    /// The bits of the verdicts. `judge` adds one, and hands on whatever else it must keep.
    #[inline(always)]
    pub(super) fn judge_each<T>(
        self,
        view: View<true>,
        kept: T,
        judge: impl Fn((u32, T), Attempt) -> (u32, T),
    ) -> u32 {
        // A plain zero would stay in a register for all who need one later.
        let none = settle_uniform(0) as u32;
        let in_place = |sum, attempt| target::without_hoisting(sum, |sum| judge(sum, attempt));
        let ((bits, _), last_row) = self.fold((none, kept), in_place);
        self.charge(view, bits, last_row)
    }

    /// Ends a launch that has skipped too many accesses. `bits` are the verdicts up to `last_row`.
    #[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
    #[inline(always)]
    fn charge(self, view: View<true>, bits: u32, last_row: u32) -> u32 {
        let (mut number, mut last_straw) = (self.first_row, u32::MAX);
        while number <= last_row {
            if bits >> ((last_row - number) % 32) & 1 == 0
                && target::is_first_lane()
                && view
                    .budgets()
                    .spend(target::launch_number(), target::grid_threads())
            {
                last_straw = last_straw.min(number);
            }
            number += 1;
        }
        if last_straw != u32::MAX {
            // SAFETY: it is one of the group's rows.
            let (access, _) = AccessEntry::from_row(unsafe { row(last_straw) });
            view.findings().end_run_at(site_location(access.site));
            core::intrinsics::abort();
        }
        bits
    }
}

/// One access of a group.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub(super) address: u64,
    pub(super) length: u64,
    site: u32,
    alignment: Alignment,
}

impl Attempt {
    #[inline(always)]
    fn is_misaligned(self) -> bool {
        let wanted = binding().declared_alignment_mask;
        let mask = self.alignment.required_mask() | self.alignment.declared_mask() & wanted;
        (self.length != 0) & (self.address as u32 & mask != 0)
    }

    #[inline(always)]
    pub(super) fn is_good_in(self, object: Object) -> bool {
        object.permits(self.address, self.length) & !self.is_misaligned()
    }

    /// Reports `ruling`, or else a bad alignment. Returns `bits` with one more, which says whether
    /// the access may go ahead. An access that `is_silent` is skipped without a report.
    #[inline(always)]
    pub(super) fn conclude(
        self,
        view: View<true>,
        bits: u32,
        ruling: Ruling,
        is_silent: bool,
        object: impl FnOnce(Ruling) -> Object,
    ) -> u32 {
        let is_impossible = self.address as u32 & self.alignment.required_mask() != 0;
        let ruling = ruling
            .settled()
            .with_alignment(self.is_misaligned(), is_impossible)
            .settled();
        let bits = settle(bits << 1 | u32::from(ruling.goes_ahead() & !is_silent));
        if ruling.is_error() & !is_silent {
            report(
                view,
                ruling,
                Event {
                    location: site_location(self.site),
                    address: self.address,
                    length: self.length,
                },
                object,
            );
        }
        bits
    }
}
