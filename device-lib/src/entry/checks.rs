//! The entry points that look up bounds, judge accesses, and report what needs no verdict.
//!
//! A kernel can keep nothing in the registers that these use. So they hold little at a time, and
//! would rather search for an object again than remember it.

use core::mem::MaybeUninit;
use core::ptr;

#[cfg(target_arch = "amdgpu")]
use hipsan_abi::access::ArgumentEntry;
use hipsan_abi::access::VariableEntry;
use hipsan_abi::finding::{Fault, Origin, is_near_stand_in};
use hipsan_abi::frame::{CERTAIN_ROOT, Frame};
use hipsan_abi::symbols::WRITES_CONSTANT;

use super::group::{Attempt, Group, row};
use super::{report, site_location, view};
use crate::judge::{Memory, Root, Ruling, bounds, is_unlisted, rule};
use crate::object::{Object, State};
use crate::report::Event;
use crate::target::{self, settle, settle_uniform, settle_word};
use crate::view::View;

const ALL_GO_AHEAD: u32 = u32::MAX;

/// The owner of a root that all lanes share. Scalar loads find it in tens of instructions.
#[inline(always)]
fn shared_owner(view: View<false>, root: u64) -> Option<(u64, Object)> {
    let root = target::agreed(root)?;
    Some((root, view.owner_in_table(root)?))
}

/// What accesses through `root` are compared with.
#[inline(always)]
fn bounds_of(view: View<false>, root: u64) -> Object {
    match view.owner_in_table(root) {
        Some(owner) => owner,
        None => bounds(&view, view.owner(root), root),
    }
}

#[inline(always)]
fn look_up(view: Option<View<false>>, root: u64) -> (u64, u64) {
    let Some(view) = view else {
        return Object::ANYTHING.reach_from(root);
    };
    match shared_owner(view, root) {
        Some((root, owner)) => owner.reach_from(root),
        None => bounds_of(view, root).reach_from(root),
    }
}

/// With `UNIFORM`, here and below, the root or the variable is the same in every lane.
#[inline(always)]
fn uniform_if<const UNIFORM: bool>(value: u64) -> u64 {
    if UNIFORM {
        target::uniform(value)
    } else {
        value
    }
}

/// Settles the value in the registers that it belongs in.
#[inline(always)]
fn held<const UNIFORM: bool>(value: u64) -> u64 {
    if UNIFORM {
        settle_uniform(value)
    } else {
        settle_word(value)
    }
}

#[inline(always)]
fn check_pointer<const UNIFORM: bool>(view: View<true>, group: Group, traced: Root) -> u32 {
    // Good accesses come here too: those behind their root, and those whose root is not in the cache.
    let all_are_good_in = |object: Object| {
        let is_good = |attempt: Attempt| target::in_all_lanes(attempt.is_good_in(object));
        group.fold(true, |all, attempt| all & is_good(attempt)).0
    };
    let is_settled = match shared_owner(view.cached(), traced.address) {
        Some((_, owner)) => all_are_good_in(owner),
        None => !UNIFORM && all_are_good_in(bounds_of(view.cached(), traced.address)),
    };
    if is_settled {
        return ALL_GO_AHEAD;
    }
    let judge = |(bits, root): (u32, u64), attempt: Attempt| {
        let root = held::<UNIFORM>(root);
        let traced = Root {
            address: root,
            ..traced
        };
        let rooted = view.owner(root);
        let is_good = is_unlisted(&view, rooted, root) & attempt.is_good_in(Object::ANYTHING);
        let ruling = rule(
            &view,
            traced,
            rooted,
            (attempt.address, attempt.length),
            is_good,
        );
        let object = |ruling: Ruling| view.owner(settle_word(ruling.blamed(root, attempt.address)));
        let is_silent = is_near_stand_in(root);
        (
            attempt.conclude(view, bits, ruling, is_silent, object),
            root,
        )
    };
    group.judge_each(view, uniform_if::<UNIFORM>(traced.address), judge)
}

#[inline(always)]
fn check_object<const UNIFORM: bool>(
    view: View<true>,
    group: Group,
    base: u64,
    size: u32,
    number: u32,
) -> u32 {
    let settle = |value: u32| {
        if UNIFORM {
            settle_uniform(u64::from(value)) as u32
        } else {
            settle(value)
        }
    };
    let judge = |(bits, (size, number)), attempt: Attempt| {
        let (size, number) = (settle(size), settle(number));
        let base = if UNIFORM { settle_uniform(base) } else { base };
        let object = |size: u32, number: u32| Object {
            base,
            size: size.into(),
            state: State::Live,
            origin: Origin::Declared,
            number: number & !WRITES_CONSTANT,
            ..Object::NONE
        };
        let known = object(size, number);
        let is_outside = (attempt.length != 0) & !known.spans(attempt.address, attempt.length);
        let is_read_only = number & WRITES_CONSTANT != 0;
        let fault = if is_read_only {
            Fault::ReadOnly
        } else {
            Fault::OutOfBounds
        };
        let ruling = match is_outside | is_read_only {
            true => Ruling::against(fault, known),
            false => Ruling::NO_ERROR,
        };
        let blamed = |_| object(size, settle(number));
        (
            attempt.conclude(view, bits, ruling, false, blamed),
            (size, number),
        )
    };
    group.judge_each(view, (size, number), judge)
}

/// # Safety
/// The arguments are as `hipsan_abi::symbols::CHECK_POINTER` states them.
#[allow(unsafe_code, reason = "trusts the arguments of instrumented code")]
#[inline(always)]
unsafe fn enter_pointer<const UNIFORM: bool>(
    access: u32,
    start: u64,
    address: u64,
    length: Option<u64>,
    frame: *const Frame,
) -> u32 {
    let is_certain = frame.addr() & CERTAIN_ROOT as usize != 0;
    let frame = frame.map_addr(|address| address & !(CERTAIN_ROOT as usize));
    // SAFETY: passed on from the caller.
    let Some(view) = (unsafe { view(frame) }) else {
        return ALL_GO_AHEAD;
    };
    let root = Root {
        address,
        is_certain,
    };
    // SAFETY: passed on from the caller.
    check_pointer::<UNIFORM>(view, unsafe { Group::new(access, start, length) }, root)
}

/// An argument that is undefined if the [`VariableEntry`] stands in for it.
type Passed = MaybeUninit<u32>;

/// # Safety
/// The arguments are as `hipsan_abi::symbols::CHECK_OBJECT` states them.
#[allow(unsafe_code, reason = "trusts the arguments of instrumented code")]
#[inline(always)]
unsafe fn enter_object<const UNIFORM: bool>(
    variable: u32,
    passed: [Passed; 7],
    length: Option<u64>,
    frame: *const Frame,
) -> u32 {
    let [
        offset_low,
        offset_high,
        base_low,
        base_high,
        access,
        size,
        number,
    ] = passed;
    // SAFETY: passed on from the caller.
    let Some(view) = (unsafe { view(frame) }) else {
        return ALL_GO_AHEAD;
    };
    // SAFETY: passed on from the caller.
    let entry =
        VariableEntry::from_row(unsafe { row(target::uniform(u64::from(variable)) as u32) });
    // SAFETY: below, it is used only where the entry says that the argument is defined.
    let read = |argument: Passed| unsafe { argument.assume_init() };
    let join = |low, high| u64::from(read(high)) << 32 | u64::from(read(low));
    let stated_or = |stated, argument| match stated {
        VariableEntry::PASSED => read(argument),
        _ => stated,
    };
    let has = |flag| entry.form & flag != 0;
    let offset = match has(VariableEntry::NARROW_OFFSET) {
        true => read(offset_low) as i32 as u64,
        false => join(offset_low, offset_high),
    };
    let base = if has(VariableEntry::NO_BASE) {
        0
    } else if has(VariableEntry::BASE_IN_LDS) {
        target::flat_from_lds(read(base_low))
    } else {
        join(base_low, base_high)
    };
    let (size, number) = (stated_or(entry.size, size), stated_or(entry.object, number));
    let both = uniform_if::<UNIFORM>(u64::from(number) << 32 | u64::from(size));
    let (size, number) = (both as u32, (both >> 32) as u32);
    let base = uniform_if::<UNIFORM>(base);
    let start = base.wrapping_add(offset);
    // SAFETY: passed on from the caller.
    let group = unsafe { Group::new(stated_or(entry.access, access), start, length) };
    check_object::<UNIFORM>(view, group, base, size, number)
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
        let (base, room) = look_up(unsafe { view(frame) }, root);
        u128::from(room) << 64 | u128::from(base)
    }
}

with_and_without_frame! {
    fn __hipsan_check_pointer | __hipsan_check_pointer_without_frame(
        start: u64, root: u64, access: u32; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { enter_pointer::<false>(access, start, root, None, frame) }
    }
}

with_and_without_frame! {
    fn __hipsan_check_pointer_with_length | __hipsan_check_pointer_with_length_without_frame(
        start: u64, root: u64, access: u32, length: u64; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { enter_pointer::<false>(access, start, root, Some(length), frame) }
    }
}

with_and_without_frame! {
    fn __hipsan_check_object | __hipsan_check_object_without_frame(
        variable: u32, a: Passed, b: Passed, c: Passed, d: Passed, e: Passed, f: Passed, g: Passed; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { enter_object::<false>(variable, [a, b, c, d, e, f, g], None, frame) }
    }
}

with_and_without_frame! {
    fn __hipsan_check_object_with_length | __hipsan_check_object_with_length_without_frame(
        variable: u32, a: Passed, b: Passed, c: Passed, d: Passed, e: Passed, f: Passed, g: Passed,
        length: u64; frame
    ) -> u32 {
        // SAFETY: passed on from the caller.
        unsafe { enter_object::<false>(variable, [a, b, c, d, e, f, g], Some(length), frame) }
    }
}

#[cfg(target_arch = "amdgpu")]
#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_check_argument_without_frame(
    start: u64,
    argument: u32,
) -> u32 {
    // SAFETY: passed on from the caller.
    unsafe {
        let entry = ArgumentEntry::from_row(row(target::uniform(u64::from(argument)) as u32));
        let root = target::argument(entry.root);
        enter_pointer::<true>(entry.access, start, root, None, ptr::null())
    }
}

#[cfg(target_arch = "amdgpu")]
#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_check_object_uniform_without_frame(
    variable: u32,
    a: Passed,
    b: Passed,
    c: Passed,
    d: Passed,
    e: Passed,
    f: Passed,
    g: Passed,
) -> u32 {
    // SAFETY: passed on from the caller.
    unsafe { enter_object::<true>(variable, [a, b, c, d, e, f, g], None, ptr::null()) }
}

with_and_without_frame! {
    fn __hipsan_report | __hipsan_report_without_frame(site: u32, first: u64, second: u64; frame) -> () {
        // SAFETY: passed on from the caller.
        if let Some(view) = unsafe { view(frame) } {
            let event = Event { location: site_location(site), address: first, length: second };
            report(view, Ruling::against(Fault::OfSite, Object::NONE), event, |_| Object::NONE);
        }
    }
}
