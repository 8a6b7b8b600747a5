//! The entry points that look up bounds and judge accesses.

use core::mem::MaybeUninit;
use core::ptr;

use hipsan_abi::access::{AccessEntry, Alignment};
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
    static __hipsan_accesses: [AccessEntry; 0];
}

/// An access that is about to be made.
#[derive(Clone, Copy)]
struct Attempt {
    address: u64,
    length: u64,
    site: u32,
    alignment: Alignment,
}

impl Attempt {
    /// # Safety
    /// `number` is that of one of the module's accesses, and `length` is defined if it has none.
    #[allow(unsafe_code, reason = "reads the compiler's table of accesses")]
    #[inline(always)]
    unsafe fn new(start: u64, length: MaybeUninit<u64>, number: u32) -> Self {
        let table = (&raw const __hipsan_accesses).cast::<AccessEntry>();
        // SAFETY: the caller vouches for the number.
        let access = unsafe { *table.wrapping_add(number as usize) };
        Self {
            address: start.wrapping_add(access.offset.into()),
            length: match access.length {
                // SAFETY: the caller vouches for this too.
                0 => unsafe { length.assume_init() },
                stated => stated.into(),
            },
            site: access.site,
            alignment: access.alignment,
        }
    }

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

with_and_without_frame! {
    fn __hipsan_check_pointer | __hipsan_check_pointer_without_frame(
        start: u64, root: u64, base: u64, room: u64, length: MaybeUninit<u64>, access: u32; frame
    ) -> u32 {
        let is_certain = frame.addr() & CERTAIN_ROOT as usize != 0;
        let frame = frame.map_addr(|address| address & !(CERTAIN_ROOT as usize));
        // SAFETY: passed on from the caller.
        let attempt = unsafe { Attempt::new(start, length, access) };
        let Attempt { address, length, .. } = attempt;
        // The inline comparison does not look behind its root, so good accesses come here too.
        let known = Object {
            base,
            size: root.wrapping_sub(base).wrapping_add(room),
            ..Object::ANYTHING
        };
        if known.spans(address, length) && !attempt.is_misaligned() {
            return 1;
        }
        // SAFETY: passed on from the caller.
        let Some(view) = (unsafe { view(frame) }) else {
            return 1;
        };
        let traced = Root { address: root, is_certain };
        let goes_ahead = !is_near_stand_in(root)
            && attempt.conclude(view, judge(&view, traced, address, length));
        attempt.charge(view, goes_ahead)
    }
}

with_and_without_frame! {
    fn __hipsan_check_object | __hipsan_check_object_without_frame(
        base: u64, offset: u64, size: u32, number: u32, length: MaybeUninit<u64>, access: u32; frame
    ) -> u32 {
        let start = base.wrapping_add(offset);
        // SAFETY: passed on from the caller.
        let Some(view) = (unsafe { view(frame) }) else {
            return 1;
        };
        // SAFETY: passed on from the caller.
        let attempt = unsafe { Attempt::new(start, length, access) };
        let object = Object {
            base,
            size: size.into(),
            state: State::Live,
            origin: Origin::Declared,
            number: number & !WRITES_CONSTANT,
            ..Object::NONE
        };
        let is_outside = (attempt.length != 0) & !object.spans(attempt.address, attempt.length);
        let is_read_only = number & WRITES_CONSTANT != 0;
        let fault = if is_read_only { Fault::ReadOnly } else { Fault::OutOfBounds };
        let verdict = (is_outside | is_read_only).then_some(Verdict::skip(fault, object));
        attempt.charge(view, attempt.conclude(view, verdict))
    }
}
