//! The functions that instrumented code calls. `hipsan_abi::symbols` states their contracts.
//!
//! Each is a leaf with everything inlined into it: a second level of calls would need a stack, and
//! so add scratch memory to every kernel.

mod checks;
mod heap;
mod traps;

use hipsan_abi::finding::{Location, Origin};
use hipsan_abi::frame::Frame;
use hipsan_abi::state::ModuleState;

use crate::frames::Frames;
use crate::report::Error;
use crate::view::View;

#[allow(
    unsafe_code,
    reason = "reads the state that the compiler and the runtime wrote"
)]
unsafe extern "C" {
    /// Written before any kernel of the code object runs, and never again.
    safe static __hipsan_module: ModuleState;
}

/// # Safety
/// Here and in every entry point, `frame` is null or the calling thread's innermost frame record.
#[allow(
    unsafe_code,
    reason = "reads the state that the compiler and the runtime wrote"
)]
#[inline(always)]
unsafe fn view<const FRESH: bool>(frame: *const Frame) -> Option<View<FRESH>> {
    // SAFETY: the caller vouches for the frame, and the binding is this module's own.
    unsafe { View::new(&__hipsan_module.binding, Frames::new(frame)) }
}

#[allow(
    unsafe_code,
    reason = "reads the state that the compiler and the runtime wrote"
)]
#[inline(always)]
fn frameless_view() -> Option<View<true>> {
    // SAFETY: the binding is this module's own.
    unsafe { View::new(&__hipsan_module.binding, Frames::EMPTY) }
}

fn site_location(site: u32) -> Location {
    Location::site(__hipsan_module.binding.module, site)
}

fn with_module(location: u64) -> Location {
    Location(location)
        .as_site()
        .map_or(Location(location), |(_, site)| site_location(site))
}

#[inline(always)]
fn report(view: View<true>, error: Error) {
    let history = || match view.heap() {
        Some(heap) if error.object.origin == Origin::Heap => heap.history(error.object.base),
        _ => Default::default(),
    };
    view.findings()
        .add(error, view.binding.module, view.frames, history);
}
