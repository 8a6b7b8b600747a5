//! The entry points that look up bounds and judge accesses.

use core::mem::MaybeUninit;
use core::ptr;

use hipsan_abi::access::{AccessEntry, Alignment, Row, VariableEntry};
use hipsan_abi::finding::{Fault, Origin, is_near_stand_in};
use hipsan_abi::frame::{CERTAIN_ROOT, Frame};
use hipsan_abi::symbols::WRITES_CONSTANT;

use super::{__hipsan_module, report, site_location, view};
use crate::judge::{Root, Verdict, judge, look_up};
use crate::object::{Object, State};
use crate::report::Error;
use crate::target;
use crate::view::View;

#[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
unsafe extern "C" {
    static __hipsan_accesses: [Row; 0];
}

/// # Safety
/// The module's table has such a row.
#[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
#[inline(always)]
unsafe fn row(number: u32) -> Row {
    let table = (&raw const __hipsan_accesses).cast::<Row>();
    // SAFETY: the caller vouches for the number.
    unsafe { *table.wrapping_add(number as usize) }
}

/// An access that is about to be made.
#[derive(Clone, Copy)]
struct Attempt {
    address: u64,
    length: u64,
    site: u32,
    alignment: Alignment,
}

/// Gives the bits of what `allows` says of each access of a group.
///
/// # Safety
/// `first` is the row of one of the module's accesses.
#[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
#[inline(always)]
unsafe fn each_of_group(
    first: u32,
    start: u64,
    length: Option<u64>,
    allows: impl Fn(Attempt) -> u32,
) -> u32 {
    let (mut number, mut bits) = (first, 0);
    loop {
        // SAFETY: the caller vouches for the first row, and each says whether there is another.
        let (access, is_last) = AccessEntry::from_row(unsafe { row(number) });
        bits = bits << 1
            | allows(Attempt {
                address: start.wrapping_add(access.offset.into()),
                length: length.unwrap_or(access.length.into()),
                site: access.site,
                alignment: access.alignment,
            });
        if is_last {
            return bits;
        }
        number += 1;
    }
}

impl Attempt {
    #[inline(always)]
    fn is_misaligned(self) -> bool {
        let wanted = __hipsan_module.binding.declared_alignment_mask;
        let mask = self.alignment.required_mask() | self.alignment.declared_mask() & wanted;
        self.length != 0 && self.address as u32 & mask != 0
    }

    /// Reports `verdict`, or else a bad alignment, and says whether the access may go ahead.
    #[inline(always)]
    fn conclude(self, view: View<true>, verdict: Option<Verdict>) -> bool {
        let is_possible = self.address as u32 & self.alignment.required_mask() == 0;
        let verdict = match verdict {
            Some(verdict) => verdict,
            None if self.is_misaligned() => Verdict {
                goes_ahead: true,
                ..Verdict::skip(Fault::Misaligned, Object::NONE)
            },
            None => return true,
        };
        let goes_ahead = verdict.goes_ahead & is_possible;
        let error = Error {
            fault: if verdict.goes_ahead & !is_possible {
                Fault::Misaligned
            } else {
                verdict.fault
            },
            location: site_location(self.site),
            address: self.address,
            length: self.length,
            object: verdict.object,
            distance: verdict.distance,
        };
        report(view, error);
        goes_ahead
    }

    /// Passes on whether the access goes ahead, but ends a launch that has skipped too many.
    #[inline(always)]
    fn charge(self, view: View<true>, goes_ahead: bool) -> u32 {
        if !goes_ahead
            && target::is_first_lane()
            && view
                .budgets()
                .spend(target::launch_number(), target::grid_threads())
        {
            view.findings().end_run_at(site_location(self.site));
            core::intrinsics::abort();
        }
        goes_ahead.into()
    }
}

/// Defines an entry point that takes a frame last, and its twin that takes none.
macro_rules! with_and_without_frame {
    (fn $name:ident | $twin:ident ($($argument:ident: $type:ty),*; $frame:ident) -> $result:ty $body:block) => {
        #[allow(unsafe_code, reason = "is called by instrumented code, and trusts its arguments")]
        #[unsafe(no_mangle)]
        unsafe extern "unadjusted" fn $name($($argument: $type,)* $frame: *const Frame) -> $result $body

        #[allow(unsafe_code, reason = "is called by instrumented code, and trusts its arguments")]
        #[unsafe(no_mangle)]
        unsafe extern "unadjusted" fn $twin($($argument: $type),*) -> $result {
            let $frame = ptr::null::<Frame>();
            $body
        }
    };
}

with_and_without_frame! {
    fn __hipsan_lookup | __hipsan_lookup_without_frame(root: u64; frame) -> u128 {
        // SAFETY: passed on from the caller.
        let object = match unsafe { view::<false>(frame) } {
            None => Object::ANYTHING,
            Some(view) => look_up(&view, root),
        };
        let (base, room) = object.reach_from(root);
        u128::from(room) << 64 | u128::from(base)
    }
}

#[allow(unsafe_code, reason = "trusts the arguments of instrumented code")]
#[inline(always)]
unsafe fn check_pointer(
    access: u32,
    start: u64,
    root: u64,
    length: Option<u64>,
    frame: *const Frame,
) -> u32 {
    let is_certain = frame.addr() & CERTAIN_ROOT as usize != 0;
    let frame = frame.map_addr(|address| address & !(CERTAIN_ROOT as usize));
    // SAFETY: passed on from the caller.
    let Some(view) = (unsafe { view(frame) }) else {
        return u32::MAX;
    };
    let allows = |attempt: Attempt| {
        let Attempt {
            address, length, ..
        } = attempt;
        if look_up(&view, root).permits(address, length) && !attempt.is_misaligned() {
            return 1;
        }
        let traced = Root {
            address: root,
            is_certain,
        };
        let goes_ahead = !is_near_stand_in(root)
            && attempt.conclude(view, judge(&view, traced, address, length));
        attempt.charge(view, goes_ahead)
    };
    // SAFETY: passed on from the caller.
    unsafe { each_of_group(access, start, length, allows) }
}

type Passed = MaybeUninit<u32>;

#[allow(unsafe_code, reason = "trusts the arguments of instrumented code")]
#[inline(always)]
unsafe fn check_object(
    variable: u32,
    passed: [Passed; 7],
    length: Option<u64>,
    frame: *const Frame,
) -> u32 {
    // SAFETY: passed on from the caller.
    let Some(view) = (unsafe { view(frame) }) else {
        return u32::MAX;
    };
    // SAFETY: passed on from the caller.
    let entry = VariableEntry::from_row(unsafe { row(target::uniform(variable.into()) as u32) });
    // SAFETY: the entry says which arguments are defined.
    let read = |index: usize| unsafe { passed[index].assume_init() };
    let word = |index| u64::from(read(index + 1)) << 32 | u64::from(read(index));
    let or_passed = |stated, index| {
        if stated == VariableEntry::PASSED {
            read(index)
        } else {
            stated
        }
    };
    let has = |flag| entry.form & flag != 0;
    let offset = if has(VariableEntry::NARROW_OFFSET) {
        read(0) as i32 as u64
    } else {
        word(0)
    };
    let base = if has(VariableEntry::NO_BASE) {
        0
    } else if has(VariableEntry::BASE_IN_LDS) {
        target::flat_from_lds(read(2))
    } else {
        word(2)
    };
    let number = or_passed(entry.object, 6);
    let object = Object {
        base,
        size: or_passed(entry.size, 5).into(),
        state: State::Live,
        origin: Origin::Declared,
        number: number & !WRITES_CONSTANT,
        ..Object::NONE
    };
    let allows = |attempt: Attempt| {
        let is_outside = (attempt.length != 0) & !object.spans(attempt.address, attempt.length);
        let is_read_only = number & WRITES_CONSTANT != 0;
        let fault = if is_read_only {
            Fault::ReadOnly
        } else {
            Fault::OutOfBounds
        };
        let verdict = (is_outside | is_read_only).then_some(Verdict::skip(fault, object));
        attempt.charge(view, attempt.conclude(view, verdict))
    };
    // SAFETY: passed on from the caller.
    unsafe {
        each_of_group(
            or_passed(entry.access, 4),
            base.wrapping_add(offset),
            length,
            allows,
        )
    }
}

with_and_without_frame! {
    fn __hipsan_check_pointer | __hipsan_check_pointer_without_frame(
        access: u32, start: u64, root: u64; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { check_pointer(access, start, root, None, frame) }
    }
}

with_and_without_frame! {
    fn __hipsan_check_pointer_with_length | __hipsan_check_pointer_with_length_without_frame(
        access: u32, start: u64, root: u64, length: u64; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { check_pointer(access, start, root, Some(length), frame) }
    }
}

with_and_without_frame! {
    fn __hipsan_check_object | __hipsan_check_object_without_frame(
        variable: u32, a: Passed, b: Passed, c: Passed, d: Passed, e: Passed, f: Passed, g: Passed; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { check_object(variable, [a, b, c, d, e, f, g], None, frame) }
    }
}

with_and_without_frame! {
    fn __hipsan_check_object_with_length | __hipsan_check_object_with_length_without_frame(
        variable: u32, a: Passed, b: Passed, c: Passed, d: Passed, e: Passed, f: Passed, g: Passed,
        length: u64; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { check_object(variable, [a, b, c, d, e, f, g], Some(length), frame) }
    }
}
