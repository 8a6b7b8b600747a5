//! The functions that instrumented code calls. `hipsan_abi::symbols` states their contracts.
//!
//! Each is a leaf with everything inlined into it: a second level of calls would need a stack, and
//! so add scratch memory to every kernel.

mod checks;
mod group;
mod heap;
mod traps;

use hipsan_abi::finding::Location;
use hipsan_abi::frame::Frame;

use crate::frames::Frames;
use crate::judge::Ruling;
use crate::object::Object;
use crate::report::{Counted, Event};
use crate::view::{View, binding};

/// # Safety
/// Here and in every entry point, `frame` is null or the calling thread's innermost frame record.
#[allow(
    unsafe_code,
    reason = "reads the state that the compiler and the runtime wrote"
)]
#[inline(always)]
unsafe fn view<const FRESH: bool>(frame: *const Frame) -> Option<View<FRESH>> {
    // SAFETY: the caller vouches for the frame.
    View::new(unsafe { Frames::new(frame) })
}

#[inline(always)]
fn frameless_view() -> Option<View<true>> {
    View::new(Frames::EMPTY)
}

fn site_location(site: u32) -> Location {
    Location::site(binding().module, site)
}

fn with_module(location: u64) -> Location {
    Location(location)
        .as_site()
        .map_or(Location(location), |(_, site)| site_location(site))
}

/// Only the first error of its kind asks for `object`.
#[inline(always)]
fn report(
    view: View<true>,
    ruling: Ruling,
    event: Event,
    object: impl FnOnce(Ruling) -> Object,
) -> Counted {
    let caller = (binding().module, view.frames);
    view.findings()
        .add(ruling, event, caller, object, || view.heap())
}
